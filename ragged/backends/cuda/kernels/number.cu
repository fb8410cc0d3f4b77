// Kernels that compute an int64 for each item from its row and its position in that row.
// write_tile.cuh runs the loop, and explains the members of the job classes.
// Macros: Index.

#define WORD 8
#include "write_tile.cuh"

// The base of both jobs. It finds the output's rows from their offsets.
struct Rows {
    static constexpr int PIECES = 1;
    static constexpr bool EQUAL_ROWS = false;
    const i64* offsets;

    DEVICE Index start(Index row) const { return offset_at(offsets, row); }
    template <class Record> DEVICE Piece<Record> piece(Index row, const Window& window, Record record) const {
        return {window.position(start(row)), window.position(start(row + 1)), record};
    }
};

struct Numbers : Rows {
    typedef u64 Record;  // the row's sequence, extrapolated to position 0 of the tile
    const i64* starts;  // if null, row r starts at r * step
    u64 step, stride;

    DEVICE void prepare(const Window&) {}
    DEVICE void describe(Index row, const Window& window, Piece<Record>* out) const {
        const u64 first = starts ? __ldg(starts + row) : row * step;
        *out = piece(row, window, first + i64(window.origin - start(row)) * stride);
    }
    DEVICE Word fetch(Record record, int first, int skip) const { return record + u32(first + skip) * stride; }
};

// out[r][t] = starts[r] + t * stride.
KERNEL number(Word* out, const i64* offsets, i64 rows, const i64* starts, u64 step, u64 stride) {
    write_tile(Numbers{{offsets}, starts, step, stride}, rows, out);
}

struct Places : Rows {
    // The record describes the source row that the picks index.
    struct alignas(2 * sizeof(Index)) Record { Index start, length; };
    const i64 *source, *picks;

    DEVICE void prepare(const Window& window) { picks += window.origin; }
    DEVICE void describe(Index row, const Window& window, Piece<Record>* out) const {
        const Index first = offset_at(source, row);
        *out = piece(row, window, Record{first, offset_at(source, row + 1) - first});
    }
    DEVICE Word fetch(Record row, int first, int skip) const {
        const i64 pick = __ldg(picks + first + skip);
        const u64 place = pick < 0 ? pick + row.length : pick;
        return place < u64(row.length) ? row.start + place : ~0ull;
    }
};

// Converts `picks`, which are indices within rows, to indices into the flat data whose offsets are
// `source`. A negative pick counts from the end of its row, and a pick that is out of range gives
// -1.
KERNEL locate(Word* out, const i64* offsets, i64 rows, const i64* source, const i64* picks) {
    write_tile(Places{{offsets}, source, picks}, rows, out);
}
