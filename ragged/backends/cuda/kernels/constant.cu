// Writes bytes that arrive as the kernel's own arguments.

#include "common.cuh"

constexpr int WORDS = 256;  // as in constants.py

struct Arguments {
    u8* out;
    i64 size;  // in bytes
    u64 words[WORDS];
};

KERNEL write_constant(const Arguments arguments) {
    for (int i = threadIdx.x; i < arguments.size; i += THREADS)
        arguments.out[i] = u8(arguments.words[i / 8] >> i % 8 * 8);
}
