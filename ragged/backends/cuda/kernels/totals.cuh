// Computes each row's total: first within each tile (one block's share of the items), and then
// across tiles. The order of operations is fixed, so float results are reproducible.
//
// A row that crosses tiles leaves partial totals in scratch memory. A tile's head is the total of
// its part of its first row. Its tail is the total of its part of its open row, which is the row
// that continues into the next tile. A tile closes a row if the row ends in that tile.

#include "segments.cuh"

// Calls finish(row, slot, total) for each row that lies wholly inside the tile. `row` counts from
// the tile's first row, and `slot` is its index in `shared.states`, or -1 if it is empty. The
// tile's head and tail are stored for the `carry` kernel. Synchronises the block.
template <class Finish> DEVICE void total_rows(const Segments<Value>& segments, Finish finish) {
    const Arguments& arguments = segments.arguments;
    const Operator& op = arguments.op;
    Shared<Value>& shared = segments.shared;
    State* const first = &shared.states[shared.ends.before(segments.first_item())][lane() % COLUMNS];
    State state = op.identity(), *next = first;
    if (PAIRED && segments.busy() && !segments.ends) {
        // Pairs do twice the arithmetic for each byte, which is worth a second copy of the loop.
        // With no restarts, the compiler knows each count of items.
        UNROLL for (int i = 0; i < RUN; ++i) state = segments.joined(state, i);
    } else if (segments.busy()) {
        UNROLL for (int i = 0; i < RUN; ++i) {
            state = segments.joined(state, i);
            if (segments.ends >> i & 1) *next = state, next += COLUMNS, state = op.identity();
        }
    }
    const State before = scan_runs<COLUMNS>(op, state, segments.ends, op.identity());
    if (segments.ends) *first = op.combine(before, *first);
    __syncthreads();

    segments.for_each_row([&](int row, int slot) {
        const State total = slot < 0 ? op.identity() : shared.states[slot][lane() % COLUMNS];
        if (row == segments.rows - 1) {
            if (arguments.tails) arguments.tails[segments.scratch_slot()] = total;
        } else if (!row && segments.index) {
            arguments.heads[segments.scratch_slot()] = total;
        } else {
            finish(row, slot, total);
        }
    });
    if (!threadIdx.x && !segments.column && arguments.closed)
        arguments.closed[segments.index] = segments.closes_any ? segments.tile.first_row : -1;
}

// Tails are combined in groups of GROUP tiles, with one block for each group and column, so that no
// block has to scan very many.
constexpr int GROUP = 8 * THREADS;

// Scans the tails of entries [begin, end), but at most GROUP of them, starting from the state
// `running`. For each entry it calls visit(entry, before, row), where `before` is the state carried
// into the entry and `row` is the entry's value in `closed`. Returns the state carried out of the
// last entry. Synchronises the block.
template <class Visit>
DEVICE State scan_tails(const Arguments& arguments, i64 column, i64 begin, i64 end, State running, Visit visit) {
    __shared__ State carried;
    const Operator& op = arguments.op;
    const int count = min(end - begin, i64(GROUP)), run = (count + THREADS - 1) / THREADS;
    const i64 first = begin + threadIdx.x * run, last = min(first + run, begin + count);
    State state = op.identity();
    bool closes = false;
    _Pragma("unroll 4")
    for (i64 entry = first; entry < last; ++entry) {
        const State tail = arguments.tails[entry * arguments.columns() + column];
        const bool closed = arguments.closed[entry] >= 0;
        state = closed ? tail : op.combine(state, tail), closes |= closed;
    }
    state = scan_runs<1>(op, state, closes, running);
    _Pragma("unroll 1")
    for (i64 entry = first; entry < last; ++entry) {
        const State tail = arguments.tails[entry * arguments.columns() + column];
        const i64 row = arguments.closed[entry];
        visit(entry, state, row);
        state = row >= 0 ? tail : op.combine(state, tail);
    }
    if (threadIdx.x == THREADS - 1) carried = state;
    __syncthreads();
    return carried;
}

// Combines the tails of each group but the last into one tail, which is stored after those of the
// tiles.
KERNEL total_groups(const Arguments arguments) {
    const i64 width = arguments.columns(), group = blockIdx.x / u32(width), column = blockIdx.x - group * width;
    bool closes = false;
    const State tail = scan_tails(arguments, column, group * GROUP, arguments.tiles, arguments.op.identity(),
                                  [&](i64, State, i64 row) { closes |= row >= 0; });
    closes = __syncthreads_or(closes);
    if (threadIdx.x) return;
    arguments.tails[(arguments.tiles + group) * width + column] = tail;
    if (!column) arguments.closed[arguments.tiles + group] = closes ? 0 : -1;
}

// Writes the results of the rows that cross tiles. If `results` is null, as in a scan, it instead
// replaces each tile's tail with the state that earlier tiles carry into that tile.
KERNEL carry(const Arguments arguments) {
    const i64 width = arguments.columns(), group = blockIdx.x / u32(width), column = blockIdx.x - group * width;
    State running = arguments.op.identity();
    for (i64 first = arguments.tiles; first < arguments.tiles + group; first += GROUP)
        running = scan_tails(arguments, column, first, arguments.tiles + group, running, [](i64, State, i64) {});
    scan_tails(arguments, column, group * GROUP, arguments.tiles, running, [&](i64 tile, State before, i64 row) {
        const i64 slot = tile * width + column;
        if (!arguments.results) arguments.tails[slot] = before;
        else if (row >= 0 && tile) arguments.write_result(row, column, arguments.op.combine(before, arguments.heads[slot]));
    });
}
