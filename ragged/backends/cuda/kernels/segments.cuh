// Loads one tile of a segmented reduction or scan, finds where its rows end, and stores its
// results. A tile is one block's share of the items (see tiles.cuh).
// Macros: those of operators.cuh, COLUMNS and INPUT.
//
// A column is one element position within the items, and a block handles COLUMNS columns. Its
// threads form groups of COLUMNS, one thread for each column. Each group takes a run: RUN
// consecutive items. A thread combines its run in registers. The runs' totals are then combined by
// a scan that restarts wherever a row ends.
//
// With a `Paired` operator, two neighbouring elements count as one element and as one column.

#include "operators.cuh"
#include "tiles.cuh"

// How the input is read:
// - REVERSED numbers the items and rows from the end.
// - BAGS reads item i from data[ids[i]] and multiplies it by factors[i]. Either array may be null.
// - PRODUCTS multiplies each element by its own entry of `factors`.
enum Input { PLAIN, REVERSED, BAGS, PRODUCTS };

// Without a number of blocks, the compiler spills runs of 8-byte values, to make room for more
// blocks than shared memory allows.
#undef KERNEL
#define KERNEL KERNEL_FOR((sizeof(Total) == 8 || sizeof(State) > 16 || is_same<Operator, Discounted<Total>> ? 2 : sizeof(State) > 8 || INPUT >= BAGS || PAIRED ? 3 : 4))

constexpr int RUN = 16, ROW_COST = 4;
constexpr int ITEMS = THREADS / COLUMNS * RUN, WARP_ITEMS = ITEMS / WARPS;
constexpr int MOST_ROWS = ITEMS / ROW_COST + 1;
static_assert(sizeof(State) <= 32, "the host allows 32 bytes");
static_assert(!PAIRED || COLUMNS == 32, "the staging area holds single values");

// DTYPES<T> is the set of dtypes that are loaded as T, or stored from T.
template <class T> constexpr u32 DTYPES = 1 << F64;
template <> constexpr u32 DTYPES<float> = HALVES | 1 << F32;
template <> constexpr u32 DTYPES<int> = LOADS<int>;
template <> constexpr u32 DTYPES<i64> = 1 << U32 | 1 << I64;
template <> constexpr u32 DTYPES<u64> = 1 << I64 | 1 << U64;

struct Arguments {
    const void* data;
    i64 dtype;
    const i64* offsets;
    i64 rows, items;
    i64 width, chunks, tiles;        // an item has `width` elements, in chunks of COLUMNS
    // Scratch memory for the rows that cross tiles (see totals.cuh). `tails` and `closed` have an
    // entry for each tile, followed by an entry for each group of tiles.
    State* tails;  // the total of each tile's open row; a scan replaces it with the carry-in
    State* heads;  // the total of each tile's first row
    i64* closed;  // each tile's first row, or -1 if that row does not end in the tile
    Operator op;
    const i64* ids;
    const Total* factors;  // a weight for each item, or a discount or factor for each element
    i64 has_fill;
    u64 fill;  // the bytes of an empty row's result
    i64 out_dtype;
    void* results;  // one for each row
    void* out;      // one for each item

    DEVICE i64 columns() const { return COLUMNS == 1 ? 1 : width; }

    DEVICE i64 start(i64 row) const {
        return INPUT == REVERSED ? items - __ldg(offsets + rows - row) : __ldg(offsets + row);
    }
    DEVICE i64 element(i64 item, i64 column) const {
        return (INPUT == REVERSED ? items - 1 - item : item) * columns() + column;
    }

    // Stores the result of a finished row, or the fill if there is one and the row is empty.
    template <class R = Result> DEVICE void write_result(i64 row, i64 column, State state) const {
        const R result = op.finish(state, offsets + row);
        const i64 at = row * columns() + column;
        if constexpr (is_same<R, State> && !is_same<R, Total> && !PAIRED) ((R*)results)[at] = result;
        else store(row, at, result);
    }
    template <class R> DEVICE void store(i64 row, i64 at, R result) const {
        typed<DTYPES<R>>(results, out_dtype, [&](auto* to) {
            if (has_fill && offsets[row] == offsets[row + 1]) memcpy(to + at, &fill, sizeof *to);
            else put(to + at, result);
        });
    }
    template <class R> DEVICE void store(i64 row, i64 at, Two<R> result) const {
        store(row, 2 * at, result.low), store(row, 2 * at + 1, result.high);
    }
};

