// out[r] = parts[0][r] + parts[1][r] + ..., with the output's offsets. Macros: WORD, PARTS.

#include "write_tile.cuh"

struct Part {
    const char* data;
    const i64* offsets;
    i64 width, pitch;  // if there are no offsets

    DEVICE i64 items_before(i64 row) const { return offsets ? __ldg(offsets + row) : row * width; }
};

struct Arguments {
    i64 rows, words_per_item;
    Word* out;
    i64* out_offsets;
    Part parts[PARTS];
};

struct Job {
    typedef const Word* Record;  // the source address for position 0
    static constexpr int PIECES = PARTS;

    const Arguments& arguments;

    DEVICE i64 start(i64 row) const {
        i64 items = 0;
        UNROLL for (const Part& part : arguments.parts) items += part.items_before(row);
        return items * arguments.words_per_item;
    }

    DEVICE void prepare(const Window&) {}

    DEVICE void describe(i64 row, const Window& window, Piece<Record>* pieces) const {
        i64 firsts[PARTS], item = 0;
        UNROLL for (int p = 0; p < PARTS; ++p) item += firsts[p] = arguments.parts[p].items_before(row);
        int position = window.position(item * arguments.words_per_item);
        UNROLL for (int p = 0; p < PARTS; ++p) {
            const Part& part = arguments.parts[p];
            const i64 source = part.offsets ? firsts[p] : row * part.pitch;
            pieces[p].record = (const Word*)part.data + (source - item) * arguments.words_per_item + window.origin;
            item += part.offsets ? __ldg(part.offsets + row + 1) - firsts[p] : part.width;
            pieces[p].begin = position;
            pieces[p].end = position = window.position(item * arguments.words_per_item);
        }
        if (arguments.out_offsets) arguments.out_offsets[row + 1] = item;
    }

    DEVICE Word fetch(Record source, int first, int skip) const { return __ldg(source + first + skip); }
};

KERNEL interleave(const Arguments arguments) {
    if (!blockIdx.x && !threadIdx.x && arguments.out_offsets) arguments.out_offsets[0] = 0;
    write_tile(Job{arguments}, arguments.rows, arguments.out);
}
