// Reduces each row. With no `results`, works out only what each tile carries into the next.

#include "totals.cuh"

KERNEL reduce(const Arguments arguments) {
    __shared__ Shared<Value> shared;
    const Segments<Value> segments(arguments, shared, !arguments.results);

    total_rows(segments, [&](int row, int, State total) {
        arguments.write_result(segments.tile.first_row + row, segments.column, total);
    });
}
