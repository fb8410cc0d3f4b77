// Types and helpers for every kernel. No CUDA headers are used, which keeps compiling quick.
//
// The kernels share these terms:
// - A ragged array is a list of rows, and a row holds items. An item is one or more scalar
//   elements. The items are stored flat, and row r holds items offsets[r] .. offsets[r + 1] - 1.
// - A word is the unit of one load or store. It has WORD bytes.
// - A lane is one of the 32 threads of a warp.
//
// Each file lists the macros that the Python code must define when it compiles the file.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned u32;
typedef unsigned short u16;
typedef unsigned char u8;

// Index is the integer type of positions. The caller sets it to int when all positions fit in 32
// bits, which halves the work on each row.
#ifndef Index
#define Index i64
#endif

constexpr int THREADS = 256;  // in every block
constexpr int WARPS = THREADS / 32;
constexpr u32 WARP = 0xffffffffu;  // the mask that selects all 32 lanes

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
// A kernel whose registers need only let BLOCKS blocks fit on a multiprocessor. Left to itself, the
// compiler sometimes puts values on the stack to make room for one more block.
#define KERNEL_FOR(BLOCKS) extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

// WordOf<BYTES>::type is an unsigned type of that size.
template <int BYTES> struct WordOf;
template <> struct WordOf<1> { typedef u8 type; };
template <> struct WordOf<2> { typedef u16 type; };
template <> struct WordOf<4> { typedef u32 type; };
template <> struct WordOf<8> { typedef u64 type; };
template <> struct WordOf<16> { typedef uint4 type; };

DEVICE int lane() { return threadIdx.x & 31; }
DEVICE int warp() { return threadIdx.x >> 5; }

template <class T> DEVICE T clamp(T x, T low, T high) { return max(low, min(x, high)); }

// Loads offsets[row]. If Index is int, only the low half of the int64 is read.
DEVICE Index offset_at(const i64* offsets, Index row) { return __ldg((const Index*)(offsets + row)); }

// Divides by multiplying with a reciprocal that the host has computed. A 64-bit division would cost
// as much as moving several items.
struct Divisor {
    u64 value, inverse;  // inverse = (2^64 - 1) / value

    DEVICE u64 divide(u64 n, u64& remainder) const {
        u64 quotient = __umul64hi(n, inverse);
        remainder = n - quotient * value;
        if (remainder >= value) remainder -= value, ++quotient;
        return quotient;
    }
};

// __shfl_up_sync for any type whose size is a multiple of 4 bytes.
template <class T> DEVICE T shuffle_up(T x, int distance) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &x, sizeof x);  // a union would go through local memory
    UNROLL for (u32& word : words) word = __shfl_up_sync(WARP, word, distance);
    memcpy(&x, words, sizeof x);
    return x;
}

// Returns the sum of x over this lane and all lower lanes.
template <class T> DEVICE T warp_inclusive_sum(T x) {
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
        T other = shuffle_up(x, distance);
        if (lane() >= distance) x += other;
    }
    return x;
}
