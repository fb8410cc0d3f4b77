// Concatenates arrays row by row: output row r is row r of each part in turn. The kernel also
// writes the output's offsets. write_tile.cuh runs the loop, and explains the members of `Job`.
// Macros: Index, WORD (the bytes in one load or store) and PARTS (the number of arrays).

#include "write_tile.cuh"

struct Part {
    const char* data;
    const i64* offsets;
    i64 width, pitch;  // without offsets, each row has `width` items and rows are `pitch` items apart

    DEVICE Index items_before(Index row) const { return offsets ? offset_at(offsets, row) : row * Index(width); }
};

struct Arguments {
    i64 rows, words_per_item;
    Word* out;
    i64* out_offsets;
    Part parts[PARTS];
};

struct Job {
    typedef const Word* Record;  // the source address that position 0 of the tile would read
    static constexpr int PIECES = PARTS;
    static constexpr bool EQUAL_ROWS = false;

    const Arguments& arguments;

    DEVICE Index per_item() const { return arguments.words_per_item; }

    DEVICE Index start(Index row) const {
        Index items = 0;
        UNROLL for (const Part& part : arguments.parts) items += part.items_before(row);
        return items * per_item();
    }

    DEVICE void prepare(const Window&) {}

    DEVICE void describe(Index row, const Window& window, Piece<Record>* pieces) const {
        Index firsts[PARTS], item = 0;
        UNROLL for (int p = 0; p < PARTS; ++p) item += firsts[p] = arguments.parts[p].items_before(row);
        int position = window.position(item * per_item());
        UNROLL for (int p = 0; p < PARTS; ++p) {
            const Part& part = arguments.parts[p];
            const Index source = part.offsets ? firsts[p] : row * Index(part.pitch);
            pieces[p].record = (const Word*)part.data + ((source - item) * per_item() + window.origin);
            item += part.offsets ? offset_at(part.offsets + 1, row) - firsts[p] : Index(part.width);
            pieces[p].begin = position;
            pieces[p].end = position = window.position(item * per_item());
        }
        if (row < window.open_row) arguments.out_offsets[row + 1] = item;
    }

    DEVICE Word fetch(Record source, int first, int skip) const { return load_global(source + first, skip); }
};

KERNEL_FOR(4) interleave(const Arguments arguments) {
    if (!blockIdx.x && !threadIdx.x) arguments.out_offsets[0] = 0;
    write_tile(Job{arguments}, arguments.rows, arguments.out);
}
