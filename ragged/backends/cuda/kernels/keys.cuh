// Sort keys: maps the bits of a scalar of any dtype to an unsigned integer that compares in the
// wanted order.
// Macros: WORD, the size of a scalar in bytes.

#include "common.cuh"

typedef WordOf<WORD>::type Word;
typedef WordOf<WORD == 8 ? 8 : 4>::type Key;

struct Order {
    // `flip` is XORed into each key, to handle signed integers and descending order. `infinity` is
    // the bit pattern of infinity for a float dtype, and 0 for integers.
    u64 flip, infinity;

    // Returns a scalar's key. 0.0 and -0.0 get the same key, and NaN sorts last in either
    // direction.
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

// An item's key together with its position. The position breaks ties between keys, so any algorithm
// sorts candidates stably.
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
    // Returns a sentinel that sorts after every real candidate.
    DEVICE static Candidate last() { return {~Key(0), ~0u}; }
};
