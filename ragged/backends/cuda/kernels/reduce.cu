// Reduces each row. With no `results`, works out only what each tile carries into the next.

#include "segments.cuh"

KERNEL reduce(const Arguments arguments) {
    __shared__ Shared<Value> shared;
    const Operator& op = arguments.op;
    const Segments<Value> segments(arguments, shared, !arguments.results);

    State* const first = &shared.states[shared.ends.before(segments.first_item())][lane() % COLUMNS];
    State state = op.identity(), *next = first;
    if (segments.busy()) {
        UNROLL for (int i = 0; i < RUN; ++i) {
            state = op.combine(state, segments.lifted(i));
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
            arguments.write_result(segments.tile.first_row + row, segments.column, total);
        }
    });
    if (!threadIdx.x && !segments.column && arguments.closed)
        arguments.closed[segments.index] = segments.closes_any ? segments.tile.first_row : -1;
}

// Scans the tiles' tails, one block for each column, and finishes the rows that cross tiles.
KERNEL carry(const Arguments arguments) {
    __shared__ State carried;
    const Operator& op = arguments.op;
    const i64 column = blockIdx.x, width = arguments.columns();
    const int run = min((arguments.tiles + THREADS - 1) / THREADS, i64(RUN));
    State running = op.identity();
    for (i64 round = 0; round < arguments.tiles; round += run * THREADS) {
        const i64 first = round + threadIdx.x * run, last = min(first + run, arguments.tiles);
        State state = op.identity();
        bool closes = false;
        _Pragma("unroll 4")
        for (i64 tile = first; tile < last; ++tile) {
            const State tail = arguments.tails[tile * width + column];
            const bool closed = arguments.closed[tile] >= 0;
            state = closed ? tail : op.combine(state, tail), closes |= closed;
        }
        state = scan_runs<1>(op, state, closes, running);
        _Pragma("unroll 1")
        for (i64 tile = first; tile < last; ++tile) {
            const i64 slot = tile * width + column, row = arguments.closed[tile];
            const State tail = arguments.tails[slot];
            if (!arguments.results) arguments.tails[slot] = state;
            else if (row >= 0 && tile) arguments.write_result(row, column, op.combine(state, arguments.heads[slot]));
            state = row >= 0 ? tail : op.combine(state, tail);
        }
        if (threadIdx.x == THREADS - 1) carried = state;
        __syncthreads();
        running = carried;
    }
}
