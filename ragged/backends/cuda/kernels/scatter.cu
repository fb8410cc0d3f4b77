// Scatters items: out[indices[i]] = values[i]. An index outside [0, count) is skipped. An item has
// `per_item` words, and `values` has `words` words in all.
// Macros: WORD, the number of bytes in a word.

#include "common.cuh"

typedef WordOf<WORD>::type Word;

KERNEL scatter(Word* out, const Word* values, const i64* indices, i64 count, i64 words, Divisor per_item) {
    UNROLL for (int i = 0; i < 4; ++i) {
        const i64 at = (4 * i64(blockIdx.x) + i) * THREADS + threadIdx.x;
        if (at >= words) return;
        u64 word;
        const u64 index = indices[per_item.divide(at, word)];
        if (index < u64(count)) out[index * per_item.value + word] = values[at];
    }
}
