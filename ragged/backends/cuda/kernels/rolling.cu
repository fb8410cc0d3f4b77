// Each element from those just before it in its row. Macros: Index, WORD, Stored, Value and FOLD.

#include "values.cuh"
#include "write_tile.cuh"

enum Fold { SUM, MEAN, MIN, MAX, DIFFERS };

struct Neighbours {
    static constexpr int PIECES = 1;
    static constexpr bool EQUAL_ROWS = false;
    typedef int Record;  // the row's first position, if that is within `reach`
    const i64* offsets;
    const Stored* data;
    int width, reach;  // in elements: of an item, and back to the furthest neighbour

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
            _Pragma("unroll 2")
            for (int at = position - width; at >= earliest; at -= width, ++count) {
                const Value x = Value(data[at]);
                if (FOLD == SUM || FOLD == MEAN) result += x;
                else if ((FOLD == MIN ? x < result : x > result) || x != x) result = x;
            }
            if (FOLD == MEAN) result /= count;
            Word word;
            memcpy(&word, &result, sizeof word);  // the low bytes of a narrower integer
            return word;
        }
    }
};

KERNEL neighbours(Word* out, const i64* offsets, i64 rows, const Stored* data, i64 width, i64 reach) {
    write_tile(Neighbours{offsets, data, int(width), int(reach)}, rows, out);
}
