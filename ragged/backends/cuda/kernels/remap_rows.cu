// remap into a packed or batch-major output.
// Macros: those of remap.cuh, PACKED_OUT, and DIRECTION: 1 or -1 word, or 0 for any other.

#include "remap.cuh"
#include "write_tile.cuh"

struct Arguments {
    Remap remap;
    u64 period, period_inverse;  // words in an item, capped to just over a tile; 2^31 / period
    Divisor per_item;
};

struct Plain { const char* base; };  // the source address for position 0
struct alignas(16) Bounded { const char* base; int begin; u32 length; };
template <bool BOUNDED> struct RecordOf { typedef Plain type; };
template <> struct RecordOf<true> { typedef Bounded type; };

struct Job {
    typedef RecordOf<REST != NONE>::type Record;
    static constexpr int PIECES = 1;

    const Arguments& arguments;
    const Remap& remap;
    i64 origin, origin_item, origin_word;  // position 0: in words, and as a word of an item
    u32 phase;

    DEVICE i64 item_start(i64 row) const {
        return PACKED_OUT ? __ldg(remap.out_offsets + row) : row * remap.out_width;
    }
    DEVICE i64 start(i64 row) const { return item_start(row) * remap.per_item(); }
    DEVICE i64 direction() const { return DIRECTION ? DIRECTION : remap.step * remap.stride; }

    DEVICE void prepare(const Window& window) {
        origin = origin_item = window.origin, origin_word = 0, phase = 0;
        if (WIDE && DIRECTION == 0) {
            u64 word;
            origin_item = arguments.per_item.divide(origin, word);
            origin_word = word;
            // A capped period has its one boundary in the tile where the real one is.
            phase = max(0ll, i64(arguments.period) - (remap.words_per_item - origin_word));
        }
    }

    template <class R> DEVICE void describe(i64 row, const Window& window, Piece<R>* piece) const {
        const i64 first = item_start(row), per_item = remap.per_item();
        const i64 length = PACKED_OUT ? item_start(row + 1) - first : remap.out_width;
        const Reading reading = remap.reading(row, first, length);
        piece->begin = window.position(first * per_item);
        piece->end = window.position((first + length) * per_item);
        const i64 base = DIRECTION == 1
            ? (reading.first - first) * per_item + origin
            : (reading.first + direction() * (origin_item - first)) * per_item + origin_word;
        piece->record.base = remap.data + base * WORD;
        if constexpr (REST != NONE) {
            // Wide items are clipped first, as a shift of 2^52 of them would overflow.
            const i64 begin = WIDE ? clamp(reading.begin, 0ll, length) : reading.begin;
            const i64 end = WIDE ? clamp(reading.end, 0ll, length) : reading.end;
            piece->record.begin = window.position((first + begin) * per_item);
            piece->record.length = window.position((first + end) * per_item) - piece->record.begin;
        }
    }

    // `skip` is a constant once unrolled, and so becomes part of the load instruction.
    template <class R> DEVICE Word fetch(R record, int first, int skip) const {
        const int position = first + skip;
        const i64 item = DIRECTION ? 0 : WIDE ? __umulhi(2 * (position + phase), u32(arguments.period_inverse)) : position;
        if constexpr (REST != NONE) {
            if (u32(position - record.begin) >= record.length) {
                if (REST == KEEP) return __ldg((const Word*)remap.data + origin + first + skip);
                if (REST == WORD_FILL) return remap.fill<Word>();
                return __ldg((const Word*)remap.fill_item + origin_word + position - item * remap.per_item());
            }
        }
        const Word* source = (const Word*)record.base;
        if (DIRECTION) return __ldg(source + DIRECTION * first + DIRECTION * skip);
        return __ldg(source + position + item * ((direction() - 1) * remap.per_item()));
    }
};

KERNEL remap_rows(const Arguments arguments) {
    write_tile(Job{arguments, arguments.remap}, arguments.remap.rows, (Word*)arguments.remap.out);
}
