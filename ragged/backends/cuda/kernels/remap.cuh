// The arguments and the source addressing that remap_rows.cu and remap_columns.cu share.
//
// A remap is the general copy behind padding, shifting, reversing and gathering: out[r][t] =
// source[r][first + step * t] where that index is inside the source row. REST says what the other
// output items hold.
//
// Macros: Index, WORD (the bytes in one load or store), WIDE (whether an item has several words),
// SOURCE, REST, and EXTRAS (whether any of picks, limit, at_end and first_per_row is in use).

#include "common.cuh"

// Where the source rows are:
// - OWN: one after another, with the same offsets as the output.
// - PACKED: one after another, with their own `offsets`.
// - GRID: in a padded array, where each row has a slot of `width` items. Rows are `pitch` items
//   apart, and a row's items are `stride` apart. `offsets`, if given, say how long the rows are.
// - SPANS: anywhere. Row r begins at item starts[r].
enum Source { OWN, PACKED, GRID, SPANS };
// What an output item holds if its source index is out of range:
// - NONE: no index is out of range.
// - KEEP: the source's item at the output item's own position.
// - WORD_FILL: `fill_word`, repeated.
// - ITEM_FILL: the item at `fill_item`.
enum Rest { NONE, KEEP, WORD_FILL, ITEM_FILL };

// Which source items one output row reads.
struct Reading {
    Index first;       // the source item that output item 0 reads
    Index begin, end;  // the output items whose source is in range; not clipped to the output row
};

struct Remap {
    i64 rows, words_per_item;
    void* out;
    const i64* out_offsets;
    i64 out_width;
    const char* data;
    // If `picks` is given, output row r is a window around source item r, which is in source row
    // picks[r].
    const i64 *offsets, *starts, *picks;
    i64 width, pitch, stride;
    // At most `limit` items of a source row are read: its last ones if `at_end`. The limit fits in
    // an Index, and `first_per_row` is clamped to it too.
    i64 limit, at_end;
    // In a source row of L items, first = first_lengths * L + first_constant + first_per_row[r].
    i64 first_lengths, first_constant;
    const i64* first_per_row;
    i64 step;
    const void* fill_item;
    u64 fill_word[2];

    DEVICE Index per_item() const { return WIDE ? words_per_item : 1; }

    template <class Word> DEVICE Word fill() const {
        if constexpr (sizeof(Word) == 16)
            return make_uint4(fill_word[0], fill_word[0] >> 32, fill_word[1], fill_word[1] >> 32);
        else
            return Word(fill_word[0]);
    }

    // Returns what output row `row` reads. `start` and `length` describe the output row, and are
    // used only when SOURCE is OWN.
    DEVICE Reading reading(Index row, Index start, Index length, int step) const {
        if (SOURCE == SPANS) return {offset_at(starts, row), 0, 1};
        if (SOURCE != OWN) {
            const Index own = SOURCE == PACKED && EXTRAS && picks ? offset_at(picks, row) : row;
            length = width;
            if (SOURCE == PACKED || offsets) {
                start = offset_at(offsets, own);
                length = offset_at(offsets + 1, own) - start;
            }
            const Index room = SOURCE == GRID ? width : length;
            if (SOURCE == GRID) start = row * Index(pitch);
            if (EXTRAS) length = min(length, Index(limit));
            if (EXTRAS && at_end) start += items_to_positions(room - length);
        }
        Index first = Index(first_constant) + Index(first_lengths) * length;
        if (SOURCE == PACKED && EXTRAS && picks) first += row - start;  // the item's own position
        if (EXTRAS && first_per_row) first += clamp(__ldg(first_per_row + row), -limit, limit);
        const Index begin = step > 0 ? -first : first + 1 - length;
        return {start + items_to_positions(first), begin, begin + length};
    }

    DEVICE Index items_to_positions(Index items) const { return SOURCE == GRID ? items * Index(stride) : items; }
};
