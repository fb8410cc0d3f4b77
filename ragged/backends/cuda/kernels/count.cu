// A histogram, for bincount: adds 1 to counts[key] for each key.

#include "common.cuh"

KERNEL count_keys(u64* counts, const i64* keys, i64 count) {
    const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (i < count) atomicAdd(counts + keys[i], 1ull);
}
