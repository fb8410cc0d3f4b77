"""Each primitive and composite in plain Python: what every back end is tested against.

The contracts are the docstrings of the functions of the same names in this package. Here a buffer
is a list, and a fill is one item. The arithmetic primitives take scalar items; a back end applies
them separately to each element of a wider item. Results are exact, whereas a back end rounds or
wraps them to its dtype.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias

from ..basics.layouts import Cut, Fold, Grid, Move, Packed, Part, Plan, Repeated, Scan, Spans

Items: TypeAlias = list[Any]
Ints: TypeAlias = list[int]

ANY = object()
"""A placeholder for a result that is unspecified, so a back end may give any value."""


def _rows(data: Items, offsets: Ints) -> list[Items]:
    return [data[start:stop] for start, stop in pairwise(offsets)]


def _lengths(offsets: Ints) -> Ints:
    return [stop - start for start, stop in pairwise(offsets)]


def _each_row(function: Callable[[Items], Any], data: Items, offsets: Ints) -> Items:
    return join([list(function(row)) for row in _rows(data, offsets)])


def _at(row: Items, t: int, fill: Any) -> Any:
    return row[t] if 0 <= t < len(row) else fill


def _slots(padded: list[Items], grid: Grid) -> list[Items]:
    """Return the padded rows as a list with one entry for each row, even if they are time-major."""
    return [[step[r] for step in padded] for r in range(grid.rows)] if grid.time_major else padded


def _dense(slots: list[Items], grid: Grid) -> list[Items]:
    """The inverse of `_slots`."""
    return [[slot[t] for slot in slots] for t in range(grid.width)] if grid.time_major else slots


# Creating


def arange(count: int, device: str, step: int) -> Ints:
    return [i * step for i in range(count)]


def full(shape: tuple[int, ...], value: Any, device: str) -> Items:
    return [value] * shape[0]


# Copying


def reverse(data: Items, offsets: Ints) -> Items:
    return _each_row(reversed, data, offsets)


def shift(
    data: Items, offsets: Ints, by: Ints | int, fill: Any, target: Packed[Ints] | None
) -> Items:
    rows, lengths = _rows(data, offsets), _lengths(offsets if target is None else target.offsets)
    distances = [by] * len(rows) if isinstance(by, int) else by
    jobs = zip(rows, distances, lengths, strict=True)
    return [_at(row, t + n, fill) for row, n, length in jobs for t in range(length)]


def windows(data: Items, offsets: Ints, size: int, start: int, fill: Any) -> list[Items]:
    return [
        [_at(row, t + start + j, fill) for j in range(size)]
        for row in _rows(data, offsets)
        for t in range(len(row))
    ]


def pad(data: Items, offsets: Ints, grid: Grid, fill: Any, cut: Cut) -> list[Items]:
    slots = []
    for row in _rows(data, offsets):
        kept = row[max(len(row) - cut.limit, 0) :] if cut.keep_end else row[: cut.limit]
        padding = [fill] * (grid.width - len(kept))
        slots.append(padding + kept if grid.at_end else kept + padding)
    return _dense(slots, grid)


def mask(rows: Packed[Ints], grid: Grid, cut: Cut) -> list[Items]:
    return pad([True] * rows.total, rows.offsets, grid, False, cut)


def unpad(padded: list[Items], grid: Grid, rows: Packed[Ints]) -> Items:
    pairs = zip(_slots(padded, grid), _lengths(rows.offsets), strict=True)
    return join([slot[grid.width - n :] if grid.at_end else slot[:n] for slot, n in pairs])


def copy_spans(data: Items, spans: Spans[Ints], rows: Packed[Ints]) -> Items:
    pairs = zip(spans.starts, _lengths(rows.offsets), strict=True)
    return [data[start + t * spans.stride] for start, n in pairs for t in range(n)]


def spread(values: Items, rows: Packed[Ints]) -> Items:
    return join([[value] * n for value, n in zip(values, _lengths(rows.offsets), strict=True)])


def gather(data: Items, indices: Ints, distinct: bool = False) -> Items:
    return [data[i] for i in indices]


def scatter(values: Items, indices: Ints, count: int, zero: Any) -> Items:
    given = dict(zip(indices, values, strict=True))
    return [given.get(i, zero) for i in range(count)]


def interleave(parts: Sequence[Part[Items]]) -> tuple[Items, Ints]:
    def rows_of(data: Items, layout: Packed[Ints] | Grid | Repeated) -> list[Items]:
        if isinstance(layout, Packed):
            return _rows(data, layout.offsets)
        if isinstance(layout, Repeated):
            return [data] * layout.rows
        return _rows(data, arange(layout.rows + 1, "", layout.width))

    rows = [join(pieces) for pieces in zip(*[rows_of(*part) for part in parts], strict=True)]
    return join(rows), [0, *accumulate(map(len, rows))]


def join(buffers: Sequence[Items]) -> Items:
    return list(chain.from_iterable(buffers))


def realign(
    padded: list[Items], grid: Grid, offsets: Ints, moves: Sequence[Move], zero: Any
) -> list[Items]:
    def moved(slot: Items, move: Move, n: int) -> Items:
        zeros = [zero] * (grid.width - n)
        return {
            "stay": slot[:n] + zeros,
            "reverse": slot[:n][::-1] + slot[n:],
            "to_end": zeros + slot[:n],
            "to_start": slot[grid.width - n :] + zeros,
        }[move]

    jobs = [(move, n) for move in moves for n in _lengths(offsets)]
    slots = zip(_slots(padded, grid), jobs, strict=True)
    return _dense([moved(slot, *job) for slot, job in slots], grid)


def end_steps(
    padded: list[list[Items]], offsets: Ints, lasts: Sequence[bool], zero: Any
) -> list[Items]:
    rows = list(enumerate(_lengths(offsets)))
    return [
        [padded[n - 1 if last else 0][group][r] if n else zero for r, n in rows]
        for group, last in enumerate(lasts)
    ]


# Planning. A length of -1 marks a row whose input is invalid.


def _plan(starts: Items, lengths: Ints) -> Plan[Items]:
    summary = sum(lengths), min(lengths, default=0), max(lengths, default=0)
    return Plan([0, *accumulate(lengths)], starts, lambda: summary)


def plan_lengths(lengths: Ints) -> Plan[Items]:
    return _plan([ANY] * len(lengths), lengths)


def plan_spans(starts: Ints, stops: Ints, limit: int) -> Plan[Items]:
    pairs = zip(starts, stops, strict=True)
    return _plan(starts, [j - i if 0 <= i <= j <= limit else -1 for i, j in pairs])


def plan_rows(offsets: Ints, indices: Ints, holes: bool) -> Plan[Items]:
    lengths, rows = _lengths(offsets), len(offsets) - 1
    sizes = [0 if holes and i < 0 else lengths[i] if -rows <= i < rows else -1 for i in indices]
    starts = [offsets[i % rows] if n > 0 else ANY for i, n in zip(indices, sizes, strict=True)]
    return _plan(starts, sizes)


def plan_slices(offsets: Ints, start: Ints | int, stop: Ints | int, step: int) -> Plan[Items]:
    bounds = [[at] * (len(offsets) - 1) if isinstance(at, int) else at for at in (start, stop)]
    rows = zip(pairwise(offsets), *bounds, strict=True)
    picked = [range(*ends)[i:j:step] for ends, i, j in rows]
    return _plan([row[0] if row else ANY for row in picked], [len(row) for row in picked])


def extremes(values: Ints) -> tuple[int, int]:
    return min(values), max(values)


def nonzero(flags: list[bool], count: int | None) -> Ints:
    return [i for i, flag in enumerate(flags) if flag]


def searchsorted(values: Ints, keys: Ints) -> Ints:
    return [sum(value < key for value in values) for key in keys]


# Computing


def _position(row: Items, best: Callable[[Items], Any]) -> int:
    """Return the index of the row's first NaN or, if there is none, of its first `best` item."""
    nans = [t for t, x in enumerate(row) if x != x]
    return nans[0] if nans else row.index(best(row))


