"""Building blocks of the kernels: raw memory access, SIMD vectors and their arithmetic."""