// An exclusive segmented scan over the block's runs, for ACROSS columns at once. `closes` says
// whether a row ends in this thread's run. `tail` is the state of the run's items after the last
// such end, or of the whole run if there is none. `carry` is the state carried into the block.
// Returns the state of the items that precede this run in the same row. Synchronises the block.
template <int ACROSS> DEVICE State scan_runs(const Operator& op, State tail, bool closes, State carry) {
    __shared__ State warp_tails[WARPS][ACROSS];
    __shared__ bool warp_closes[WARPS];
    const int column = lane() % ACROSS, group_start = lane() - column;
    const u32 closers = __ballot_sync(WARP, closes);
    const int floor = (31 - __clz(closers << (31 - lane()) >> (31 - lane()) | 1)) / ACROSS * ACROSS;
    UNROLL for (int distance = ACROSS; distance < 32; distance *= 2) {
        const State other = shuffle_up(tail, distance);
        if (lane() - floor >= distance) tail = op.combine(other, tail);
    }
    if (group_start == 32 - ACROSS) warp_tails[warp()][column] = tail, warp_closes[warp()] = closers;
    __syncthreads();
    // Earlier warps are visited backwards, because a row usually ends in the nearest one.
    State since = op.identity();
    int w = warp() - 1;
    _Pragma("unroll 1")
    for (; w >= 0; --w) {
        since = op.combine(warp_tails[w][column], since);
        if (warp_closes[w]) break;
    }
    carry = w < 0 ? op.combine(carry, since) : since;
    if (ACROSS == 32) return carry;
    const State before = shuffle_up(tail, ACROSS);
    return !group_start ? carry : closers & (1u << group_start) - 1 ? before : op.combine(carry, before);
}

// One warp's staging area in shared memory. Items pass through it between global memory and the
// threads' runs, so that every global access is coalesced. Padding avoids bank conflicts: 16 bytes
// after every 128 when a thread moves 16 bytes at once (COLUMNS is 1), and otherwise one slot for
// each column after each run.
template <class T> struct alignas(16) Stage {
    static constexpr int EVERY = COLUMNS == 1 ? 128 / sizeof(T) : RUN * COLUMNS;
    static constexpr int PADDING = COLUMNS == 1 ? 16 / sizeof(T) : COLUMNS;
    T slots[32 * RUN / EVERY * (EVERY + PADDING)];

    // Returns the slot for this lane's i-th coalesced access to global memory.
    DEVICE T& coalesced(int i) { return slots[lane() + lane() / EVERY * PADDING + (32 * i + 32 * i / EVERY * PADDING)]; }

    // Copies this thread's run into the staging area if IN, and otherwise out of it.
    template <bool IN> DEVICE void copy(T (&run)[RUN]) {
        const u32 first = lane() / COLUMNS * RUN * COLUMNS;
        T* own = slots + first + first / EVERY * PADDING + lane() % COLUMNS;
        typedef typename WordOf<COLUMNS == 1 ? 16 : sizeof(T)>::type Moved;
        UNROLL for (int i = 0; i < RUN; i += sizeof(Moved) / sizeof(T)) {
            Moved moved, &slot = *(Moved*)(own + i * COLUMNS);
            if (IN) memcpy(&moved, run + i, sizeof moved), slot = moved;
            else moved = slot, memcpy(run + i, &moved, sizeof moved);
        }
    }
};

// The block's shared memory. The members of the union are used at different times.
template <class Out> struct Shared {
    union {
        Stage<Value> in[WARPS];
        Stage<Out> out[WARPS];
        State states[MOST_ROWS + 1][COLUMNS];  // the totals of the rows that have items in the tile
    };
    Marks<ITEMS> ends;  // marks each row's last item in the tile
    u16 stops[MOST_ROWS + 1];  // the rows' offsets within the tile, starting with 0
};

