// Types and helpers for every kernel. No CUDA headers are used, which keeps compiling quick.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned u32;
typedef unsigned short u16;
typedef unsigned char u8;

// Positions are 32-bit where a launch has found that they fit, which halves the work on each row.
#ifndef Index
#define Index i64
#endif

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;
constexpr u32 WARP = 0xffffffffu;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <int BYTES> struct WordOf;
template <> struct WordOf<1> { typedef u8 type; };
template <> struct WordOf<2> { typedef u16 type; };
template <> struct WordOf<4> { typedef u32 type; };
template <> struct WordOf<8> { typedef u64 type; };
template <> struct WordOf<16> { typedef uint4 type; };

DEVICE int lane() { return threadIdx.x & 31; }
DEVICE int warp() { return threadIdx.x >> 5; }

template <class T> DEVICE T clamp(T x, T low, T high) { return max(low, min(x, high)); }

DEVICE Index offset_at(const i64* offsets, Index row) { return __ldg((const Index*)(offsets + row)); }

// Division by multiplication: a 64-bit divide costs as much as moving several items.
struct Divisor {
    u64 value, inverse;  // inverse = (2^64 - 1) / value

    DEVICE u64 divide(u64 n, u64& remainder) const {
        u64 quotient = __umul64hi(n, inverse);
        remainder = n - quotient * value;
        if (remainder >= value) remainder -= value, ++quotient;
        return quotient;
    }
};

template <class T> DEVICE T shuffle_up(T x, int distance) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &x, sizeof x);  // a union would go through local memory
    UNROLL for (u32& word : words) word = __shfl_up_sync(WARP, word, distance);
    memcpy(&x, words, sizeof x);
    return x;
}

template <class T> DEVICE T warp_inclusive_sum(T x) {
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
        T other = shuffle_up(x, distance);
        if (lane() >= distance) x += other;
    }
    return x;
}