def _peak(row: Items) -> Any:
    return row[_position(row, max)] if row else -math.inf


def _logsumexp(row: Items) -> float:
    peak = _peak(row)
    return peak + math.log(sum(math.exp(x - peak) for x in row)) if math.isfinite(peak) else peak


def _variance(row: Items, ddof: float) -> float:
    mean = sum(row) / len(row)
    squares, freedom = sum((x - mean) * (x - mean) for x in row), len(row) - ddof
    return squares / freedom if freedom > 0 else squares * math.inf


def reduce(op: Fold, data: Items, offsets: Ints, dtype: Any, fill: Any, ddof: float) -> Items:
    def fold(row: Items) -> Any:
        if not row and fill is not None:
            return fill
        if op in ("any", "all"):
            return any(row) if op == "any" else all(row)
        if op in ("sum", "prod", "logsumexp"):
            return sum(row) if op == "sum" else math.prod(row) if op == "prod" else _logsumexp(row)
        if not row:
            return math.nan if op in ("mean", "var", "std") else ANY
        if op in ("mean", "var", "std"):
            moment = sum(row) / len(row) if op == "mean" else _variance(row, ddof)
            return math.sqrt(moment) if op == "std" else moment
        position = _position(row, min if op.endswith("min") else max)
        return position if op.startswith("arg") else row[position]

    return [fold(row) for row in _rows(data, offsets)]