// A range of at most ITEMS consecutive items, and the column of them that this thread handles.
struct Stretch {
    const Arguments& arguments;
    i64 index, column;  // `index` is the number of the tile
    i64 begin;
    int items;

    DEVICE explicit Stretch(const Arguments& arguments) : arguments(arguments) {
        index = COLUMNS == 1 ? blockIdx.x : blockIdx.x / u32(arguments.chunks);
        column = COLUMNS == 1 ? 0 : (blockIdx.x - index * arguments.chunks) * COLUMNS + lane() % COLUMNS;
    }

    // Returns this block's tile. Synchronises the block.
    DEVICE Tile find() const {
        return find_tile<ITEMS, ROW_COST>([&](i64 row) { return arguments.start(row); }, arguments.rows, index);
    }
    DEVICE Stretch between(i64 start, i64 stop) const {
        Stretch part = *this;
        part.begin = start, part.items = stop - start;
        return part;
    }

    // Whether this thread's warp has any items.
    DEVICE bool busy() const { return warp() * WARP_ITEMS < items; }
    DEVICE bool has_column() const { return COLUMNS == 1 || column < arguments.width; }
    DEVICE static int coalesced_item(int i) { return warp() * WARP_ITEMS + lane() / COLUMNS + i * (32 / COLUMNS); }

    // Calls visit(i, pointer) for each of this thread's elements of `array` that is within the
    // range. Neighbouring lanes get neighbouring elements, so the accesses are coalesced.
    template <class T, class Visit> DEVICE void for_each_coalesced(T* array, Visit visit) const {
        constexpr int STEP = 32 / COLUMNS;
        const int first = coalesced_item(0), left = has_column() ? items - first : 0;
        T* element = array + arguments.element(begin + first, column);
        const i64 jump = (INPUT == REVERSED ? -STEP : STEP) * arguments.columns();
        if (left > (RUN - 1) * STEP) {
            UNROLL for (int i = 0; i < RUN; ++i, element += jump) visit(i, element);
        } else {
            UNROLL for (int i = 0; i < RUN; ++i, element += jump)
                if (i * STEP < left) visit(i, element);
        }
    }
};

