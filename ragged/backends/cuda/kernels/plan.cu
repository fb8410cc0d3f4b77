// Computes the offsets of a result: finds the length of each of its rows, and takes their prefix
// sum.
// Macros: KIND.
//
// Each block takes `chunk` consecutive rows. With several blocks the kernel is launched twice. The
// first launch has null `offsets`, and only writes each block's summary of its lengths. The second
// uses the totals of the earlier blocks to write the offsets.

#include "summary.cuh"

// What describes the result's rows:
// - LENGTHS: `source` holds their lengths.
// - SPANS: `source` holds their starts, and `spans.stops` their ends.
// - ROWS: `source` holds an array's offsets, and `picks.indices` selects rows of that array. With
//   `picks.holes`, a negative or out-of-range index gives an empty row.
// - SLICES: `source` holds an array's offsets, and each row is sliced by Python's rules.
enum Kind { LENGTHS, SPANS, ROWS, SLICES };

constexpr int PER_THREAD = 4;

struct Span { i64 start, length; };  // a negative length reports invalid input to the host

struct Arguments {
    Summary* summaries;
    i64 *offsets, *starts;
    i64 rows, chunk;
    const i64* source;
    union {
        struct { const i64* stops; i64 limit; } spans;
        struct { const i64* indices; i64 count, holes; } picks;
        struct { const i64* each_start; i64 start; const i64* each_stop; i64 stop, step; } slices;
    };

    // Returns where a row of the result starts in the source data, and its length.
    DEVICE Span measure(i64 row) const {
        if (KIND == LENGTHS) return {0, source[row]};
        if (KIND == SPANS) {
            const i64 start = source[row], stop = spans.stops[row];
            return {start, 0 <= start && start <= stop && stop <= spans.limit ? stop - start : -1};
        }
        if (KIND == ROWS) {
            i64 index = picks.indices[row];
            if (index < 0 && !picks.holes) index += picks.count;
            if (u64(index) >= picks.count) return {0, picks.holes ? 0 : -1};
            return {source[index], source[index + 1] - source[index]};
        }
        const i64 length = source[row + 1] - source[row], least = slices.step > 0 ? 0 : -1;
        auto resolve = [&](i64 bound) {
            return bound >= 0 ? min(bound, length + least) : max(bound + length, least);
        };
        const i64 start = resolve(slices.each_start ? slices.each_start[row] : slices.start);
        const i64 stop = resolve(slices.each_stop ? slices.each_stop[row] : slices.stop);
        const i64 span = max(slices.step > 0 ? stop - start : start - stop, 0ll), step = abs(slices.step);
        return {source[row] + start, step == 1 ? span : (span + step - 1) / step};
    }
};

KERNEL plan(const Arguments arguments) {
    __shared__ i64 warp_totals[WARPS];
    const bool writing = arguments.offsets;
    const i64 begin = blockIdx.x * arguments.chunk, end = min(begin + arguments.chunk, arguments.rows);

    i64 before = 0;
    if (writing && blockIdx.x) {
        for (int block = threadIdx.x; block < blockIdx.x; block += THREADS)
            before += arguments.summaries[block].total;
        before = block_sum(before);
    }
    if (writing && !blockIdx.x && !threadIdx.x) arguments.offsets[0] = 0;

    Summary mine;
    for (i64 round = begin; round < end; round += PER_THREAD * THREADS) {
        const i64 first = round + warp() * 32 * PER_THREAD + lane();
        Span spans[PER_THREAD] = {};
        UNROLL for (int i = 0; i < PER_THREAD; ++i) {
            if (first + 32 * i >= end) break;
            spans[i] = arguments.measure(first + 32 * i);
            mine.add(spans[i].length);
        }
        if (!writing) continue;

        i64 through[PER_THREAD], total = 0;
        UNROLL for (int i = 0; i < PER_THREAD; ++i) {
            through[i] = total + warp_inclusive_sum(spans[i].length);
            total = __shfl_sync(WARP, through[i], 31);
        }
        __syncthreads();
        if (!lane()) warp_totals[warp()] = total;
        __syncthreads();
        i64 base = 0;
        UNROLL for (int w = 0; w < WARPS; ++w) {
            if (w == warp()) base = before;
            before += warp_totals[w];
        }
        UNROLL for (int i = 0; i < PER_THREAD; ++i) {
            const i64 row = first + 32 * i;
            if (row >= end) break;
            arguments.offsets[row + 1] = base + through[i];
            if (KIND == ROWS || KIND == SLICES) arguments.starts[row] = spans[i].start;
        }
    }
    if (writing && gridDim.x > 1) return;  // the first pass wrote the summaries
    mine.write(arguments.summaries);
}
