// The copy that remap.cuh describes, for an output that is time-major (of shape [step, row, ...])
// or has one item in each row. A column is one word of one row's item, at every time step. Each
// thread takes a column and loops over the steps, so that every store is coalesced.
// Macros: those of remap.cuh, and STAGED, which transposes the items in shared memory so that the
// loads are coalesced too.

#include "remap.cuh"

typedef WordOf<WORD>::type Word;

constexpr int STEPS_PER_BLOCK = 128;
constexpr int IN_FLIGHT = 4;

struct Arguments {
    Remap remap;
    i64 out_pitch;  // words from one time step to the next
    i64 column_blocks;
    Divisor per_item;
};

KERNEL remap_columns(const Arguments arguments) {
    const Remap& remap = arguments.remap;
    const u32 step_block = blockIdx.x / u32(arguments.column_blocks);
    const u32 column_block = blockIdx.x - step_block * u32(arguments.column_blocks);
    // With STAGED, a block has half as many columns, and each half of its threads takes half of the
    // steps.
    constexpr int HALVES = STAGED ? 2 : 1, COLUMNS = THREADS / HALVES, STEPS = STEPS_PER_BLOCK / HALVES;
    const i64 column = i64(column_block) * COLUMNS + threadIdx.x % COLUMNS;
    const i64 first_step = i64(step_block) * STEPS_PER_BLOCK + threadIdx.x / COLUMNS * STEPS;
    const i64 steps = clamp(remap.out_width - first_step, 0ll, i64(STEPS));
    u64 word = 0;
    const i64 row = WIDE ? arguments.per_item.divide(column, word) : column;
    const bool exists = row < remap.rows;
    if (!STAGED && !exists) return;

    const Reading reading = exists ? remap.reading(row, 0, 0, remap.step) : Reading{0, 0, 0};
    const int begin = clamp(reading.begin - first_step, 0ll, steps);
    const u32 length = clamp(reading.end - first_step, 0ll, steps) - begin;
    const i64 jump = remap.step * remap.stride * remap.per_item();
    const Word* source = (const Word*)remap.data + i64(reading.first) * remap.per_item() + word + first_step * jump;
    const i64 at = first_step * arguments.out_pitch + column;
    Word* out = (Word*)remap.out + at;
    const Word fill = REST == ITEM_FILL ? ((const Word*)remap.fill_item)[word] : remap.fill<Word>();

#if STAGED
    constexpr int ROUND = WORD == 8 ? 16 : 32;  // the number of steps staged at a time
    __shared__ Word staged[WARPS][32][ROUND + 1];
    for (int done = 0; done < steps; done += ROUND) {
        // The warp reads one row at a time, skipping those that have nothing in this round.
        u32 readers = __ballot_sync(WARP, length && begin < done + ROUND && begin + int(length) > done);
        const int t = done + lane();
        for (; readers; readers &= readers - 1) {
            const int other = __ffs(readers) - 1;
            const Word* from = (const Word*)__shfl_sync(WARP, u64(source), other);
            const u32 range = __shfl_sync(WARP, begin << 16 | length, other);
            if (lane() < ROUND && t - (range >> 16) < (range & 0xffff))
                staged[warp()][other][lane()] = __ldg(from + t * int(remap.step));
        }
        __syncwarp();
        const int count = exists ? min(ROUND, int(steps) - done) : 0;
        for (int i = 0; i < count; ++i, out += arguments.out_pitch)
            *out = u32(done + i - begin) < length ? staged[warp()][lane()][i] : fill;
        __syncwarp();
    }
#else
    const i64 kept = (const char*)remap.data - (const char*)remap.out;
    auto fetch = [&](int t, const Word* from, const Word* to) {
        if (u32(t - begin) >= length) {
            if (REST != KEEP) return fill;
            from = (const Word*)((const char*)to + kept);
        }
        return __ldg(from);
    };
    int t = 0;
    for (; t + IN_FLIGHT <= steps; t += IN_FLIGHT) {
        Word words[IN_FLIGHT];
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i, source += jump)
            words[i] = fetch(t + i, source, out + i * arguments.out_pitch);
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i, out += arguments.out_pitch) *out = words[i];
    }
    _Pragma("unroll 1")
    for (; t < steps; ++t, source += jump, out += arguments.out_pitch) *out = fetch(t, source, out);
#endif
}
