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

// A key and its position, which breaks ties, so that any sort of them is stable.
struct Candidate {
#if WORD == 8
    u64 high, low;
    DEVICE Candidate(Key key, u32 position) : high(key), low(position) {}
    DEVICE Key key() const { return high; }
    DEVICE bool operator<(Candidate other) const { return high < other.high || (high == other.high && position() < other.position()); }
#else
    u64 low;
    DEVICE Candidate(Key key, u32 position) : low(u64(key) << 32 | position) {}
    DEVICE Key key() const { return low >> 32; }
    DEVICE bool operator<(Candidate other) const { return low < other.low; }
#endif
    Candidate() = default;
    DEVICE u32 position() const { return low; }
    DEVICE static Candidate last() { return {~Key(0), ~0u}; }
};
