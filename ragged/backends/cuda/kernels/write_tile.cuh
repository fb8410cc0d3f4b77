// `write_tile`, the loop shared by kernels that write their output row after row. Each block writes
// one tile: an equal share of the output's words (see tiles.cuh).
//
// A Job class says what to write. Each output row consists of Job::PIECES consecutive pieces. The
// job describes each piece once, in a small record that is kept in shared memory, and then produces
// each word from the record of its piece. A job has these members:
// - Record is the type of the records.
// - start(row) returns the index of the row's first word in the output.
// - prepare(window) is called once, before any row is described.
// - describe(row, window, pieces) fills in the range and the record of each of the row's pieces.
// - fetch(record, first, skip) returns the word at position first + skip. `skip` is a compile-time
//   constant once the loops are unrolled.
// - EQUAL_ROWS is true if all rows have one length. row_period() then returns it as a `Period`.

#include "tiles.cuh"

typedef WordOf<WORD>::type Word;

constexpr int CAPACITY = WORD <= 4 ? 8192 : 32768 / WORD;  // the most words in a tile
constexpr int IN_FLIGHT = WORD <= 4 ? 8 : 4;  // loads issued before the first store

// The part of the output that a block writes: positions [begin, end). A position counts words from
// `origin`, which is aligned so that each warp writes whole 32-byte memory sectors.
struct Window {
    Index origin;
    int begin, end;
    Index open_row;  // the first row that does not end in this tile

    // Converts an index in the output to a position, clamped to the window.
    DEVICE int position(Index word) const { return clamp<Index>(word - origin, begin, end); }
};

// Loads source[skip]. Unlike __ldg, this lets a constant `skip` become part of the load
// instruction.
DEVICE Word load_global(const Word* source, int skip) {
    __builtin_assume(__isGlobal(source));
    return source[skip];
}

template <class Record> struct Piece {
    int begin, end;
    Record record;
};

// Divides positions in a tile by a fixed size, using a 32-bit multiplication. The size may be of
// any magnitude, so the host caps it at a value larger than a tile. A tile then contains at most
// one multiple of a capped size, and `phase` is the shift that puts it where the multiple of the
// real size is.
struct Period {
    u64 capped, inverse;  // inverse = 2^31 / capped, rounded up

    DEVICE int phase(Index size, Index position_zero) const {
        return max(position_zero - (size - Index(capped)), min(position_zero, Index(0)));
    }
    DEVICE u32 quotient(u32 position_plus_phase) const { return __umulhi(2 * position_plus_phase, u32(inverse)); }
};

// Fetches IN_FLIGHT words, 32 positions apart, and then stores them. WHOLE says that all are inside
// the window, so that no bounds check is needed.
template <bool WHOLE, class Job, class Find>
DEVICE void write_batch(const Job& job, const Window& window, Find record_at, Word* out, int first) {
    Word words[IN_FLIGHT];
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        const int position = first + 32 * i;
        if (WHOLE || (position >= window.begin && position < window.end))
            words[i] = job.fetch(record_at(first, i), first, 32 * i);
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        const int position = first + 32 * i;
        if (WHOLE || (position >= window.begin && position < window.end))
            out[position] = words[i];
    }
}

// Writes every word of the window. `record_at(first, i)` must return the record for position first
// + 32 * i.
template <class Job, class Find>
DEVICE void write_words(const Job& job, const Window& window, Find record_at, Word* out) {
    constexpr int BATCH = 32 * IN_FLIGHT;
    for (int first = warp() * BATCH; first < window.end; first += WARPS * BATCH) {
        if (first >= window.begin && first + BATCH <= window.end)
            write_batch<true>(job, window, record_at, out + window.origin, first + lane());
        else
            write_batch<false>(job, window, record_at, out + window.origin, first + lane());
    }
}

template <class Job> DEVICE void write_tile(Job job, Index rows, Word* out) {
    typedef typename Job::Record Record;
    constexpr int PIECES = Job::PIECES, ROWS_PER_THREAD = PIECES <= 2 ? 4 : 2;
    constexpr int MOST_ROWS = ROWS_PER_THREAD * THREADS;
    __shared__ Marks<CAPACITY> ends;
    __shared__ Record records[MOST_ROWS * PIECES];

    if (!Job::EQUAL_ROWS) ends.clear();
    const Tile tile = find_tile<CAPACITY - 32, CAPACITY / MOST_ROWS>(
        [&](Index row) { return job.start(row); }, rows, blockIdx.x);
    const Index origin = tile.begin & ~31;
    const Window window{origin, int(tile.begin - origin), int(tile.end - origin), tile.open_row};
    const int count = min(tile.open_row + 1, rows) - tile.first_row;
    job.prepare(window);

    Piece<Record> pieces[ROWS_PER_THREAD][PIECES];
    UNROLL for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        const int row = threadIdx.x + i * THREADS;
        if (row >= count) break;
        job.describe(tile.first_row + row, window, pieces[i]);
        if (Job::EQUAL_ROWS) records[row] = pieces[i][0].record;
        else UNROLL for (auto& piece : pieces[i])
            if (piece.begin < piece.end) ends.set(piece.end - 1);
    }
    if constexpr (Job::EQUAL_ROWS) {
        __syncthreads();
        const Period& period = job.row_period();
        const int phase = period.phase(job.start(1), origin - job.start(tile.first_row));
        write_words(job, window, [&](int first, int i) { return records[period.quotient(first + phase + 32 * i)]; }, out);
    } else {
        // Each piece is marked at its last position, so the number of marks before a position is
        // the index of its piece.
        ends.count();
        UNROLL for (int i = 0; i < ROWS_PER_THREAD; ++i) {
            if (threadIdx.x + i * THREADS >= count) break;
            UNROLL for (auto& piece : pieces[i])
                if (piece.begin < piece.end) records[ends.before(piece.begin)] = piece.record;
        }
        __syncthreads();
        const u32 lower_lanes = (1u << lane()) - 1;
        write_words(job, window, [&](int first, int i) {
            const uint2 marks = (ends.words + (first >> 5))[i];
            return records[marks.y + __popc(marks.x & lower_lanes)];
        }, out);
    }
}