def scan(
    op: Scan, data: Items, offsets: Ints, dtype: Any, discount: Items | float, reverse: bool
) -> Items:
    def running(row: Items) -> Items:
        results: Items = [
            {"prod": 1, "min": math.inf, "max": -math.inf, "valid": math.nan}.get(op, 0)
        ]
        for x, factor in row[::-1] if reverse else row:
            if op in ("min", "max", "valid"):
                pair = [results[-1], x]
                results.append(
                    pair[x == x if op == "valid" else _position(pair, min if op == "min" else max)]
                )
                continue
            before = factor * results[-1] if op == "discounted" else results[-1]
            results.append(before * x if op == "prod" else before + x)
        return results[:0:-1] if reverse else results[1:]

    factors = discount if isinstance(discount, list) else [discount] * len(data)
    return _each_row(running, list(zip(data, factors, strict=True)), offsets)


def softmax(data: Items, offsets: Ints, log: bool) -> Items:
    def normalised(row: Items) -> Items:
        total = _logsumexp(row) if math.isfinite(_peak(row)) else math.nan
        return [x - total if log else math.exp(x - total) for x in row]

    return _each_row(normalised, data, offsets)


def softmax_gradient(g: Items, shares: Items, offsets: Ints) -> Items:
    totals = spread(bag_sum(g, offsets, None, shares, None), Packed(offsets, len(g)))
    return [share * (x - total) for x, share, total in zip(g, shares, totals, strict=True)]


def sort(data: Items, offsets: Ints, longest: int, descending: bool, indices: bool) -> Items:
    def ordered(row: Items) -> Items:
        numbers = [t for t, x in enumerate(row) if x == x]
        order = sorted(numbers, key=row.__getitem__, reverse=descending)
        order += [t for t, x in enumerate(row) if x != x]
        return order if indices else gather(row, order)

    return _each_row(ordered, data, offsets)


def number(rows: Packed[Ints], starts: Ints | int, stride: int) -> Ints:
    return [
        (r * starts if isinstance(starts, int) else starts[r]) + t * stride
        for r, row in enumerate(_rows(list(range(rows.total)), rows.offsets))
        for t in range(len(row))
    ]


def locate(offsets: Ints, picks: Ints, rows: Ints) -> Ints:
    pairs = zip(_rows(list(range(offsets[-1])), offsets), _rows(picks, rows), strict=True)
    return [row[t] if -len(row) <= t < len(row) else -1 for row, own in pairs for t in own]


