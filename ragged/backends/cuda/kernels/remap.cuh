// What both remap kernels share: their arguments, and where a row's items come from.
// Macros: Index, WORD (bytes in an access), WIDE (an item is several words), SOURCE, REST,
// and EXTRAS: whether any of picks, limit, at_end and first_per_row is in use.

#include "common.cuh"

enum Source { OWN, PACKED, GRID, SPANS };  // OWN: packed, with the output's offsets
enum Rest { NONE, KEEP, WORD_FILL, ITEM_FILL };

struct Reading {
    Index first;       // the source item that output item 0 reads
    Index begin, end;  // the output items that are in range; not clipped to the row
};

struct Remap {
    i64 rows, words_per_item;
    void* out;
    const i64* out_offsets;
    i64 out_width;
    const char* data;
    const i64 *offsets, *starts, *picks;
    i64 width, pitch, stride;
    i64 limit, at_end;  // the limit fits an Index, and bounds shifts too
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

    // For OWN, `start` and `length` are the output row's.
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
