// Block-wide reductions, and `Summary`: the sum, minimum and maximum of the row lengths that one
// block has seen. The host combines the blocks' summaries to learn the size of a result.

#include "common.cuh"

// Combines x over all threads of the block, and returns the result to each. Synchronises the block.
template <class Combine> DEVICE i64 block_reduce(i64 x, Combine combine) {
    __shared__ i64 partial[WARPS];
    UNROLL for (int distance = 16; distance; distance /= 2) x = combine(x, __shfl_xor_sync(WARP, x, distance));
    __syncthreads();
    if (!lane()) partial[warp()] = x;
    __syncthreads();
    x = partial[0];
    UNROLL for (int w = 1; w < WARPS; ++w) x = combine(x, partial[w]);
    return x;
}

DEVICE i64 block_sum(i64 x) { return block_reduce(x, [](u64 a, u64 b) { return i64(a + b); }); }

struct Summary {
    i64 total = 0, least = 0x7fffffffffffffffll, greatest = -least - 1;

    DEVICE void add(i64 length) { total = u64(total) + length, least = min(least, length), greatest = max(greatest, length); }

    // Combines the summaries of all the block's threads, and stores the result in the block's entry
    // of `summaries`. Synchronises the block.
    DEVICE void write(Summary* summaries) {
        total = block_sum(total);
        least = block_reduce(least, [](i64 a, i64 b) { return min(a, b); });
        greatest = block_reduce(greatest, [](i64 a, i64 b) { return max(a, b); });
        if (!threadIdx.x) summaries[blockIdx.x] = *this;
    }
};
