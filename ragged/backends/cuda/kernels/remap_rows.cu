// The copy that remap.cuh describes, for an output that is stored row after row. write_tile.cuh
// runs the loop, and explains the members of `Job`.
// Macros: those of remap.cuh, and:
// - PACKED_OUT: true if the output has offsets, and false if it is padded to `out_width` items a
//   row.
// - DIRECTION: 1 if a row's source words are read consecutively forwards, -1 if backwards, and 0
//   for the general case.

#include "remap.cuh"
#include "write_tile.cuh"

struct Arguments {
    Remap remap;
    Period item_period, row_period;  // in words
    Divisor per_item;
};

// A row's record. `base` is the source address that position 0 of the tile would read. `begin` and
// `length` give the positions whose source is in range.
struct Plain { const char* base; };
struct alignas(16) Bounded { const char* base; int begin; u32 length; };
template <bool BOUNDED> struct RecordOf { typedef Plain type; };
template <> struct RecordOf<true> { typedef Bounded type; };

struct Job {
    typedef RecordOf<REST != NONE>::type Record;
    static constexpr int PIECES = 1;
    static constexpr bool EQUAL_ROWS = !PACKED_OUT;

    const Arguments& arguments;
    const Remap& remap;
    // Position 0 of the tile is word `origin` of the output, which is word `origin_word` of item
    // `origin_item`.
    Index origin, origin_item, origin_word;
    u32 phase;

    DEVICE Index item_start(Index row) const {
        return PACKED_OUT ? offset_at(remap.out_offsets, row) : row * Index(remap.out_width);
    }
    DEVICE Index start(Index row) const { return item_start(row) * remap.per_item(); }
    DEVICE const Period& row_period() const { return arguments.row_period; }
    DEVICE i64 direction() const { return DIRECTION ? DIRECTION : remap.step * remap.stride; }

    DEVICE void prepare(const Window& window) {
        origin = origin_item = window.origin, origin_word = 0, phase = 0;
        if (WIDE && DIRECTION == 0) {
            u64 word;
            origin_item = arguments.per_item.divide(origin, word);
            origin_word = word;
            phase = arguments.item_period.phase(remap.per_item(), origin_word);
        }
    }

    template <class R> DEVICE void describe(Index row, const Window& window, Piece<R>* piece) const {
        const Index first = item_start(row), per_item = remap.per_item();
        const Index length = PACKED_OUT ? offset_at(remap.out_offsets + 1, row) - first : Index(remap.out_width);
        const Reading reading = remap.reading(row, first, length, DIRECTION ? DIRECTION : remap.step);
        piece->begin = max(first * per_item - origin, Index(window.begin));
        piece->end = min((first + length) * per_item - origin, Index(window.end));
        const i64 base = DIRECTION == 1
            ? (reading.first - first) * per_item + origin
            : DIRECTION == -1 ? reading.first + first - origin
            : (reading.first + direction() * (origin_item - first)) * per_item + origin_word;
        piece->record.base = (const char*)((const Word*)remap.data + base);
        if constexpr (REST != NONE) {
            // For wide items the range is clipped first, because a long shift would overflow when
            // it is converted to words.
            const Index begin = WIDE ? clamp<Index>(reading.begin, 0, length) : reading.begin;
            const Index end = WIDE ? clamp<Index>(reading.end, 0, length) : reading.end;
            piece->record.begin = window.position((first + begin) * per_item);
            piece->record.length = window.position((first + end) * per_item) - piece->record.begin;
        }
    }

    // `skip` is a compile-time constant once the caller's loop is unrolled.
    template <class R> DEVICE Word fetch(R record, int first, int skip) const {
        const int position = first + skip;
        const i64 item = DIRECTION ? 0 : WIDE ? arguments.item_period.quotient(position + phase) : position;
        if constexpr (REST != NONE) {
            if (u32(position - record.begin) >= record.length) {
                if (REST == KEEP) return __ldg((const Word*)remap.data + origin + first + skip);
                if (REST == WORD_FILL) return remap.fill<Word>();
                return __ldg((const Word*)remap.fill_item + origin_word + position - item * remap.per_item());
            }
        }
        const Word* source = (const Word*)record.base;
        if (DIRECTION) return load_global(source + DIRECTION * first, DIRECTION * skip);
        return __ldg(source + position + item * ((direction() - 1) * remap.per_item()));
    }
};

KERNEL remap_rows(const Arguments arguments) {
    write_tile(Job{arguments, arguments.remap}, arguments.remap.rows, (Word*)arguments.remap.out);
}