// A loaded tile: this thread's run of values, and where the rows end.
template <class Out> struct Segments : Stretch {
    Shared<Out>& shared;
    Tile tile;
    int rows;  // in the tile, including the open row
    bool closes_any;  // whether any row ends in the tile
    Element run[RUN];
    u32 ends;  // bit i is set if run[i] is its row's last item in the tile

    // Finds and loads the tile. With `only_open_row`, the rows that end in the tile are skipped.
    // Synchronises the block, after which the memory of `shared.in` may be reused.
    DEVICE Segments(const Arguments& arguments, Shared<Out>& shared, bool only_open_row)
        : Stretch(arguments), shared(shared) {
        shared.ends.clear();
        tile = find();
        closes_any = tile.open_row > tile.first_row;
        if (only_open_row && closes_any) {
            tile.first_row = tile.open_row;
            tile.begin = arguments.start(tile.open_row);
        }
        begin = tile.begin, items = tile.end - begin, rows = tile.open_row - tile.first_row + 1;

        if (busy()) load(run);
        if (!threadIdx.x) shared.stops[0] = 0;
        _Pragma("unroll 1")
        for (int row = threadIdx.x; row < rows; row += THREADS) {
            const int stop = row == rows - 1 ? items : int(arguments.start(tile.first_row + 1 + row) - tile.begin);
            shared.stops[row + 1] = stop;
            if (stop) shared.ends.set(stop - 1);  // an empty row sets the previous row's mark again
        }
        shared.ends.count();
        ends = shared.ends.words[first_item() >> 5].x >> (first_item() & 31) & (1 << RUN) - 1;
    }

    DEVICE static int first_item() { return threadIdx.x / COLUMNS * RUN; }

    template <class V> DEVICE void load(V (&values)[RUN]) const {
        typed<INPUT == BAGS && is_same<Operator, SUM> ? LOADS<V> : DTYPES<V>>(arguments.data, arguments.dtype, [&](const auto* data) {
            for_each_coalesced(data, [&](int i, auto* from) { values[i] = INPUT == BAGS ? looked_up(data, i) : *from; });
        });
        if (INPUT == BAGS) for_each_weight([&](int i, Value weight) { values[i] *= weight; });
        if (INPUT == PRODUCTS) for_each_coalesced(arguments.factors, [&](int i, auto* from) { values[i] *= *from; });
        if (COLUMNS == 32) return;  // a warp is one group, so each thread has loaded its own run
        Stage<V>& stage = shared.in[warp()];
        UNROLL for (int i = 0; i < RUN; ++i) stage.coalesced(i) = values[i];
        __syncwarp();
        stage.template copy<false>(values);
    }
    template <class V> DEVICE void load(Two<V> (&values)[RUN]) const {
        const u32* data = (const u32*)arguments.data;
        u32 words[RUN];
        for_each_coalesced(data, [&](int i, auto* from) { words[i] = INPUT == BAGS ? looked_up(data, i) : *from; });
        if (arguments.dtype == F16) UNROLL for (int i = 0; i < RUN; ++i) values[i] = unpack<Half>(words[i]);
        else UNROLL for (int i = 0; i < RUN; ++i) values[i] = unpack<Bfloat>(words[i]);
        if (INPUT == BAGS) for_each_weight([&](int i, Value weight) { values[i].low *= weight, values[i].high *= weight; });
    }
    template <class T> DEVICE T looked_up(const T* table, int i) const {
        const i64 item = begin + coalesced_item(i);
        return table[(arguments.ids ? __ldg(arguments.ids + item) : item) * arguments.columns() + column];
    }
    template <class Visit> DEVICE void for_each_weight(Visit visit) const {
        if (!arguments.factors) return;
        const Total* weights = arguments.factors + begin;
        UNROLL for (int i = 0; i < RUN; ++i)
            if (coalesced_item(i) < items) visit(i, __ldg(weights + coalesced_item(i)));
    }

    // Returns `state` combined with item i of this thread's run.
    template <class Op = Operator> DEVICE State joined(typename Op::State state, int i) const {
        const Op& op = arguments.op;
        if constexpr (is_same<Op, SUM> && is_same<Value, int> && is_same<Total, u64>) {
            asm("mad.wide.s32 %0, %1, 1, %0;" : "+l"(state) : "r"(int(run[i])));  // widens and adds at once
            return state;
        } else {
            State own = op.lift(run[i], tile.begin + first_item() + i);
            if constexpr (is_same<Op, Discounted<Total>>) {
                if (arguments.factors && first_item() + i < items && has_column())
                    own = op.with_factor(own, __ldg(arguments.factors + arguments.element(tile.begin + first_item() + i, column)));
            }
            return op.combine(state, own);
        }
    }
    DEVICE i64 scratch_slot() const { return index * arguments.columns() + column; }

    // Calls visit(row, slot) for each row of the tile, dividing the rows between the threads. `row`
    // counts from the tile's first row. `slot` is the row's index in `shared.states`, or -1 if the
    // row has no items in the tile.
    template <class Visit> DEVICE void for_each_row(Visit visit) const {
        _Pragma("unroll 1")
        for (int row = threadIdx.x / COLUMNS; row < rows && has_column(); row += THREADS / COLUMNS) {
            const int start = shared.stops[row];
            visit(row, shared.stops[row + 1] > start ? int(shared.ends.before(start)) : -1);
        }
    }

    // Stores produce(i) as the output for item i of this thread's run. No thread may still be
    // reading `shared.states`, because the staging area uses the same memory.
    template <class Produce> DEVICE void write_items(Produce produce) const {
        if (!busy()) return;
        Stage<Out>& stage = shared.out[warp()];
        Out results[RUN];
        UNROLL for (int i = 0; i < RUN; ++i) results[i] = produce(i);
        stage.template copy<true>(results);
        __syncwarp();
        typed<DTYPES<Out>>(arguments.out, arguments.out_dtype, [&](auto* out) {
            for_each_coalesced(out, [&](int i, auto* to) { put(to, stage.coalesced(i)); });
        });
    }
};
