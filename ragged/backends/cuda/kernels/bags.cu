// The gradients of a weighted sum over each row, as in embedding_bag. `totals` has one vector of
// `width` elements for each row, and rows[i] is the row that item i belongs to.
// Macros: Value, the type to compute in, which is float or double.

#include "values.cuh"

constexpr u32 FLOATS = is_same<Value, float> ? HALVES | 1 << F32 : 1 << F64;
constexpr int CHUNK = 64;

// out[i] = weights[i] * totals[rows[i]]. `size` is the number of elements in `out`.
KERNEL scale_rows(void* out, const void* totals, const i64* rows, const Value* weights, i64 dtype, i64 size, Divisor width) {
    typed<FLOATS>(out, dtype, [&](auto* to) {
        UNROLL for (int i = 0; i < 4; ++i) {
            const i64 at = (4 * i64(blockIdx.x) + i) * THREADS + threadIdx.x;
            if (at >= size) return;
            u64 column;
            const u64 item = width.divide(at, column);
            put(to + at, weights[item] * Value(decltype(to)(totals)[rows[item] * width.value + column]));
        }
    });
}

// out[i] is the dot product of totals[rows[i]] and table[ids[i]], or table[i] if `ids` is null. A
// group of 2^`shift` lanes works on each item.
KERNEL dot_rows(Value* out, const void* totals, const i64* rows, const void* table, const i64* ids, i64 dtype, i64 count, i64 width, i64 shift) {
    const i64 item = (i64(blockIdx.x) * THREADS + threadIdx.x) >> shift;
    const int group = 1 << shift, own = lane() & group - 1;
    Value sum = 0;
    if (item < count) typed<FLOATS>(table, dtype, [&](const auto* items) {
        const auto* x = decltype(items)(totals) + rows[item] * width;
        const auto* y = items + (ids ? ids[item] : item) * width;
        // A float sum would drift along a very wide item, so it moves into a double in chunks.
        double chunks = 0;
        i64 k = own;
        for (; width - k > CHUNK * group; chunks += sum, sum = 0)
            for (int i = 0; i < CHUNK; ++i, k += group) sum += Value(x[k]) * Value(y[k]);
        for (; k < width; k += group) sum += Value(x[k]) * Value(y[k]);
        if (width > CHUNK * group) sum += chunks;
    });
    for (int distance = group / 2; distance; distance /= 2) sum += __shfl_xor_sync(WARP, sum, distance);
    if (item < count && !own) out[item] = sum;
}
