// Writes one tile of a packed output, in words. Each row is made of Job::PIECES pieces. The job
// describes each piece once, in a record, and then fetches words given their piece's record.

#include "tiles.cuh"

typedef WordOf<WORD>::type Word;

constexpr int CAPACITY = WORD <= 4 ? 8192 : 32768 / WORD;
constexpr int IN_FLIGHT = WORD <= 4 ? 8 : 4;  // loads issued before the first store

// Positions count words from `origin`, which is aligned so that each warp writes whole sectors.
struct Window {
    i64 origin;
    int begin, end;

    DEVICE int position(i64 word) const { return clamp(word - origin, i64(begin), i64(end)); }
};

template <class Record> struct Piece {
    int begin, end;
    Record record;
};

// Pieces are marked at their last position, so the marks before a position number its piece.
template <bool WHOLE, class Job, class Record>
DEVICE void write_batch(const Job& job, const Window& window, const Marks<CAPACITY>& ends,
                        const Record* records, Word* out, int first) {
    const u32 lower_lanes = (1u << lane()) - 1;
    const uint2* marks = ends.words + (first >> 5);
    Word words[IN_FLIGHT];
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        const int position = first + 32 * i;
        if (WHOLE || (position >= window.begin && position < window.end))
            words[i] = job.fetch(records[marks[i].y + __popc(marks[i].x & lower_lanes)], first, 32 * i);
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        const int position = first + 32 * i;
        if (WHOLE || (position >= window.begin && position < window.end))
            out[position] = words[i];
    }
}

template <class Job> DEVICE void write_tile(Job job, i64 rows, Word* out) {
    typedef typename Job::Record Record;
    constexpr int PIECES = Job::PIECES, ROWS_PER_THREAD = PIECES <= 2 ? 4 : 2;
    constexpr int MOST_ROWS = ROWS_PER_THREAD * THREADS;
    __shared__ Marks<CAPACITY> ends;
    __shared__ Record records[MOST_ROWS * PIECES];

    ends.clear();
    const Tile tile = find_tile<CAPACITY - 32, CAPACITY / MOST_ROWS>(
        [&](i64 row) { return job.start(row); }, rows, blockIdx.x);
    const i64 origin = tile.begin & ~31ll;
    const Window window{origin, int(tile.begin - origin), int(tile.end - origin)};
    const int count = min(tile.open_row + 1, rows) - tile.first_row;
    job.prepare(window);

    Piece<Record> pieces[ROWS_PER_THREAD][PIECES];
    UNROLL for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        const int row = threadIdx.x + i * THREADS;
        if (row >= count) break;
        job.describe(tile.first_row + row, window, pieces[i]);
        UNROLL for (auto& piece : pieces[i])
            if (piece.begin < piece.end) ends.set(piece.end - 1);
    }
    ends.count();
    UNROLL for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        if (threadIdx.x + i * THREADS >= count) break;
        UNROLL for (auto& piece : pieces[i])
            if (piece.begin < piece.end) records[ends.before(piece.begin)] = piece.record;
    }
    __syncthreads();

    constexpr int BATCH = 32 * IN_FLIGHT;
    for (int first = warp() * BATCH; first < window.end; first += WARPS * BATCH) {
        if (first >= window.begin && first + BATCH <= window.end)
            write_batch<true>(job, window, ends, records, out + origin, first + lane());
        else
            write_batch<false>(job, window, ends, records, out + origin, first + lane());
    }
}
