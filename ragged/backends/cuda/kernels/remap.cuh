// What both remap kernels share: their arguments, and where a row's items come from.
// Macros: WORD (bytes in an access), WIDE (an item is several words), SOURCE and REST.

#include "common.cuh"

enum Source { OWN, PACKED, GRID, SPANS };  // OWN: packed, with the output's offsets
enum Rest { NONE, KEEP, WORD_FILL, ITEM_FILL };

struct Reading {
    i64 first;       // the source item that output item 0 reads
    i64 begin, end;  // the output items that are in range; not clipped to the row
};

struct Remap {
    i64 rows, words_per_item;
    void* out;
    const i64* out_offsets;
    i64 out_width;
    const char* data;
    const i64 *offsets, *starts, *picks;
    i64 width, pitch, stride, origin, limit, at_end;
    i64 first_lengths, first_constant;
    const i64* first_per_row;
    i64 step;
    const void* fill_item;
    u64 fill_word[2];

    DEVICE i64 per_item() const { return WIDE ? words_per_item : 1; }

    template <class Word> DEVICE Word fill() const {
        if constexpr (sizeof(Word) == 16)
            return make_uint4(fill_word[0], fill_word[0] >> 32, fill_word[1], fill_word[1] >> 32);
        else
            return Word(fill_word[0]);
    }

    // For OWN, `start` and `length` are the output row's.
    DEVICE Reading reading(i64 row, i64 start, i64 length) const {
        if (SOURCE == SPANS) return {__ldg(starts + row), 0, 1};
        if (SOURCE != OWN) {
            const i64 own = SOURCE == PACKED && picks ? __ldg(picks + row) : row;
            length = width;
            if (SOURCE == PACKED || offsets) {
                start = __ldg(offsets + own);
                length = __ldg(offsets + own + 1) - start;
            }
            const i64 room = SOURCE == GRID ? width : length;
            if (SOURCE == GRID) start = origin + row * pitch;
            length = min(length, limit);
            if (at_end) start += items_to_positions(room - length);
        }
        i64 first = first_constant + (first_lengths ? length : 0);
        if (first_per_row) first += __ldg(first_per_row + row);
        const i64 begin = step > 0 ? -first : first + 1 - length;
        return {start + items_to_positions(first), begin, begin + length};
    }

    DEVICE i64 items_to_positions(i64 items) const { return SOURCE == GRID ? items * stride : items; }
};
