// Reductions over a short rolling window: each output element is computed from the same element of
// its own item and of the items just before it in the row. write_tile.cuh runs the loop, and
// explains the members of the job class `Neighbours`.
// Macros: Index, WORD (the bytes in an output element), Stored (the input's type), Value (the type
// to compute in) and FOLD.

#include "values.cuh"
#include "write_tile.cuh"

// DIFFERS is true for a row's first item, and for an item that differs from the previous one. It
// treats all NaNs as equal.
enum Fold { SUM, MEAN, MIN, MAX, DIFFERS };

struct Neighbours {
    static constexpr int PIECES = 1;
    static constexpr bool EQUAL_ROWS = false;
    typedef int Record;  // the position where the row starts in the tile, but at least -reach
    const i64* offsets;
    const Stored* data;
    // An item has `width` elements, and a window extends `reach` elements backwards.
    int width, reach;

    DEVICE Index start(Index row) const { return offset_at(offsets, row) * width; }
    DEVICE void prepare(const Window& window) { data += window.origin; }
    DEVICE void describe(Index row, const Window& window, Piece<Record>* out) const {
        const Index first = start(row);
        *out = {window.position(first), window.position(start(row + 1)), int(max(first - window.origin, Index(-reach)))};
    }

    DEVICE Word fetch(Record row, int first, int skip) const {
        const int position = first + skip, earliest = max(row, position - reach);
        Value result = Value(data[position]);
        if constexpr (FOLD == DIFFERS) {
            const Value before = Value(data[max(position - 1, earliest)]);
            return position == row || (result != before && (result == result || before == before));
        } else {
            int count = 1;
            Value low = result, high = result;
            _Pragma("unroll 2")
            for (int at = position - width; at >= earliest; at -= width, ++count) {
                const Value x = Value(data[at]);
                if constexpr (FOLD == MEAN) low = fmin(low, x), high = fmax(high, x);
                if (FOLD == SUM || FOLD == MEAN) result += x;
                else if ((FOLD == MIN ? x < result : x > result) || x != x) result = x;
            }
            if constexpr (FOLD == MEAN) {
                // Rounding could put a finite mean outside the range of its items.
                result /= count;
                if (result - result == 0) result = fmin(fmax(result, low), high);
            }
            Word word;
            memcpy(&word, &result, sizeof word);  // a narrower integer output takes the low bytes
            return word;
        }
    }
};

KERNEL neighbours(Word* out, const i64* offsets, i64 rows, const Stored* data, i64 width, i64 reach) {
    write_tile(Neighbours{offsets, data, int(width), int(reach)}, rows, out);
}
