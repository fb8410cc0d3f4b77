// A stable merge sort of each row. Macros: WORD.
//
// Rows are cut into pieces of at most PIECE items, and a block takes the pieces that begin in its
// tile. That bins rows by length with no lists: short rows are sorted many to a block in shared
// memory, in as many passes as the longest there needs, and only longer rows go on to be merged,
// a piece to a block, in log2(length / PIECE) passes of linear work.

#include "keys.cuh"
#include "tiles.cuh"

constexpr int PIECE = 1024;
constexpr int COUNTED = 8;  // runs this long are made by comparing every pair

struct Arguments {
    const Word* data;
    const i64* offsets;
    i64 rows;
    Word* values[2];  // either pair may be null; merges alternate, and end in the first
    i64* indices[2];
    Order key;
    i64 pass;

    DEVICE Word* values_in(int buffer) const { return buffer ? values[1] : values[0]; }
    DEVICE i64* indices_in(int buffer) const { return buffer ? indices[1] : indices[0]; }
    DEVICE Tile tile() const {
        return find_tile<PIECE, 1>([&](i64 row) { return __ldg(offsets + row); }, rows, blockIdx.x);
    }
};

struct Piece {
    i64 row_start, row_length;
    i64 start;   // in the row
    int length;  // 0 if no piece of the row begins in the tile

    DEVICE Piece(const Arguments& arguments, const Tile& tile, i64 row) {
        row_start = __ldg(arguments.offsets + row);
        row_length = __ldg(arguments.offsets + min(row + 1, arguments.rows)) - row_start;
        start = (max(tile.begin - row_start, 0ll) + PIECE - 1) & -PIECE;
        length = row_start + start < tile.end ? clamp(row_length - start, 0ll, i64(PIECE)) : 0;
    }
    DEVICE int merges() const { return 64 - __clzll(u64(row_length - 1) / PIECE); }
};

// How many of keys[low .. high), which are at most `most`, go before `key`. Ties do if they come from
// the left. Every search takes the same steps, so that it unrolls and has no branches.
DEVICE int rank_among(const Key* keys, int low, int high, int most, Key key, bool from_left) {
    if (low >= high || (!from_left && !key)) return 0;
    const Key limit = key - !from_left;
    const u32 first = low * sizeof(Key), last = high * sizeof(Key);
    u32 passed = first;  // in bytes, which saves a shift in each step
    UNROLL for (int step = most; step; step /= 2) {
        const u32 probe = min(passed + step * u32(sizeof(Key)), last);
        if (((const Key*)((const char*)keys + probe))[-1] <= limit) passed = probe;
    }
    return (passed - first) / sizeof(Key);
}

