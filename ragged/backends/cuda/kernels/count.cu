// A histogram, for bincount: adds 1 to counts[key] for each key.
//
// Additions to one counter in global memory wait for each other. So a block counts a window of BINS
// consecutive keys in shared memory, and adds each of those totals once. The window holds all of a
// small range. In a larger range it surrounds the block's middle key, because a histogram of each
// row has keys that grow with the row. The counts are integers, so the order of additions does not
// change them.

#include "common.cuh"

constexpr int RUN = 16, BINS = 2048;  // a thread counts RUN keys

KERNEL count_keys(u64* counts, i64 size, const i64* keys, i64 count) {
    __shared__ u32 window[BINS];
    const i64 first = i64(blockIdx.x) * RUN * THREADS;
    const int own = min(count - first, i64(RUN * THREADS)), bins = min(size, i64(BINS));
    keys += first;
    const i64 least = clamp(__ldg(keys + own / 2) - BINS / 2, 0ll, size - bins);

    _Pragma("unroll 1")
    for (int bin = threadIdx.x; bin < bins; bin += THREADS) window[bin] = 0;
    __syncthreads();
    _Pragma("unroll 4")
    for (int i = threadIdx.x; i < own; i += THREADS) {
        const i64 key = __ldg(keys + i);
        if (u64(key - least) < BINS) atomicAdd(window + int(key - least), 1u);
        else atomicAdd(counts + key, 1ull);
    }
    __syncthreads();
    _Pragma("unroll 1")
    for (int bin = threadIdx.x; bin < bins; bin += THREADS)
        if (window[bin]) atomicAdd(counts + least + bin, u64(window[bin]));
}
