// Stream compaction: keeps the items whose boolean flags are set.
// Macros: WORD, the size of an item in bytes.
//
// `pack_flags` packs the flags into bits. A kept item's index in the output is then the number of
// bits set before its own. A tile is the TILE flags that one block handles. `totals` holds the
// number of set flags in each tile, and `starts` the number in all earlier tiles. `starts` may be
// null if there are at most FEW_TILES tiles, and each block then adds up `totals` itself.

#include "summary.cuh"
#include "tiles.cuh"

typedef WordOf<WORD>::type Word;

constexpr int TILE = 32 * THREADS, IN_FLIGHT = 8, FEW_TILES = 1024, ROWS_EACH = 4;

// Packs four bytes into four bits. A bit is set if its byte is not zero.
DEVICE u32 nibble(u32 bytes) {
    const u32 tops = ((bytes & 0x7f7f7f7f) + 0x7f7f7f7f | bytes) & 0x80808080;
    return tops * 0x00204081 >> 28;
}

// Writes `totals` and `words`. In each entry of `words`, x holds 32 flags, and y is the number of
// flags set before them in the same tile.
KERNEL pack_flags(uint2* words, i64* totals, const u8* flags, i64 count) {
    __shared__ Marks<TILE> marks;
    UNROLL for (int half = 0; half < 2; ++half) {
        const int slot = half * THREADS + threadIdx.x;
        const i64 first = i64(blockIdx.x) * TILE + 16 * slot;
        u32 own = 0;
        if (first + 16 <= count && u64(flags) % 16 == 0) {
            const uint4 bytes = __ldg((const uint4*)(flags + first));
            own = nibble(bytes.x) | nibble(bytes.y) << 4 | nibble(bytes.z) << 8 | nibble(bytes.w) << 12;
        } else {
            for (int i = 0; i < 16 && first + i < count; ++i) own |= u32(flags[first + i] != 0) << i;
        }
        ((u16*)&marks.words[slot / 2].x)[slot % 2] = own;
    }
    marks.count();
    const uint2 word = words[i64(blockIdx.x) * THREADS + threadIdx.x] = marks.words[threadIdx.x];
    if (threadIdx.x == THREADS - 1) totals[blockIdx.x] = word.y + __popc(word.x);
}

// Writes to `kept` the offsets that the rows have after filtering, and summarises their lengths.
KERNEL plan_kept(i64* kept, Summary* summaries, const uint2* words, const i64* totals, const i64* starts, i64 tiles,
                 const i64* offsets, i64 rows) {
    constexpr int EACH = FEW_TILES / THREADS;
    __shared__ u32 own_starts[FEW_TILES], warp_totals[WARPS];
    if (!starts) {
        const int first = threadIdx.x * EACH;
        u32 before[EACH], total = 0;
        UNROLL for (int i = 0; i < EACH; ++i) before[i] = total, total += first + i < tiles ? totals[first + i] : 0;
        u32 base = warp_inclusive_sum(total);
        if (lane() == 31) warp_totals[warp()] = base;
        __syncthreads();
        for (int w = 0; w < warp(); ++w) base += warp_totals[w];
        UNROLL for (int i = 0; i < EACH; ++i) own_starts[first + i] = base - total + before[i];
        __syncthreads();
    }
    const auto set_before = [&](u64 at) {
        const uint2 word = __ldg(words + at / 32);
        return (starts ? starts[at / TILE] : own_starts[at / TILE]) + word.y + __popc(word.x & (1u << at % 32) - 1);
    };
    Summary mine;
    UNROLL for (int i = 0; i < ROWS_EACH; ++i) {
        const i64 row = (i64(blockIdx.x) * ROWS_EACH + i) * THREADS + threadIdx.x;
        if (row >= rows) break;
        const i64 stop = kept[row + 1] = set_before(offsets[row + 1]);
        mine.add(stop - set_before(offsets[row]));
    }
    if (!blockIdx.x && !threadIdx.x) kept[0] = 0;
    mine.write(summaries);
}

// For each set flag of this block's tile, writes fetch(first, skip) to its place in `out`. The
// flag's position in the tile is first + skip, where `skip` is a compile-time constant once the
// loop is unrolled.
template <class T, class Fetch>
DEVICE void keep(T* out, const uint2* all_words, const i64* totals, const i64* starts, Fetch fetch) {
    __shared__ Marks<TILE> marks;
    marks.words[threadIdx.x] = all_words[i64(blockIdx.x) * THREADS + threadIdx.x];
    i64 before = 0;
    if (!starts)
        for (u32 tile = threadIdx.x; tile < blockIdx.x; tile += THREADS) before += totals[tile];
    out += block_sum(before) + (starts ? starts[blockIdx.x] : 0);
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

KERNEL keep_items(Word* out, const uint2* words, const i64* totals, const i64* starts, const Word* data) {
    data += i64(blockIdx.x) * TILE;
    keep(out, words, totals, starts, [&](int first, int skip) { return (data + first)[skip]; });
}

KERNEL keep_indices(i64* out, const uint2* words, const i64* totals, const i64* starts) {
    keep(out, words, totals, starts, [](int first, int skip) { return i64(blockIdx.x) * TILE + first + skip; });
}