KERNEL sort_pieces(const Arguments arguments) {
    constexpr int SPAN = 2 * PIECE, EACH = SPAN / THREADS;
    struct Bounds { short start, stop, buffer; };
    __shared__ Key keys[SPAN + COUNTED];
    __shared__ u16 origins[SPAN];
    __shared__ Bounds pieces[PIECE + 1];
    __shared__ Marks<SPAN> starts;

    starts.clear();
    const Tile tile = arguments.tile();
    auto for_each_piece = [&](auto visit) {
        for (i64 row = tile.first_row + threadIdx.x; row <= tile.open_row; row += THREADS) {
            const Piece piece(arguments, tile, row);
            if (piece.length) visit(piece, int(piece.row_start + piece.start - tile.begin));
        }
    };
    for_each_piece([&](const Piece&, int start) { starts.set(start); });
    starts.count();
    for_each_piece([&](const Piece& piece, int start) {
        pieces[starts.before(start)] = {short(start), short(start + piece.length), short(piece.merges() & 1)};
    });
    __syncthreads();

    // Items move only within their piece, so each position keeps its bounds throughout.
    struct Extent { int start, length; } own[EACH];
    int longest = 0, buffers = 0;  // bit i: the buffer that own[i] goes to
    UNROLL for (int i = 0; i < EACH; ++i) {
        const int at = threadIdx.x + i * THREADS, begun = starts.before(min(at + 1, PIECE));
        const Bounds piece = begun ? pieces[begun - 1] : Bounds{0, 0, 0};
        own[i] = {piece.start, at < piece.stop ? piece.stop - piece.start : 0};
        if (own[i].length) keys[at] = arguments.key(arguments.data[tile.begin + at]), origins[at] = at;
        longest = max(longest, own[i].length), buffers |= piece.buffer << i;
    }
    // Moves the items of the pieces longer than `width`, each to target(its place, its piece, its key).
    auto move = [&](int width, auto target) {
        Key key[EACH];
        int origin[EACH], to[EACH];
        UNROLL for (int i = 0; i < EACH; ++i) {
            if (own[i].length <= width) continue;
            const int at = threadIdx.x + i * THREADS;
            key[i] = keys[at], origin[i] = origins[at], to[i] = target(at, own[i], key[i]);
        }
        __syncthreads();
        UNROLL for (int i = 0; i < EACH; ++i)
            if (own[i].length > width) keys[to[i]] = key[i], origins[to[i]] = origin[i];
    };
    __syncthreads();
    move(1, [&](int at, Extent piece, Key key) {
        const int first = at - (at - piece.start) % u32(COUNTED);
        int to = first;
        UNROLL for (int j = 0; j < COUNTED; ++j) {
            const Key other = keys[first + j];
            to += (j < piece.start + piece.length - first) & (j < at - first ? other <= key : other < key);
        }
        return to;
    });
    UNROLL for (int width = COUNTED; width < PIECE; width *= 2) {
        if (!__syncthreads_or(longest > width)) break;
        move(width, [&](int at, Extent piece, Key key) {
            const int inside = at - piece.start, other = piece.start + ((inside & -width) ^ width);
            return at - (inside & width) + rank_among(keys, other, min(other + width, piece.start + piece.length), width, key, inside & width);
        });
    }
    __syncthreads();

    // Only the tile's first row can have had pieces before.
    const Piece first(arguments, tile, tile.first_row);
    const i64 first_at = first.length ? first.row_start + first.start - tile.begin : -1;
    UNROLL for (int i = 0; i < EACH; ++i) {
        if (!own[i].length) continue;
        const int at = threadIdx.x + i * THREADS;
        if (arguments.values[0]) arguments.values_in(buffers >> i & 1)[tile.begin + at] = arguments.data[tile.begin + origins[at]];
        if (arguments.indices[0])
            arguments.indices_in(buffers >> i & 1)[tile.begin + at] = origins[at] - own[i].start + (own[i].start == first_at ? first.start : 0);
    }
}

DEVICE void merge_piece(const Arguments& arguments, const Piece& piece) {
    __shared__ Key keys[PIECE];
    __shared__ i64 taken[2];  // from the left run, before the piece's start and before its end
    const i64 width = i64(PIECE) << arguments.pass;
    if (!piece.length || piece.row_length <= width) return;
    const int from = (piece.merges() - arguments.pass) & 1;
    const i64 pair = piece.start & -2 * width, left = piece.row_start + pair, right = left + width;
    const i64 left_length = min(width, piece.row_length - pair), right_length = clamp(piece.row_length - pair - width, 0ll, width);
    const Word* values = arguments.values_in(from);

    __syncthreads();
    if (threadIdx.x < 2) {
        const i64 diagonal = piece.start - pair + threadIdx.x * piece.length;
        i64 low = max(diagonal - right_length, 0ll), high = min(diagonal, left_length);
        while (low < high) {
            const i64 middle = (low + high) >> 1;
            if (arguments.key(values[left + middle]) <= arguments.key(values[right + diagonal - 1 - middle])) low = middle + 1;
            else high = middle;
        }
        taken[threadIdx.x] = low;
    }
    __syncthreads();
    const int lefts = taken[1] - taken[0];
    auto source = [&](int i) { return i < lefts ? left + taken[0] + i : right + (piece.start - pair - taken[0]) + (i - lefts); };
    for (int i = threadIdx.x; i < piece.length; i += THREADS) keys[i] = arguments.key(values[source(i)]);
    __syncthreads();
    for (int i = threadIdx.x; i < piece.length; i += THREADS) {
        const int rank = i < lefts ? i + rank_among(keys, lefts, piece.length, PIECE, keys[i], false)
                                   : i - lefts + rank_among(keys, 0, lefts, PIECE, keys[i], true);
        const i64 to = piece.row_start + piece.start + rank;
        arguments.values_in(!from)[to] = values[source(i)];
        if (arguments.indices[0]) arguments.indices_in(!from)[to] = arguments.indices_in(from)[source(i)];
    }
}

// A row longer than a piece cannot lie inside a tile, so it is the tile's first or its last.
KERNEL merge_pieces(const Arguments arguments) {
    const Tile tile = arguments.tile();
    merge_piece(arguments, Piece(arguments, tile, tile.first_row));
    if (tile.open_row != tile.first_row) merge_piece(arguments, Piece(arguments, tile, tile.open_row));
}
