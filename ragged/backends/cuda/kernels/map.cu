// Elementwise functions. Macros: Value, OPERANDS, and CASES: a CASE(number, expression) for each.

#include "values.cuh"

#pragma nv_diag_suppress 186, 514  // the expressions compare unsigned values with zero too

constexpr int RUN = 4;
constexpr double PI = 3.141592653589793;

// Python's rules for the sign, and NumPy's for division by zero.
template <class T> DEVICE T floor_remainder(T a, T b) {
    if constexpr (is_float<T>) {
        const T rest = fmod(a, b);
        return !b ? rest : rest == 0 ? copysign(T(0), b) : (b < 0) != (rest < 0) ? rest + b : rest;
    } else {
        if (!b || (b < 0 && b + 1 == 0)) return 0;
        const T rest = a % b;
        return rest && (b < 0) != (rest < 0) ? rest + b : rest;
    }
}

template <class T> DEVICE T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (!b) return a / b;
        const T rest = fmod(a, b), exact = (a - rest) / b - (rest != 0 && (b < 0) != (rest < 0));
        return exact == 0 ? copysign(T(0), a / b) : floor(exact) + (exact - floor(exact) > T(0.5));
    } else {
        if (!b) return 0;
        if (b < 0 && b + 1 == 0) return -u64(a);
        return a / b - (a % b && (a < 0) != (b < 0));
    }
}

DEVICE u64 integer_power(u64 base, u64 exponent) {
    u64 power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

struct Operand {
    const void* data;  // null for a scalar
    i64 dtype;
    union { Value scalar; i64 bits; };
    Divisor repeats, size;  // if broadcast, element i reads i / repeats % size

    DEVICE void load(i64 first, i64 count, Value (&values)[RUN]) const {
        UNROLL for (Value& value : values) value = scalar;
        if (!data) return;
        u64 index[RUN], unused;
        UNROLL for (int i = 0; i < RUN; ++i) index[i] = min(first + i * THREADS, count - 1);
        if (size.value) {
            UNROLL for (int i = 0; i < RUN; ++i) size.divide(repeats.divide(index[i], unused), index[i]);
        }
        typed<LOADS<Value>>(data, dtype, [&](const auto* from) {
            UNROLL for (int i = 0; i < RUN; ++i) values[i] = from[index[i]];
        });
    }
};

struct Arguments {
    void* out;
    i64 dtype, count, function;
    Operand operands[OPERANDS];
};

KERNEL map(const Arguments arguments) {
    const i64 first = i64(blockIdx.x) * RUN * THREADS + threadIdx.x;
    Value values[OPERANDS][RUN], results[RUN];
    UNROLL for (int k = 0; k < OPERANDS; ++k) arguments.operands[k].load(first, arguments.count, values[k]);

#define CASE(number, ...)                                                            \
    case number:                                                                     \
        UNROLL for (int i = 0; i < RUN; ++i) {                                       \
            const Value a = values[0][i], b = values[1][i], c = values[OPERANDS - 1][i]; \
            results[i] = (__VA_ARGS__);                                              \
        }                                                                            \
        break;
    switch (int(arguments.function)) { CASES }

    typed<EVERY_DTYPE>(arguments.out, arguments.dtype, [&](auto* out) {
        UNROLL for (int i = 0; i < RUN; ++i)
            if (first + i * THREADS < arguments.count) put(out + first + i * THREADS, results[i]);
    });
}
