// Top-k for a small k: writes the positions of the items that a stable sort would put first in each
// row. `kept` holds the output's offsets, which say how many items each row keeps.
// Macros: WORD, the size of an item in bytes.
//
// A group of 2^`shift` lanes works on each row, and reads the whole row once for each item that it
// keeps.

#include "keys.cuh"

KERNEL top(i64* out, const i64* kept, const Word* data, const i64* offsets, i64 rows, i64 shift, Order key) {
    const i64 row = (i64(blockIdx.x) * THREADS + threadIdx.x) >> shift;
    const int group = 1 << shift, own = lane() & group - 1;
    u32 length = 0, wanted = 0;
    if (row < rows) {
        length = offsets[row + 1] - offsets[row], wanted = kept[row + 1] - kept[row];
        data += offsets[row], out += kept[row];
    }
    Candidate least(0, 0);  // every candidate below this one has already been written
    for (u32 rank = 0; __any_sync(WARP, rank < wanted); ++rank) {
        Candidate best = Candidate::last();
        _Pragma("unroll 2")
        for (u32 position = own; position < length; position += group) {
            const Candidate next(key(__ldg(data + position)), position);
            if (!(next < least) & (next < best)) best = next;
        }
        UNROLL for (int distance = 1; distance < 32; distance *= 2) {
            if (distance >= group) break;
            const Candidate other(__shfl_xor_sync(WARP, best.key(), distance), __shfl_xor_sync(WARP, best.position(), distance));
            if (other < best) best = other;
        }
        if (!own && rank < wanted) out[rank] = best.position();
        least = {best.key(), best.position() + 1};
    }
}
