// The first pass of a reduction over each row. A block reduces the rows inside its tile (its share
// of the items), and the `carry` kernel of totals.cuh then finishes the rows that cross tiles. If
// `results` is null, as in a scan, a block totals only the row that continues into the next tile.
// Macros: those of segments.cuh.

#include "totals.cuh"

KERNEL reduce(const Arguments arguments) {
    __shared__ Shared<Value> shared;
    const Segments<Value> segments(arguments, shared, !arguments.results);

    total_rows(segments, [&](int row, int, State total) {
        arguments.write_result(segments.tile.first_row + row, segments.column, total);
    });
}
