// Sine, cosine and tangent that need no stack frame. The CUDA toolkit's versions use an array on
// the stack for the range reduction of large angles.

#include "values.cuh"

// The binary digits of 2 / pi, after 64 leading zeros.
__device__ const u64 TWO_OVER_PI[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

// Payne and Hanek's range reduction. It writes an angle as quarters * pi / 2 + rest * pi, up to
// whole turns, with a small `rest`.
struct Angle {
    u32 quarters = 0;
    double rest;

    DEVICE explicit Angle(double x) : rest(x * 0.3183098861837907) {
        if (!(fabs(x) > 0.75) || isinf(x)) return;
        const u64 bits = __double_as_longlong(x), digits = bits & (1ull << 52) - 1 | 1ull << 52;
        // The leading bits of 2 / pi would only add whole turns, so they are skipped.
        const int skipped = int(bits >> 52 & 0x7ff) - 1075 + 62;
        const auto word = [&](int i) {
            const u64* at = TWO_OVER_PI + skipped / 64 + i;
            return at[0] << skipped % 64 | at[1] >> 1 >> 63 - skipped % 64;
        };
        const u64 carried = __umul64hi(digits, word(2)), low = digits * word(1) + carried;
        const u64 high = digits * word(0) + __umul64hi(digits, word(1)) + (low < carried);
        quarters = high + (1ull << 61) >> 62;
        const i64 fraction = high << 2 | low >> 62;  // of a quarter turn, from -1/2 to 1/2
        const u64 finer = u64(fraction) << 53 | low << 2 >> 11;
        rest = fma(double(finer), 0x1p-118, double(fraction >> 11) * 0x1p-54);
        if (x < 0) quarters = -quarters, rest = -rest;
    }

    // Returns the sine of this angle plus `onwards` quarter turns.
    template <class T> DEVICE T sine(u32 onwards) const {
        const T size = quarters + onwards & 1 ? cospi(T(rest)) : sinpi(T(rest));
        return quarters + onwards & 2 ? -size : size;
    }
};

// A tiny angle is returned as its own sine, because dividing it by pi might make it subnormal.
template <class T> DEVICE T sine(T x) { return fabs(x) < T(1e-9) ? x : Angle(x).sine<T>(0); }
template <class T> DEVICE T cosine(T x) { return Angle(x).sine<T>(1); }
template <class T> DEVICE T tangent(T x) { return sine(x) / cosine(x); }
