// Running results in each row, once reduce.cu has found what each tile carries in.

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
    // The first row may end in this tile with all its items in earlier ones.
    const bool carries = arguments.tails && segments.has_column() && shared.stops[1];
    state = scan_runs<COLUMNS>(op, state, segments.ends, carries ? arguments.tails[segments.scratch_slot()] : op.identity());
    segments.write_items([&](int i) {
        const State through = segments.joined(state, i);
        state = segments.ends >> i & 1 ? op.identity() : through;
        return op.running(through);
    });
}