def compress(data: Items, flags: list[bool], count: int) -> Items:
    return [x for x, flag in zip(data, flags, strict=True) if flag]


def top(
    data: Items, offsets: Ints, longest: int, kept: Packed[Ints], most: int, descending: bool
) -> Ints:
    return copy_spans(sort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept)


def ranked(data: Items, offsets: Ints, longest: int, q: float) -> list[Items]:
    def three(row: Items) -> Items:
        if not row or row[-1] != row[-1]:
            return [ANY, ANY, row[-1] if row else ANY]
        below = int(q * (len(row) - 1))
        return [row[below], row[min(below + 1, len(row) - 1)], row[-1]]

    return [three(row) for row in _rows(sort(data, offsets, longest, False, False), offsets)]


def search_rows(data: Items, offsets: Ints, keys: Items, rows: Ints, right: bool) -> Ints:
    def is_before(x: Any, key: Any) -> bool:
        return not is_less(key, x) if right else is_less(x, key)

    def is_less(x: Any, y: Any) -> bool:
        return x < y or (x == x and y != y)

    pairs = zip(_rows(data, offsets), _rows(keys, rows), strict=True)
    return [sum(is_before(x, key) for x in row) for row, own in pairs for key in own]


def bincount(keys: Ints, weights: Items | None, size: int) -> Items:
    totals = [0] * size
    for i, key in enumerate(keys):
        totals[key] += 1 if weights is None else weights[i]
    return totals


def isin(data: Items, values: Items, invert: bool) -> list[bool]:
    return [any(x == value for value in values) != invert for x in data]


def rank_text(text: Items) -> Ints:
    rank_of = {string: rank for rank, string in enumerate(sorted(set(text)))}
    return [rank_of[string] for string in text]


def all_equal(x: Items, y: Items, equal_nan: bool) -> bool:
    return all(a == b or (equal_nan and a != a and b != b) for a, b in zip(x, y, strict=True))


# Bags. Only `bag_dot` sums over the elements of an item, so its items are lists.


def _looked_up(table: Items, ids: Ints | None) -> Items:
    return table if ids is None else gather(table, ids)


def _weighted(items: Items, weights: Items | None) -> Items:
    return items if weights is None else [x * w for x, w in zip(items, weights, strict=True)]


def bag_sum(
    table: Items, offsets: Ints, ids: Ints | None, weights: Items | None, dtype: Any
) -> Items:
    return [sum(row) for row in _rows(_weighted(_looked_up(table, ids), weights), offsets)]


def bag_spread(
    totals: Items, offsets: Ints | None, ids: Ints | None, weights: Items | None, count: int
) -> Items:
    items = totals if offsets is None else spread(totals, Packed(offsets, offsets[-1]))
    out = [0] * count
    for at, x in zip(range(count) if ids is None else ids, _weighted(items, weights), strict=True):
        if 0 <= at < count:
            out[at] += x
    return out


def bag_dot(totals: list[Items], table: list[Items], offsets: Ints, ids: Ints | None) -> Items:
    pairs = zip(spread(totals, Packed(offsets, offsets[-1])), _looked_up(table, ids), strict=True)
    return [sum(_weighted(x, y)) for x, y in pairs]


def bag_argmax(table: Items, offsets: Ints, ids: Ints) -> Items:
    return reduce("argmax", gather(table, ids), offsets, None, None, 0)


# Composites. `run_starts`, `pick` and `interpolate` take whole items, which may be lists.


def plan_flags(flags: list[bool], offsets: Ints) -> Plan[Items]:
    return plan_lengths([row.count(True) for row in _rows(flags, offsets)])


def ends_in_order(ids: Ints) -> tuple[int, Any]:
    """A back end may give any negative number where this gives -1."""
    return (ids[0], ids[-1]) if ids == sorted(ids) and ids[0] >= 0 else (-1, ANY)


def is_permutation(indices: Ints) -> bool:
    return sorted(indices) == list(range(len(indices)))


