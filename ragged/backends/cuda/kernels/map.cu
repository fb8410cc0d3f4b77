// Elementwise functions, which implement NumPy's ufuncs.
// Macros:
// - Value: the type to compute in.
// - OPERANDS: the number of inputs.
// - CASES: a CASE(number, expression) for each function, in terms of the operands a, b and c.
//   `arguments.function` selects one at run time.
//
// Value is int only when every array has a one-byte dtype, is not broadcast, and is aligned. Each
// thread then loads and stores 16 elements at once.

#include "angles.cuh"

#pragma nv_diag_suppress 186, 514  // the expressions compare unsigned values with zero too

constexpr bool BYTES = is_same<Value, int>;
// A thread computes RUN elements, which are STEP apart.
constexpr int RUN = BYTES ? 16 : 4, STEP = BYTES ? 1 : THREADS;
constexpr u32 BYTE_DTYPES = 1 << BOOL | 1 << I8 | 1 << U8;
constexpr double PI = 3.141592653589793;

// This function and floor_divide follow Python for the sign, and NumPy for division by zero.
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

template <class T> DEVICE void load_bytes(const T* from, Value (&values)[RUN]) {
    const uint4 whole = *(const uint4*)from;
    const u32 words[] = {whole.x, whole.y, whole.z, whole.w};
    UNROLL for (int i = 0; i < RUN; ++i) values[i] = T(words[i / 4] >> i % 4 * 8 & 0xff);
}

template <class T> DEVICE void store_bytes(T* to, const Value (&values)[RUN]) {
    auto pair = [&](int i) { return __byte_perm(convert<T>(values[i]), convert<T>(values[i + 1]), 0x40); };
    auto word = [&](int i) { return __byte_perm(pair(i), pair(i + 2), 0x5410); };
    *(uint4*)to = make_uint4(word(0), word(4), word(8), word(12));
}

struct Operand {
    const void* data;  // null for a scalar
    i64 dtype;
    union { Value scalar; i64 bits; };
    Divisor repeats, size;  // if broadcast, element i reads i / repeats % size

    DEVICE void load(i64 first, i64 count, Value (&values)[RUN]) const {
        UNROLL for (Value& value : values) value = scalar;
        if (!data) return;
        if constexpr (BYTES)
            if (first + RUN <= count) return typed<BYTE_DTYPES>(data, dtype, [&](const auto* from) { load_bytes(from + first, values); });
        u64 index[RUN], unused;
        UNROLL for (int i = 0; i < RUN; ++i) index[i] = min(first + i * STEP, count - 1);
        if (!BYTES && size.value) {
            UNROLL for (int i = 0; i < RUN; ++i) size.divide(repeats.divide(index[i], unused), index[i]);
        }
        typed<BYTES ? BYTE_DTYPES : LOADS<Value>>(data, dtype, [&](const auto* from) {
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
    const i64 first = i64(blockIdx.x) * RUN * THREADS + threadIdx.x * (BYTES ? RUN : 1);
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

    typed<BYTES ? BYTE_DTYPES : EVERY_DTYPE>(arguments.out, arguments.dtype, [&](auto* out) {
        if constexpr (BYTES)
            if (first + RUN <= arguments.count) return store_bytes(out + first, results);
        UNROLL for (int i = 0; i < RUN; ++i)
            if (first + i * STEP < arguments.count) put(out + first + i * STEP, results[i]);
    });
}
