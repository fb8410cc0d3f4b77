// The order of scalars of any dtype, from their bits. Macros: WORD.

#include "common.cuh"

typedef WordOf<WORD>::type Word;
typedef WordOf<WORD == 8 ? 8 : 4>::type Key;

struct Order {
    u64 flip, infinity;  // the bits to flip for the direction and sign; infinity's, or 0 for integers

    // Unsigned keys in the wanted order: zeros tie, and NaN is last.
    DEVICE Key operator()(Word word) const {
        constexpr Word SIGN = Word(1) << (8 * WORD - 1);
        if (infinity) {
            const Word size = word & ~SIGN;
            if (size > Word(infinity)) return ~Key(0);
            word = (word & SIGN) && size ? ~word : size | SIGN;
        }
        return Word(word ^ flip);
    }
};
