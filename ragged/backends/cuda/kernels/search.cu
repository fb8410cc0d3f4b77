// Binary searches in sorted values, with one thread for each key.
// Macros: Value, the type in which keys and values are compared.

#include "values.cuh"

// out[i] is the number of values that are less than keys[i].
KERNEL search_sorted(i64* out, const void* values, i64 count, const void* keys, i64 key_count, i64 dtype) {
    const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= key_count) return;
    typed<LOADS<Value>>(values, dtype, [&](auto* sorted) {
        const Value key = decltype(sorted)(keys)[i];
        i64 low = 0, high = count;
        while (low < high) {
            const i64 middle = (low + high) >> 1;
            if (Value(sorted[middle]) < key) low = middle + 1; else high = middle;
        }
        out[i] = low;
    });
}

// out[i] is the number of values in row rows[i] that are less than keys[i], where NaN is the
// greatest value. With `right`, values equal to the key are counted too.
KERNEL search_rows(i64* out, const void* values, const i64* offsets, const void* keys, const i64* rows, i64 key_count, i64 right, i64 dtype) {
    const i64 i = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (i >= key_count) return;
    typed<LOADS<Value>>(values, dtype, [&](auto* sorted) {
        const Value key = decltype(sorted)(keys)[i];
        const i64 start = offsets[rows[i]];
        i64 low = start, high = offsets[rows[i] + 1];
        while (low < high) {
            const i64 middle = (low + high) >> 1;
            const Value x = sorted[middle];
            if (right ? x <= key || key != key : x < key || (key != key && x == x)) low = middle + 1; else high = middle;
        }
        out[i] = low - start;
    });
}
