// Elementwise functions, which implement NumPy's ufuncs.
// Macros:
// - Value: the type to compute in.
// - OPERANDS: the number of inputs.
// - CASES: a CASE(number, expression) for each function, in terms of the operands a, b and c.
//   `arguments.function` selects one at run time.
// - PACKED: whether a thread takes consecutive elements, so that it can move 16 bytes at once.
//   Narrow dtypes need that, or else each load and store would move too few bytes.
//
// Value is int only when every array has a one-byte dtype, is not broadcast, and is aligned. That
// variant is always PACKED. The other PACKED variant computes in float, for float16 and bfloat16.
// It takes any operands, but the dtype of its output must be in PACKED_DTYPES.

#include "angles.cuh"

#pragma nv_diag_suppress 186, 514  // the expressions compare unsigned values with zero too

constexpr bool BYTES = is_same<Value, int>;
// A thread computes RUN elements, which are STEP apart.
constexpr int RUN = BYTES ? 16 : PACKED ? 8 : 4, STEP = PACKED ? 1 : THREADS;
constexpr u32 PACKED_DTYPES = 1 << BOOL | (BYTES ? 1 << I8 | 1 << U8 : HALVES | 1 << F32);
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

// RUN consecutive elements of type T, as they are stored.
template <class T> struct alignas(RUN * sizeof(T) < 16 ? 8 : 16) Packed {
    u32 words[RUN * sizeof(T) / 4];
};

template <class T> DEVICE void load_packed(const T* from, Value (&values)[RUN]) {
    const Packed<T> packed = *(const Packed<T>*)from;
    UNROLL for (int i = 0; i < RUN; ++i) {
        const u32 word = packed.words[i * sizeof(T) / 4];
        if constexpr (sizeof(T) == 1) values[i] = T(word >> i % 4 * 8 & 0xff);
        else if constexpr (sizeof(T) == 2) values[i] = i % 2 ? unpack<T>(word).high : unpack<T>(word).low;
        else values[i] = __uint_as_float(word);
    }
}

template <class T> DEVICE void store_packed(T* to, const Value (&values)[RUN]) {
    Packed<T> packed;
    UNROLL for (int i = 0; i < RUN; i += 4 / sizeof(T)) {
        u32& word = packed.words[i * sizeof(T) / 4];
        if constexpr (sizeof(T) == 1) {
            auto pair = [&](int k) { return __byte_perm(convert<T>(values[k]), convert<T>(values[k + 1]), 0x40); };
            word = __byte_perm(pair(i), pair(i + 2), 0x5410);
        } else if constexpr (sizeof(T) == 2) {
            word = pack<T>(values[i], values[i + 1]);
        } else {
            word = __float_as_uint(values[i]);
        }
    }
    *(Packed<T>*)to = packed;
}

struct Operand {
    const void* data;  // null for a scalar
    i64 dtype;
    union { Value scalar; i64 bits; };
    Divisor repeats, size;  // if broadcast, element i reads i / repeats % size

    // Loads the RUN elements from `first` on at once, if they are all one broadcast element, or are
    // consecutive and aligned in memory. Returns whether it did.
    DEVICE bool load_at_once(i64 first, Value (&values)[RUN]) const {
        u64 index = first, repeated;
        bool loaded = false;
        if (!BYTES && size.value) {
            size.divide(repeats.divide(first, repeated), index);
            if (repeated + RUN <= repeats.value) {
                typed<LOADS<Value>>(data, dtype, [&](const auto* from) { values[0] = from[index]; });
                UNROLL for (Value& value : values) value = values[0];
                return true;
            }
            if (repeats.value > 1 || index + RUN > size.value) return false;
        }
        typed<PACKED_DTYPES>(data, dtype, [&](const auto* from) {
            loaded = BYTES || u32(u64(from + index)) % min(u32(RUN * sizeof *from), 16u) == 0;
            if (loaded) load_packed(from + index, values);
        });
        return loaded;
    }

    DEVICE void load(i64 first, i64 count, Value (&values)[RUN]) const {
        UNROLL for (Value& value : values) value = scalar;
        if (!data) return;
        if (PACKED && first + RUN <= count && load_at_once(first, values)) return;
        u64 index[RUN], unused;
        UNROLL for (int i = 0; i < RUN; ++i) index[i] = min(first + i * STEP, count - 1);
        if (!BYTES && size.value) {
            UNROLL for (int i = 0; i < RUN; ++i) size.divide(repeats.divide(index[i], unused), index[i]);
        }
        typed<BYTES ? PACKED_DTYPES : LOADS<Value>>(data, dtype, [&](const auto* from) {
            UNROLL for (int i = 0; i < RUN; ++i) values[i] = from[index[i]];
        });
    }
};

struct Arguments {
    void* out;
    i64 dtype, count, function;
    Operand operands[OPERANDS];
};

KERNEL_FOR(OPERANDS * RUN > 32 ? 2 : 4) map(const Arguments arguments) {
    const i64 first = i64(blockIdx.x) * RUN * THREADS + threadIdx.x * (PACKED ? RUN : 1);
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

    typed<PACKED ? PACKED_DTYPES : EVERY_DTYPE>(arguments.out, arguments.dtype, [&](auto* out) {
        if constexpr (PACKED)
            if (first + RUN <= arguments.count) return store_packed(out + first, results);
        UNROLL for (int i = 0; i < RUN; ++i)
            if (first + i * STEP < arguments.count) put(out + first + i * STEP, results[i]);
    });
}
