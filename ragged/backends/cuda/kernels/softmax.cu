// Softmax of each row, once reduce.cu has found the rows' peaks and totals.

#include "reduce.cu"

KERNEL apply(const Arguments arguments) {
    __shared__ Shared<Value> shared;
    Segments<Value> segments(arguments, shared, false);

    segments.for_each_row([&](int row, int slot) {
        const i64 at = (segments.tile.first_row + row) * arguments.columns() + segments.column;
        if (slot >= 0) shared.states[slot][lane() % COLUMNS] = ((const State*)arguments.results)[at];
    });
    __syncthreads();
    if (segments.busy()) {
        const State* own = &shared.states[shared.ends.before(segments.first_item())][lane() % COLUMNS];
        const bool logarithm = arguments.op.number;
        UNROLL for (int i = 0; i < RUN; ++i) {
            const State row = *own;
            const Value shifted = segments.run[i] - row.peak;
            segments.run[i] = logarithm ? shifted - row.total : exp(shifted) * row.total;
            if (segments.ends >> i & 1) own += COLUMNS;
        }
    }
    __syncthreads();
    segments.write_items([&](int i) { return segments.run[i]; });
}
