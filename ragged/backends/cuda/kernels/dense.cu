// Copies a strided array to a contiguous one.
// Macros: WORD, the number of bytes in each load and store.

#include "common.cuh"

typedef WordOf<WORD>::type Word;

constexpr int MOST_AXES = 8;
constexpr int IN_FLIGHT = 4;  // loads that a thread issues before its first store

struct Arguments {
    Word* out;
    const char* source;
    i64 words, count;  // the number of words to copy, and the number of axes
    struct { Divisor size; i64 stride; } axes[MOST_AXES];  // innermost first; strides are in bytes
};

KERNEL copy_strided(const Arguments arguments) {
    const i64 first = i64(blockIdx.x) * IN_FLIGHT * THREADS + threadIdx.x;
    Word words[IN_FLIGHT];
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        u64 rest = min(first + i * THREADS, arguments.words - 1), index;
        const char* from = arguments.source;
        UNROLL for (int axis = 0; axis < MOST_AXES; ++axis) {
            if (axis >= arguments.count) break;
            rest = arguments.axes[axis].size.divide(rest, index);
            from += i64(index) * arguments.axes[axis].stride;
        }
        words[i] = *(const Word*)from;
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i)
        if (first + i * THREADS < arguments.words) arguments.out[first + i * THREADS] = words[i];
}
