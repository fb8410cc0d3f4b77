"""The idioms that users write with flat indices, in any library that looks like NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..cases import Case, Idioms


def idioms(
    case: Case,
    xp: Any,
    place: Callable[[Any], Any],
    spread: Callable[..., Any],
    argsort: Callable[[Any], Any],
) -> Idioms:
    """`spread(values, lengths, total)` repeats values, and `argsort` is stable. Results are
    dense, or pairs of data and offsets."""
    data, offsets, shuffle = place(case.data), place(case.offsets), place(case.shuffle)
    other, other_offsets = map(place, case.other)
    starts, stops, lengths, total = offsets[:-1], offsets[1:], place(case.lengths), len(case.data)
    padded = place(case.padded) if case.has("from_padded") else None
    column = (-1,) + (1,) * (case.data.ndim - 1)
    on = {"device": data.device} if xp.__name__ == "torch" else {}

    def ramp(count: int) -> Any:
        return xp.arange(count, **on)

    def offsets_of(sizes: Any) -> Any:
        return xp.concatenate([offsets[:1], sizes.cumsum(0)])

    def concat() -> Any:
        out = xp.empty((total + len(other), *data.shape[1:]), dtype=data.dtype, **on)
        out[spread(other_offsets[:-1], lengths, total) + ramp(total)] = data
        out[spread(stops, xp.diff(other_offsets), len(other)) + ramp(len(other))] = other
        return out, offsets + other_offsets

    def shift_left() -> Any:
        out = xp.roll(data, -1, 0)
        out[stops - 1] = 0
        return out, offsets

    def to_padded() -> Any:
        out = xp.zeros_like(padded)
        out[ramp(case.longest) < lengths[:, None]] = data
        return out

    def take() -> Any:
        sizes = lengths[shuffle]
        new = offsets_of(sizes)
        return data[spread(starts[shuffle] - new[:-1], sizes, total) + ramp(total)], new

    def running() -> Any:  # in 64 bits, or one row's rounding would swamp the next
        wide = xp.float64 if case.data.dtype.kind == "f" else xp.int64
        sums = data.cumsum(0, dtype=wide)
        return xp.concatenate([xp.zeros_like(sums[:1]), sums])

    def cumsum() -> Any:
        sums = running()
        return sums[1:] - spread(sums[starts], lengths, total), offsets

    def row_sums() -> Any:
        at_offsets = running()[offsets]
        return at_offsets[1:] - at_offsets[:-1]

    def sort() -> Any:
        order = argsort(data)
        return data[order[argsort(spread(ramp(case.rows), lengths, total)[order])]], offsets

    return {
        "reverse": [
            lambda: (data[spread(starts + stops - 1, lengths, total) - ramp(total)], offsets)
        ],
        "concat": [concat],
        "shift_left": [shift_left],
        "last_valid": [lambda: data[stops - 1] * (lengths > 0).reshape(column)],
        "to_padded": [to_padded],
        "from_padded": [
            lambda: (padded[ramp(case.longest) < lengths[:, None]], offsets_of(lengths))
        ],
        "take": [take],
        "sum": [row_sums],
        "cumsum": [cumsum],
        "sort": [sort],
    }
