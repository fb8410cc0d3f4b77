// A stable merge sort of each row.
// Macros: WORD, the size of an item in bytes.
//
// Each row is cut into pieces of at most PIECE items. A block takes the pieces that begin in its
// tile (its share of the items; see tiles.cuh), so rows need not be grouped by length beforehand.
// - `sort_pieces` sorts every piece. Each thread sorts a run of RUN items in registers, and the
//   runs are merged in shared memory. A block sorts many short rows at once, in as many rounds as
//   its longest piece needs.
// - `merge_pieces` is needed only for rows longer than PIECE. It is launched log2(length / PIECE)
//   times. Each pass does linear work, and a block writes one piece at a time.

#include "keys.cuh"
#include "tiles.cuh"

constexpr int PIECE = 1024;
constexpr int RUN = 8;  // items that a thread holds in registers

struct Arguments {
    const Word* data;
    const i64* offsets;
    i64 rows;
    // Two buffers for the sorted values, and two for their indices. Either pair may be null. Merge
    // passes alternate between the buffers of a pair, and the last pass writes to buffer 0.
    Word* values[2];
    i64* indices[2];
    Order key;
    i64 pass;

    DEVICE Word* values_in(int buffer) const { return buffer ? values[1] : values[0]; }
    DEVICE i64* indices_in(int buffer) const { return buffer ? indices[1] : indices[0]; }
    DEVICE Tile tile() const {
        return find_tile<PIECE, RUN>([&](i64 row) { return __ldg(offsets + row); }, rows, blockIdx.x);
    }
};

// The piece of a given row that begins in a given tile.
struct Piece {
    i64 row_start, row_length;
    i64 start;  // relative to the start of the row
    int length;  // 0 if no piece of the row begins in the tile

    DEVICE Piece(const Arguments& arguments, const Tile& tile, i64 row) {
        row_start = __ldg(arguments.offsets + row);
        row_length = __ldg(arguments.offsets + min(row + 1, arguments.rows)) - row_start;
        start = (max(tile.begin - row_start, 0ll) + PIECE - 1) & -PIECE;
        length = row_start + start < tile.end ? clamp(row_length - start, 0ll, i64(PIECE)) : 0;
    }
    // Returns the number of merge passes that the row needs.
    DEVICE int merges() const { return 64 - __clzll(u64(row_length - 1) / PIECE); }
};

// Sorts a thread's eight items with Batcher's sorting network.
DEVICE void sort_run(Candidate (&run)[RUN]) {
    UNROLL for (int size = 1; size < RUN; size *= 2)
        UNROLL for (int gap = size; gap; gap /= 2)
            UNROLL for (int i = gap % size; i + gap < RUN; ++i) {
                if ((i - gap % size) / gap % 2 || i / (2 * size) != (i + gap) / (2 * size)) continue;
                const Candidate a = run[i], b = run[i + gap];
                run[i] = b < a ? b : a, run[i + gap] = b < a ? a : b;
            }
}

// The runs of all threads, in shared memory. An unused slot after each run avoids bank conflicts.
struct Runs {
    Candidate slots[THREADS * (RUN + 1)];

    DEVICE Candidate operator[](u32 at) const { return slots[at + at / RUN]; }
    DEVICE Candidate before(u32 at, u32 end) const { return at < end ? (*this)[at] : Candidate::last(); }

    // Fills `run` with this thread's part of the merge of the sorted ranges [left, right) and
    // [right, end). A binary search finds where that part starts in each range.
    DEVICE void merge(Candidate (&run)[RUN], int left, int right, int end) const {
        const int sum = threadIdx.x * RUN + right;  // a + b, the starting indices in the two ranges
        int a = max(left, sum - end), high = min(right, sum - right);
        while (a < high) {
            const int middle = (a + high) >> 1;
            if ((*this)[middle] < (*this)[sum - 1 - middle]) a = middle + 1;
            else high = middle;
        }
        int b = sum - a;
        Candidate x = before(a, right), y = before(b, end);
        UNROLL for (int i = 0; i < RUN; ++i) {
            const bool second = y < x;
            run[i] = second ? y : x, a += !second, b += second;
            const Candidate next = before(second ? b : a, second ? end : right);
            x = second ? x : next, y = second ? next : y;
        }
    }
};

