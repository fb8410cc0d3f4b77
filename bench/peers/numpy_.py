"""NumPy by hand: ``reduceat``, ``repeat``, index arithmetic, and a loop over the rows."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..cases import TABLE, Answer, Case, Idioms, offsets_of, ramps
from . import by_index


class _Rows:
    """What a careful user would keep beside the data, and the helpers that they would write."""

    def __init__(self, case: Case) -> None:
        self.case, self.full = case, case.lengths > 0
        self.firsts, self.sizes = case.offsets[:-1][self.full], case.lengths[self.full]
        self.column = (-1,) + (1,) * (case.data.ndim - 1)
        self.spans = list(pairwise(case.offsets.tolist())) if case.loops else []
        self.full_spans = [(i, j) for i, j in self.spans if j > i]

    def dense(self, values: np.ndarray, fill: Any = 0) -> np.ndarray:
        """Results for every row, from those of the rows that have items."""
        if len(values) == len(self.full):
            return values
        out = np.full((len(self.full), *values.shape[1:]), fill, values.dtype)
        out[self.full] = values
        return out

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(self.sizes, 0)

    def each(self, f: Callable[..., Any], fill: Any = 0, x: Any = None) -> list[Any]:
        """A loop that reduces each row."""
        x = self.case.data if x is None else x
        return self.loop(
            lambda: self.dense(np.array([f(x[i:j]) for i, j in self.full_spans]), fill)
        )

    def into(self, f: Callable[..., Any], dtype: Any = None, x: Any = None) -> list[Any]:
        """A loop in which ``f(row, out)`` writes a row of the same length."""
        x = self.case.data if x is None else x

        def call() -> Answer:
            out = np.empty(x.shape, dtype or x.dtype)
            for i, j in self.full_spans:
                f(x[i:j], out[i:j])
            return out, self.case.offsets

        return self.loop(call)

    def joined(self, f: Callable[..., Any]) -> list[Any]:
        """A loop that gives rows of new lengths."""

        def call() -> Answer:
            data = self.case.data
            rows = [f(data[i:j]) for i, j in self.full_spans]
            return np.concatenate(rows), offsets_of(self.dense(np.array([*map(len, rows)])))

        return self.loop(call)

    def loop(self, call: Callable[[], Any]) -> list[Any]:
        return [call] if self.case.loops else []

    def order(self) -> np.ndarray:
        """A stable sort within rows, as one sort of keys that hold the row and the value."""
        data = self.case.data
        bits = data.view(np.int32)
        if data.dtype.kind == "f":
            bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        return (self.spread(np.arange(len(self.sizes)) << 32) + bits).argsort(kind="stable")

    def sorted(self) -> np.ndarray:
        data = self.case.data

        def flip(bits: np.ndarray) -> np.ndarray:  # orders floats as integers, and back
            return bits ^ ((bits >> 31) & 0x7FFFFFFF) if data.dtype.kind == "f" else bits

        keys = self.spread(np.arange(len(self.sizes)) << 32) + flip(data.view(np.int32))
        keys.sort()
        return flip(keys.astype(np.int32)).view(data.dtype)


def idioms(case: Case) -> Idioms:
    calls = by_index.idioms(
        case, np, np.asarray, lambda x, n, _: x.repeat(n, 0), lambda x: x.argsort(kind="stable")
    )
    r, data, offsets, x = _Rows(case), case.data, case.offsets, case.floats
    other, other_offsets = case.other
    other_spans = list(pairwise(other_offsets.tolist())) if case.loops else []
    padded = case.padded if case.has("to_padded") else None
    wide = data.dtype if data.dtype.kind == "f" else np.int64

    def softmax() -> Answer:
        powers = x - r.spread(np.maximum.reduceat(x, r.firsts))
        np.exp(powers, out=powers)
        powers /= r.spread(np.add.reduceat(powers, r.firsts))
        return powers, offsets

    def softmax_of(row: np.ndarray, out: np.ndarray) -> None:
        np.exp(np.subtract(row, row.max(0), out=out), out=out)
        out /= out.sum(0)

    def shift_left() -> Answer:
        out = np.empty_like(data)
        out[:-1] = data[1:]
        out[offsets[1:] - 1] = 0
        return out, offsets

    def concat() -> Answer:
        pairs = zip(r.spans, other_spans, strict=True)
        rows = [row for (i, j), (k, m) in pairs for row in (data[i:j], other[k:m])]
        return np.concatenate(rows), offsets + other_offsets

    def to_padded() -> np.ndarray:
        out = np.zeros(padded.shape, padded.dtype)
        for row, (i, j) in enumerate(r.spans):
            out[row, : j - i] = data[i:j]
        return out

    def from_padded() -> Answer:
        rows = [padded[row, :n] for row, n in enumerate(case.lengths.tolist())]
        return np.concatenate(rows), offsets_of(case.lengths)

    def take() -> Answer:
        rows = [data[slice(*r.spans[row])] for row in case.shuffle.tolist()]
        return np.concatenate(rows), offsets_of(case.lengths[case.shuffle])

    def sort() -> Answer:
        out = data.copy()
        for i, j in r.full_spans:
            out[i:j].sort()
        return out, offsets

    def cumsum() -> Answer:  # exact for integers: each row's first item cancels the row before
        out = data.astype(np.int64)
        out[r.firsts[1:]] -= np.add.reduceat(out, r.firsts)[:-1]
        return np.cumsum(out, 0, out=out), offsets

    calls["reverse"] += r.loop(
        lambda: (np.concatenate([data[i:j][::-1] for i, j in r.full_spans]), offsets)
    )
    calls["concat"] += r.loop(concat)
    calls["shift_left"] = [shift_left]
    calls["last_valid"].append(lambda: r.dense(data.take(r.firsts + r.sizes - 1, 0)))
    calls["to_padded"] += r.loop(to_padded)
    calls["from_padded"] += r.loop(from_padded)
    calls["take"] += r.loop(take)
    calls["sum"] = [lambda: r.dense(np.add.reduceat(data, r.firsts, dtype=wide))]
    calls["sum"] += r.each(np.add.reduce)
    calls["cumsum"] += r.into(lambda row, out: np.add.accumulate(row, 0, wide, out), wide)
    calls["cumsum"] += [cumsum] * (data.dtype.kind == "i")
    calls["softmax"] = [softmax, *r.into(softmax_of, x=x)]
    calls["sort"] = [lambda: (r.sorted(), offsets), *r.loop(sort)]
    return calls


def _selections(case: Case, r: _Rows) -> Idioms:
    data, offsets, lengths, given = case.data, case.offsets, case.lengths, case.given
    starts, total, n, sevens = offsets[:-1], len(data), given.cut, case.with_sevens

    def spans(firsts: np.ndarray, sizes: np.ndarray, step: int = 1) -> Answer:
        new = offsets_of(sizes)
        index = (firsts - step * new[:-1]).repeat(sizes) + np.arange(0, step * new[-1], step)
        return data.take(index, 0), new

    def keep(mask: np.ndarray) -> Answer:
        return data.compress(mask, 0), offsets_of(r.dense(np.add.reduceat(mask, r.firsts, 0, int)))

    def shift_right() -> Answer:
        out = np.empty_like(data)
        out[1:] = data[:-1]
        out[r.firsts] = 0
        return out, offsets

    def find() -> np.ndarray:
        hits = np.append(np.flatnonzero(sevens == 7), total)
        return np.minimum(hits[hits.searchsorted(starts)] - starts, lengths)

    def diff() -> Answer:
        inside = np.ones(total, bool)
        inside[r.firsts] = False
        return np.diff(data, axis=0).compress(inside[1:], 0), offsets_of(lengths - r.full)

    def fill(flipped: bool) -> Answer:
        x, edges = given.holed, r.firsts
        if flipped:
            x, edges = x[::-1], total - r.firsts - r.sizes
        index = np.arange(total).reshape(r.column) * (x >= 0 if x.dtype.kind == "i" else x == x)
        index[edges] = edges.reshape(r.column)
        np.maximum.accumulate(index, out=index)
        out = x.take(index) if x.ndim == 1 else np.take_along_axis(x, index, 0)
        return out[::-1] if flipped else out, offsets

    def combinations() -> Any:
        items, bounds = given.heads
        later = bounds[1:].repeat(sizes := np.diff(bounds)) - np.arange(len(items)) - 1
        seconds = (np.arange(1, len(items) + 1) - offsets_of(later)[:-1]).repeat(later)
        seconds += np.arange(len(seconds))
        return items[seconds], offsets_of(sizes * (sizes - 1) // 2), items.repeat(later)

    def cartesian() -> Any:
        items, bounds = given.heads
        times = (sizes := np.diff(bounds)).repeat(sizes)
        seconds = (bounds[:-1].repeat(sizes) - offsets_of(times)[:-1]).repeat(times)
        seconds += np.arange(len(seconds))
        return items[seconds], offsets_of(sizes * sizes), items.repeat(times)

    def group_by() -> Answer:
        order = given.keys.argsort(kind="stable")
        keys = given.keys[order]
        return order, np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])

    def gather() -> Answer:
        return data.take(given.index + starts.repeat(lengths), 0), offsets

    def with_capacity() -> Answer:
        filler = np.zeros((64, *data.shape[1:]), data.dtype)
        return np.concatenate([data, filler]), np.concatenate([offsets, [total] * 8, [total + 64]])

    earlier = given.positions - 1

    def pick_each() -> Answer:
        out = data.take(earlier + starts.repeat(lengths), 0, mode="clip")
        out[(earlier < 0) | (earlier >= lengths.repeat(lengths))] = 0
        return out, offsets

    return {
        "shift_right": [shift_right],
        "first_valid": [lambda: r.dense(data.take(r.firsts, 0))],
        "slice(1, None, 2)": [
            lambda: spans(starts + 1, lengths // 2, 2),
            *r.joined(lambda row: row[1::2]),
        ],
        "head(n)": [lambda: spans(starts, lengths.clip(max=n)), *r.joined(lambda row: row[:n])],
        "tail(n)": [
            lambda: spans(np.maximum(starts, offsets[1:] - n), lengths.clip(max=n)),
            *r.joined(lambda row: row[-n:]),
        ],
        "a[a > middle]": [lambda: keep(given.high)],
        "a[index]": [gather],
        "take_along_axis(index)": [gather],
        "find": [find],
        "repeat(2)": [
            lambda: spans(starts.repeat(2), lengths.repeat(2)),
            *r.loop(
                lambda: (
                    np.concatenate([data[i:j] for i, j in r.full_spans for _ in (0, 1)]),
                    offsets_of(lengths.repeat(2)),
                )
            ),
        ],
        "expand": [lambda: (lengths.repeat(lengths), offsets)],
        "pick(lengths // 2)": [lambda: r.dense(data.take((starts + given.middles)[r.full], 0))],
        "pick(positions - 1, wrap=False)": [pick_each],
        "with_capacity": [with_capacity],
        "windows(2)": [lambda: (np.stack([shift_right()[0], data], 1), offsets)],
        "positions": [lambda: (ramps(offsets), offsets)],
        "row_ids": [lambda: (np.arange(case.rows).repeat(lengths), offsets)],
        "to_mask(64)": [lambda: np.arange(64) < lengths[:, None]],
        "from_row_ids": [
            lambda: (data, offsets_of(np.bincount(given.row_ids, minlength=case.rows))),
            lambda: (data, given.row_ids.searchsorted(np.arange(case.rows + 1))),
        ],
        "concatenate": [
            lambda: (np.concatenate([data, data]), np.concatenate([starts, offsets + total]))
        ],
        "combinations of head(4)": [combinations],
        "cartesian of head(4)": [cartesian],
        "group_by": [group_by],
        "a + a": [lambda: (data + data, offsets)],
        "where": [lambda: (np.where(given.high, data, 0), offsets)],
        "isin": [lambda: ((sevens == 2) | (sevens == 7), offsets)],
        "astype": [lambda: (data.astype(float), offsets)],
        "diff": [diff, *r.joined(lambda row: row[1:] - row[:-1])],
        "fill_forward": [lambda: fill(False)],
        "fill_backward": [lambda: fill(True)],
    }


def _reductions(case: Case, r: _Rows) -> Idioms:
    data, offsets, given, x = case.data, case.offsets, case.given, case.floats
    wide, real = (data.dtype,) * 2 if data.dtype.kind == "f" else (np.int64, np.float64)
    counts = r.sizes.astype(real).reshape(r.column)

    def reduce(ufunc: np.ufunc, fill: Any, dtype: Any = None, items: Any = data) -> list[Any]:
        return [
            lambda: r.dense(ufunc.reduceat(items, r.firsts, dtype=dtype), fill),
            *r.each(lambda row: ufunc.reduce(row, 0, dtype), fill, items),
        ]

    def mean() -> np.ndarray:
        return np.add.reduceat(data, r.firsts, dtype=real) / counts

    def var() -> np.ndarray:
        apart = data - r.spread(mean())
        apart *= apart
        return r.dense(np.add.reduceat(apart, r.firsts) / counts, np.nan)

    def arg(ufunc: np.ufunc) -> np.ndarray:
        hits = np.flatnonzero(data == r.spread(ufunc.reduceat(data, r.firsts)))
        return r.dense(hits[hits.searchsorted(r.firsts)] - r.firsts)

    def log_totals() -> np.ndarray:
        most = np.maximum.reduceat(x, r.firsts)
        powers = x - r.spread(most)
        return most + np.log(np.add.reduceat(np.exp(powers, out=powers), r.firsts))

    def log_total(row: np.ndarray) -> np.ndarray:
        return (most := row.max(0)) + np.log(np.exp(row - most).sum(0))

    def running() -> np.ndarray:  # in 64 bits, or one row's rounding would swamp the next
        sums = np.zeros((len(data) + 1, *data.shape[1:]), data.dtype.kind + "8")
        np.cumsum(data, 0, out=sums[1:])
        return sums

    def backwards() -> Answer:
        sums = running()
        return r.spread(sums[r.firsts + r.sizes]) - sums[:-1], offsets

    def rolling() -> Answer:
        sums, ends = running(), np.arange(1, len(data) + 1)
        return sums[1:] - sums.take(np.maximum(ends - 8, r.spread(r.firsts)), 0), offsets

    def rolling_of(row: np.ndarray, out: np.ndarray) -> None:
        np.add.accumulate(row, 0, wide, out)
        out[8:] -= out[:-8]

    def by_steps(step: Callable[..., Any], dtype: Any, items: Any = data) -> list[Any]:
        """A scan of every row at once, an item at a time."""

        def call() -> Answer:
            out = items.astype(dtype)
            at, ends = r.firsts, r.firsts + r.sizes
            for _ in range(case.longest - 1):
                going = at + 1 < ends
                at, ends = at[going] + 1, ends[going]
                out[at] = step(out[at - 1], out[at], at)
            return out, offsets

        return [call] * (case.name != "skewed")  # millions of steps

    def scan(ufunc: np.ufunc, dtype: Any, items: Any = data) -> list[Any]:
        loop = r.into(lambda row, out: ufunc.accumulate(row, 0, dtype, out), dtype, items)
        return loop + by_steps(lambda before, item, _: ufunc(before, item), dtype, items)

    def across() -> np.ndarray:
        out = np.zeros((case.longest, *data.shape[1:]), wide)
        for i, j in r.full_spans:
            out[: j - i] += data[i:j]
        return out

    def bincount() -> np.ndarray:
        bins = np.arange(0, 8 * case.rows, 8).repeat(case.lengths) + given.codes
        return np.bincount(bins, minlength=8 * case.rows)

    def weighted() -> np.ndarray:
        return r.dense(np.add.reduceat(data * given.high, r.firsts, dtype=wide))

    scalars = data.ndim == 1
    return {
        "prod": reduce(np.multiply, 1, wide, case.factors),
        "min": reduce(np.minimum, 0),
        "max": reduce(np.maximum, 0),
        "any": reduce(np.logical_or, False, bool, case.is_seven),
        "all": reduce(np.logical_and, True, bool, case.not_seven),
        "mean": [lambda: r.dense(mean(), np.nan), *r.each(lambda row: row.mean(0), np.nan)],
        "var": [var, *r.each(lambda row: row.var(0), np.nan)],
        "std": [lambda: np.sqrt(var()), *r.each(lambda row: row.std(0), np.nan)],
        "argmin": [lambda: arg(np.minimum)] * scalars + r.each(lambda row: row.argmin(0)),
        "argmax": [lambda: arg(np.maximum)] * scalars + r.each(lambda row: row.argmax(0)),
        "sum(where=a > middle)": [weighted],
        "sum(weights=a > middle)": [weighted],
        "sum(axis=0)": [lambda: np.bincount(ramps(offsets), data)] * scalars + r.loop(across),
        "embedding_bag(a % 1024), 16 wide": [
            lambda: r.dense(np.add.reduceat(TABLE.take(given.words, 0), r.firsts)),
            *r.each(lambda row: TABLE.take(row, 0).sum(0), x=given.words),
        ],
        "logsumexp": [lambda: r.dense(log_totals(), -np.inf), *r.each(log_total, -np.inf, x)],
        "log_softmax": [
            lambda: (x - r.spread(log_totals()), offsets),
            *r.into(lambda row, out: np.subtract(row, log_total(row), out=out), x=x),
        ],
        "cumprod": scan(np.multiply, wide, case.factors),
        "cummax": scan(np.maximum, data.dtype),
        "cummin": scan(np.minimum, data.dtype),
        "cumsum(reverse=True)": [
            backwards,
            *r.into(lambda row, out: np.add.accumulate(row[::-1], 0, wide, out[::-1]), wide),
        ],
        "cumsum(discount=0.5)": by_steps(lambda before, item, _: item + 0.5 * before, real),
        "cumsum(discount=(a > middle) / 2)": by_steps(
            lambda before, item, at: item + 0.5 * given.high[at] * before, real
        ),
        "rolling(8, sum)": [rolling, *r.into(rolling_of, wide)],
        "(a % 8).bincount(8)": [bincount],
    }


def _sorts(case: Case, r: _Rows) -> Idioms:
    data, offsets, given = case.data, case.offsets, case.given

    def runs(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each run begins, and the offsets of the rows of runs."""
        begins = np.ones(len(x), bool)
        np.not_equal(x[1:], x[:-1], out=begins[1:])
        begins[r.firsts] = True
        return begins, offsets_of(r.dense(np.add.reduceat(begins, r.firsts, dtype=int)))

    def distinct(x: np.ndarray) -> Answer:
        begins, new = runs(x)
        return x[begins], new

    def run_lengths() -> Answer:
        begins, new = runs(case.runs)
        return np.diff(np.flatnonzero(begins), append=len(data)), new

    def sorted_by_loop() -> np.ndarray:
        out = data.copy()
        for i, j in r.full_spans:
            out[i:j].sort()
        return out

    def after_sorting(f: Callable[[np.ndarray], Any]) -> list[Any]:
        return [lambda: f(r.sorted()), *r.loop(lambda: f(sorted_by_loop()))]

    def quantile(q: float) -> list[Any]:
        def of(x: np.ndarray) -> np.ndarray:
            part, below = np.modf(q * (r.sizes - 1))
            at = r.firsts + below.astype(int)
            return r.dense(x[at] * (1 - part) + x[at + (part > 0)] * part, np.nan)

        return after_sorting(of)

    def topk() -> Any:
        new = offsets_of(sizes := case.lengths.clip(max=4))
        best = r.order()[(offsets[1:] - 1).repeat(sizes) - ramps(new)]
        return data[best], new, best - offsets[:-1].repeat(sizes)

    def topk_by_loop() -> Any:
        found = []
        for i, j in r.full_spans:
            row = data[i:j]
            if j - i > 256:
                best = row.argpartition(-4)[-4:]
                found.append(best[row[best].argsort()[::-1]])
            else:
                found.append(row.argsort()[:-5:-1])
        index, sizes = np.concatenate(found), case.lengths.clip(max=4)
        return data[index + offsets[:-1].repeat(sizes)], offsets_of(sizes), index

    def places() -> Answer:
        out = np.empty(len(data), int)
        for i, j in r.full_spans:
            out[i:j] = given.sorted[i:j].searchsorted(data[i:j])
        return out, offsets

    def keyed(x: np.ndarray) -> np.ndarray:  # complex numbers sort by row, then by value
        return r.spread(np.arange(len(r.sizes))) + 1j * x

    def isin_by_loop() -> Answer:
        out = np.empty(len(data), bool)
        for i, j in r.full_spans:
            known, sought = np.sort(data[i:j]), given.sought[i:j]
            np.equal(known.take(known.searchsorted(sought), mode="clip"), sought, out=out[i:j])
        return out, offsets

    def isin() -> Answer:
        known, sought = keyed(r.sorted()), keyed(given.sought)
        return known.take(known.searchsorted(sought), mode="clip") == sought, offsets

    return {
        "argsort": [
            lambda: (r.order() - r.spread(r.firsts), offsets),
            *r.into(lambda row, out: np.copyto(out, row.argsort(kind="stable")), int),
        ],
        "topk(4)": [topk, *r.loop(topk_by_loop)],
        "unique": after_sorting(distinct),
        "unique_consecutive": [lambda: distinct(case.runs)],
        "run_lengths": [run_lengths],
        "median": quantile(0.5),
        "quantile(0.9)": quantile(0.9),
        "searchsorted": [
            lambda: (keyed(given.sorted).searchsorted(keyed(data)) - r.spread(r.firsts), offsets),
            *r.loop(places),
        ],
        "b.isin(a)": [isin, *r.loop(isin_by_loop)],
    }


def others(case: Case) -> Idioms:
    r = _Rows(case)
    return _selections(case, r) | _reductions(case, r) | _sorts(case, r)


def answer(result: Any) -> Answer:
    return result[:2] if isinstance(result, tuple) else (result, None)
