// Softmax or log_softmax of each row, or the gradient of softmax.
// Macros: those of segments.cuh.
//
// The gradient is compiled with the operator SUM and the input PRODUCTS. `data` is then the
// incoming gradient g, `factors` is softmax's output p, and the result is p * (g - sum(g * p)).
//
// Each block takes one tile (its share of the items). The `reduce` kernel finishes the rows inside
// the tile, while their items are still in the cache. The `apply` kernel finishes the rows that
// cross tiles.

#include "totals.cuh"

// Returns the output for element x, given the finished total of its row. For the gradient, the
// caller still has to multiply it by p.
template <class Row> DEVICE Value share(const Operator& op, Value x, Row row) {
    if constexpr (INPUT == PRODUCTS) return x - row;
    else return op.number ? (x - row.peak) - row.total : exp(x - row.peak) * row.total;
}

// Writes the output for a range of items. `row_of(item)` must return the finished total of an
// item's row, where `item` counts from the start of the range.
template <class RowOf> DEVICE void write_shares(const Stretch& stretch, RowOf row_of) {
    if (!stretch.busy() || !stretch.has_column()) return;
    const Arguments& arguments = stretch.arguments;
    Value values[RUN] = {};
    typed<DTYPES<Value>>(arguments.data, arguments.dtype, [&](const auto* data) {
        stretch.for_each_coalesced(data, [&](int i, auto* from) { values[i] = *from; });
    });
    UNROLL for (int i = 0; i < RUN; ++i) values[i] = share(arguments.op, values[i], row_of(stretch.coalesced_item(i)));
    if (INPUT == PRODUCTS) stretch.for_each_coalesced(arguments.factors, [&](int i, auto* from) { values[i] *= *from; });
    typed<DTYPES<Value>>(arguments.out, arguments.out_dtype, [&](auto* out) {
        stretch.for_each_coalesced(out, [&](int i, auto* to) { put(to, values[i]); });
    });
}

KERNEL reduce(const Arguments arguments) {
    __shared__ Shared<Value> shared;
    const Segments<Value> segments(arguments, shared, false);
    total_rows(segments, [&](int, int slot, State total) {
        if (slot >= 0) shared.states[slot][lane() % COLUMNS] = arguments.op.finish(total, nullptr);
    });
    __syncthreads();
    const int start = segments.index ? shared.stops[1] : 0, stop = shared.stops[segments.rows - 1];
    write_shares(segments.between(segments.begin + start, segments.begin + stop), [&](int item) {
        return shared.states[shared.ends.before(min(start + item, stop - 1))][lane() % COLUMNS];
    });
}

// Writes the output for the tile's first and last rows, whose totals the `carry` kernel has stored
// in `results`.
KERNEL apply(const Arguments arguments) {
    const Stretch whole(arguments);
    const Tile tile = whole.find();
    _Pragma("unroll 1")
    for (int head = 0; head <= (whole.index && tile.first_row < tile.open_row); ++head) {
        const i64 row = head ? tile.first_row : tile.open_row;
        const Stretch part = whole.between(max(tile.begin, arguments.start(row)), head ? arguments.start(row + 1) : tile.end);
        if (!part.busy() || !part.has_column()) continue;
        const Result total = ((const Result*)arguments.results)[row * arguments.columns() + part.column];
        write_shares(part, [&](int) { return total; });
    }
}
