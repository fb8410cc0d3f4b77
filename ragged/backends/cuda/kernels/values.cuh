// Loads, stores and converts numbers whose dtype is known only at run time, as a `Dtype` code. This
// lets one compiled kernel serve several dtypes.

#include "common.cuh"

enum Dtype { BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };

template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;

// Bool, Half and Bfloat are bool, float16 and bfloat16 as they are stored, with their conversions.
struct Bool {
    u8 bits;
    template <class T> DEVICE explicit Bool(T x) : bits(x != 0) {}
    DEVICE operator int() const { return bits != 0; }
};

struct Half {
    u16 bits;
    DEVICE explicit Half(double x) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); }
    template <class T> DEVICE explicit Half(T x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(float(x))); }
    DEVICE operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};

struct Bfloat {
    u16 bits;
    template <class T> DEVICE explicit Bfloat(T value) {
        const float x = value;
        const u32 wide = __float_as_uint(x);
        bits = x != x ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // ties to even
    }
    DEVICE operator float() const { return __uint_as_float(u32(bits) << 16); }
};

// Two neighbouring elements, or something of each. `low` has the lower address.
template <class T> struct alignas(sizeof(T) < 16 ? 2 * sizeof(T) : 16) Two { T low, high; };

// Returns the two numbers of type T, Half or Bfloat, that are stored in a 32-bit word.
template <class T> DEVICE Two<float> unpack(u32 word) {
    if constexpr (is_same<T, Bfloat>) {
        return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000)};
    } else {
        Half low(0), high(0);
        asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(word));
        return {low, high};
    }
}

// Rounds two numbers to T, which is Half or Bfloat, and returns the word that stores both.
template <class T> DEVICE u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
    u32 word;
    if constexpr (is_same<T, Bfloat>) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
        word = __vmins2(word, 0x7fc07fc0);  // changes only the GPU's NaN, 0x7fff, to that of `Bfloat`
    } else {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    }
    return word;
#else
    return T(low).bits | u32(T(high).bits) << 16;
#endif
}

// Casts x. A float that is out of an integer type's range is treated as on the host.
template <class To, class From> DEVICE To convert(From x) {
    if constexpr (is_float<From> && (is_same<To, u8> || is_same<To, u16> || is_same<To, u32> ||
                                     is_same<To, signed char> || is_same<To, short> || is_same<To, int>))
        return To(i64(x));  // wraps as the host does, where CUDA would saturate
    else if constexpr (is_float<From> && is_same<To, u64>)
        return x < 0 ? u64(i64(x)) : u64(x);
    else
        return To(x);
}

// Sets of dtypes are bit masks, with one bit for each `Dtype` code.
constexpr u32 INTEGERS = (1 << F16) - 1, HALVES = 1 << F16 | 1 << BF16, EVERY_DTYPE = (2 << F64) - 1;

// LOADS<T> is the set of dtypes that NumPy promotes to T implicitly.
template <class T> constexpr u32 LOADS = INTEGERS;
template <> constexpr u32 LOADS<int> = (1 << U32) - 1;
template <> constexpr u32 LOADS<float> = (1 << I32) - 1 | HALVES | 1 << F32;
template <> constexpr u32 LOADS<double> = EVERY_DTYPE;

// Casts `data` to a pointer to `dtype`, and calls use(pointer). `dtype` must be in the set DTYPES.
// Put loops inside `use`, so that the switch runs only once.
template <u32 DTYPES, class Use> DEVICE void typed(const void* data, int dtype, Use use) {
#define DTYPE(code, T) \
    case code: if constexpr (DTYPES >> code & 1) use((T*)data); break;
    switch (dtype) {
        DTYPE(BOOL, Bool) DTYPE(I8, signed char) DTYPE(U8, u8) DTYPE(I16, short) DTYPE(U16, u16)
        DTYPE(I32, int) DTYPE(U32, u32) DTYPE(I64, i64) DTYPE(U64, u64)
        DTYPE(F16, Half) DTYPE(BF16, Bfloat) DTYPE(F32, float) DTYPE(F64, double)
    }
#undef DTYPE
}

// Stores x, converted to the destination's type.
template <class T, class From> DEVICE void put(T* to, From x) { *to = convert<T>(x); }
