// A strided array, copied to a contiguous one. Macros: WORD.

#include "common.cuh"

typedef WordOf<WORD>::type Word;

constexpr int MOST_AXES = 8;
constexpr int IN_FLIGHT = 4;

struct Arguments {
    Word* out;
    const char* source;
    i64 words, count;
    struct { Divisor size; i64 stride; } axes[MOST_AXES];  // innermost first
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
