// Keeps the items whose flags are set. Macros: WORD, the size of an item.
// The flags are packed into bits, and an item's place is the number of bits set before its own.

#include "tiles.cuh"

typedef WordOf<WORD>::type Word;

constexpr int TILE = 32 * THREADS, IN_FLIGHT = 8;

// Synchronises the block.
DEVICE u32 block_sum(u32 x) {
    __shared__ u32 sums[WARPS];
    x = warp_inclusive_sum(x);
    if (lane() == 31) sums[warp()] = x;
    __syncthreads();
    x = 0;
    UNROLL for (u32 sum : sums) x += sum;
    return x;
}

// A bit for each of four bytes, set if it is not zero.
DEVICE u32 nibble(u32 bytes) {
    const u32 tops = ((bytes & 0x7f7f7f7f) + 0x7f7f7f7f | bytes) & 0x80808080;
    return tops * 0x00204081 >> 28;
}

KERNEL pack_flags(u16* bits, i64* totals, const u8* flags, i64 count) {
    u32 total = 0;
    UNROLL for (int half = 0; half < 2; ++half) {
        const i64 slot = (2 * i64(blockIdx.x) + half) * THREADS + threadIdx.x, first = 16 * slot;
        u32 own = 0;
        if (first + 16 <= count && u64(flags) % 16 == 0) {
            const uint4 bytes = __ldg((const uint4*)flags + slot);
            own = nibble(bytes.x) | nibble(bytes.y) << 4 | nibble(bytes.z) << 8 | nibble(bytes.w) << 12;
        } else {
            for (int i = 0; i < 16 && first + i < count; ++i) own |= u32(flags[first + i] != 0) << i;
        }
        bits[slot] = own, total += __popc(own);
    }
    total = block_sum(total);
    if (!threadIdx.x) totals[blockIdx.x] = total;
}

// Writes fetch(first, skip) for each bit set at first + skip, where `skip` is a constant once unrolled.
// With no `starts`, each block adds up the `totals` before its own.
template <class T, class Fetch>
DEVICE void keep(T* out, const u32* bits, const i64* totals, const i64* starts, Fetch fetch) {
    __shared__ Marks<TILE> marks;
    marks.words[threadIdx.x].x = bits[i64(blockIdx.x) * THREADS + threadIdx.x];
    marks.count();
    if (starts) {
        out += starts[blockIdx.x];
    } else {
        u32 before = 0;
        for (u32 tile = threadIdx.x; tile < blockIdx.x; tile += THREADS) before += totals[tile];
        out += block_sum(before);
    }
    const u32 own = 1u << lane();
    for (int first = warp() * IN_FLIGHT; first < marks.WORDS; first += WARPS * IN_FLIGHT) {
        uint2 words[IN_FLIGHT];
        T items[IN_FLIGHT];
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
            words[i] = marks.words[first + i];
            if (words[i].x & own) items[i] = fetch(32 * first + lane(), 32 * i);
        }
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i)
            if (words[i].x & own) out[words[i].y + __popc(words[i].x & own - 1)] = items[i];
    }
}

KERNEL keep_items(Word* out, const u32* bits, const i64* totals, const i64* starts, const Word* data) {
    data += i64(blockIdx.x) * TILE;
    keep(out, bits, totals, starts, [&](int first, int skip) { return (data + first)[skip]; });
}

KERNEL keep_indices(i64* out, const u32* bits, const i64* totals, const i64* starts) {
    keep(out, bits, totals, starts, [](int first, int skip) { return i64(blockIdx.x) * TILE + first + skip; });
}
