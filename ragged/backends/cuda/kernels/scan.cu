// The last pass of a scan, such as cumsum, within each row. Each block scans one tile (its share of
// the items). The kernels of reduce.cu and totals.cuh have already stored in `tails` the state that
// earlier tiles carry into each tile.
// Macros: those of segments.cuh.

#include "reduce.cu"

KERNEL apply(const Arguments arguments) {
    __shared__ Shared<Result> shared;
    const Operator& op = arguments.op;
    const Segments<Result> segments(arguments, shared, false);

    State state = op.identity();
    if (segments.busy()) {
        UNROLL for (int i = 0; i < RUN; ++i)
            state = segments.ends >> i & 1 ? op.identity() : segments.joined(state, i);
    }
    // The tile's first row may have all its items in earlier tiles. Its state must then not be
    // carried into the next row.
    const bool carries = arguments.tails && segments.has_column() && shared.stops[1];
    state = scan_runs<COLUMNS>(op, state, segments.ends, carries ? arguments.tails[segments.scratch_slot()] : op.identity());
    segments.write_items([&](int i) {
        const State through = segments.joined(state, i);
        state = segments.ends >> i & 1 ? op.identity() : through;
        return op.running(through);
    });
}
