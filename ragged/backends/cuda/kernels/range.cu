// Writes an arithmetic sequence: out[i] = i * step.

#include "common.cuh"

KERNEL write_range(i64* out, i64 count, i64 step) {
    const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (i < count) out[i] = i * step;
}