def run_starts(data: Items, offsets: Ints) -> list[bool]:
    def same(x: Any, y: Any) -> bool:
        return all(map(same, x, y)) if isinstance(x, list) else all_equal([x], [y], True)

    rows = _rows(data, offsets)
    return [t == 0 or not same(row[t - 1], row[t]) for row in rows for t in range(len(row))]


def find(data: Items, offsets: Ints, value: Any) -> Ints:
    rows = _rows(data, offsets)
    return [next((t for t, x in enumerate(row) if x == value), len(row)) for row in rows]


def pick(data: Items, offsets: Ints, picks: Ints, rows: Ints | None, fill: Any) -> Items | None:
    positions = [[t] for t in picks] if rows is None else _rows(picks, rows)
    jobs = [(row, t) for row, own in zip(_rows(data, offsets), positions, strict=True) for t in own]
    picked = [row[t] if -len(row) <= t < len(row) else fill for row, t in jobs]
    return None if None in picked else picked


def fill_gaps(data: Items, offsets: Ints, gaps: list[bool], reverse: bool) -> Items:
    def filled(row: Items) -> Items:
        results, latest = [], None
        for x, is_gap in row[::-1] if reverse else row:
            latest = latest if is_gap else x
            results.append(x if latest is None else latest)
        return results[::-1] if reverse else results

    return _each_row(filled, list(zip(data, gaps, strict=True)), offsets)


def rolling(data: Items, offsets: Ints, op: Fold, size: int, dtype: Any) -> Items:
    def folded(window: Items) -> Any:
        return reduce(op, window, [0, len(window)], dtype, None, 0)[0]

    rows = _rows(data, offsets)
    return [folded(row[max(t + 1 - size, 0) : t + 1]) for row in rows for t in range(len(row))]


def window_sizes(keys: Items, offsets: Ints, reach: float) -> Ints:
    """The rows must be sorted, with no NaN."""

    def is_near(key: Any, own: Any) -> bool:
        return bool(key == own or (key > own - reach if type(own) is float else key >= own - reach))

    rows = _rows(keys, offsets)
    return [sum(is_near(x, own) for x in row[: t + 1]) for row in rows for t, own in enumerate(row)]


def reduce_windows(
    data: Items, offsets: Ints, sizes: Ints, longest: int, op: Fold, dtype: Any
) -> Items:
    return [
        reduce(op, data[i + 1 - size : i + 1], [0, size], dtype, None, 0)[0]
        for i, size in enumerate(sizes)
    ]


def histograms(data: Ints, offsets: Ints, size: int, weights: Items | None) -> list[Items] | None:
    if not all(0 <= x < size for x in data):
        return None
    return [
        bincount(data[start:stop], None if weights is None else weights[start:stop], size)
        for start, stop in pairwise(offsets)
    ]


def sum_across(data: Items, offsets: Ints, longest: int, dtype: Any) -> Items:
    rows = _rows(data, offsets)
    return [sum(row[t] for row in rows if t < len(row)) for t in range(longest)]


def interpolate(three: list[Items], offsets: Ints, q: float) -> Items:
    def quantile(low: Any, high: Any, greatest: Any, length: int) -> Any:
        if not length or greatest != greatest:
            return math.nan
        share = q * (length - 1) % 1
        return low if share == 0 or low == high else low * (1 - share) + high * share

    jobs = zip(three, _lengths(offsets), strict=True)
    return [quantile(low, high, greatest, length) for (low, high, greatest), length in jobs]


def end_items(data: Items, offsets: Ints, fill: Any, last: bool) -> Items:
    return [row[-1 if last else 0] if row else fill for row in _rows(data, offsets)]


def read_ints(rows: list[Items], offsets: Ints, dtype: Any) -> Ints | None:
    items, bits = [x for row in rows for x in row], 8 * dtype.itemsize
    held = range(-(2 ** (bits - 1)), 2 ** (bits - 1)) if dtype.kind == "i" else range(2**bits)
    return items if all(isinstance(x, int) and x in held for x in items) else None