KERNEL sort_pieces(const Arguments arguments) {
    struct alignas(8) Bounds { short thread, start, length, buffer; };  // `start` is relative to the tile
    struct alignas(4) Source { u16 position, start : 15, buffer : 1; };
    __shared__ union { Runs runs; Source sources[2 * PIECE]; } shared;
    __shared__ Bounds pieces[PIECE / RUN + 1];
    __shared__ Marks<THREADS> firsts;

    // Tiles count each row as RUN extra items, so there are enough threads for every piece to begin
    // at the start of a thread's run.
    firsts.clear();
    const Tile tile = arguments.tile();
    const i64 row = tile.first_row + threadIdx.x;
    Bounds own{};
    if (row <= tile.open_row) {
        const Piece piece(arguments, tile, row);
        const int start = piece.row_start + piece.start - tile.begin;
        own = {short(start / RUN + threadIdx.x), short(start), short(piece.length), short(piece.merges() & 1)};
    }
    if (own.length) firsts.set(own.thread);
    firsts.count();
    if (own.length) pieces[firsts.before(own.thread)] = own;
    __syncthreads();
    const int count = firsts.before(THREADS - 1), begun = firsts.before(min(threadIdx.x + 1, THREADS - 1));
    if (!count) return;
    own = pieces[max(begun - 1, 0)];

    const int origin = own.thread * RUN, inside = threadIdx.x * RUN - origin;
    const int length = begun && inside < own.length ? own.length : 0, end = origin + (length + RUN - 1 & -RUN);
    Candidate run[RUN];
    if (length) {
        const Word* data = arguments.data + tile.begin + own.start + inside;
        UNROLL for (int i = 0; i < RUN; ++i) run[i] = {inside + i < length ? arguments.key(data[i]) : ~Key(0), u32(inside + i)};
        sort_run(run);
    }
    _Pragma("unroll 1")
    for (int width = RUN; __syncthreads_or(length > width); width *= 2) {
        const int left = origin + (inside & -2 * width);
        const bool merges = length && left + width < end;
        if (merges) UNROLL for (int i = 0; i < RUN; ++i) shared.runs.slots[threadIdx.x * (RUN + 1) + i] = run[i];
        __syncthreads();
        if (merges) shared.runs.merge(run, left, left + width, min(left + 2 * width, end));
    }
    if (length) UNROLL for (int i = 0; i < RUN; ++i)
        if (inside + i < length) shared.sources[own.start + inside + i] = {u16(run[i].position()), u16(own.start), u16(own.buffer)};
    __syncthreads();

    // Only the tile's first row can have pieces in earlier tiles, so only its indices need an
    // offset.
    const Piece first(arguments, tile, tile.first_row);
    const int begin = pieces[0].start, stop = pieces[count - 1].start + pieces[count - 1].length;
    _Pragma("unroll 1")
    for (int at = begin + threadIdx.x; at < stop; at += THREADS) {
        const Source source = shared.sources[at];
        if (arguments.values[0]) arguments.values_in(source.buffer)[tile.begin + at] = arguments.data[tile.begin + source.start + source.position];
        if (arguments.indices[0]) arguments.indices_in(source.buffer)[tile.begin + at] = source.position + (at < begin + first.length ? first.start : 0);
    }
}

// Returns how many of the sorted keys[low .. high) go before `key`. The range has at most `most`
// keys. Equal keys count if `from_left`, which says that the range is the left input of the merge.
// Every search takes the same number of steps, so the loop unrolls and has no branches.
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

// Writes one piece of the output of a merge pass, which merges pairs of sorted ranges of `width`
// items.
DEVICE void merge_piece(const Arguments& arguments, const Piece& piece) {
    __shared__ Key keys[PIECE];
    // How many items the merge takes from the left range before the piece's start, and before its
    // end.
    __shared__ i64 taken[2];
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

// A row longer than a piece cannot fit inside a tile, so only the tile's first and last rows may
// need merging.
KERNEL_FOR(4) merge_pieces(const Arguments arguments) {
    const Tile tile = arguments.tile();
    merge_piece(arguments, Piece(arguments, tile, tile.first_row));
    if (tile.open_row != tile.first_row) merge_piece(arguments, Piece(arguments, tile, tile.open_row));
}
