"""Whole jobs on tables, beside Polars, Awkward and a Numba loop, with their answers compared.

A job yields its idioms, beginning with our chain of operations and our `map_rows`.
Each starts from columns in its library's own format.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import polars as pl

import ragged
from ragged import RaggedArray
from ragged.primitives.numba_policy import loading_kernels

from . import table_loops as loops
from .contest import MAP_ROWS
from .peers import numba_
from .timing import best_of_each_peer, in_turns, measure_each

Idioms = Iterator[tuple[str, Callable[[], Any]]]


def _in_numba(loop: Callable[..., Any], job: Callable[[Any], Any]) -> Idioms:
    """`job` takes the compiled loop, and does the rest."""
    for name, compiled in numba_.compiled(loop).items():
        yield name, partial(job, compiled)


def _lists(a: RaggedArray) -> pl.Series:
    return pl.Series(a.to_arrow())


def sessions(rng: np.random.Generator, scale: float) -> Idioms:
    """What was spent in each session, and how long it lasted."""
    count, gap = int(1e6 * scale), np.timedelta64(30 * 60 * 10**6, "us")
    user = rng.integers(0, 2**40, count // 20)[rng.integers(0, count // 20, count)]
    time = np.datetime64("2024-03-01", "us") + rng.integers(0, 8 * 3600 * 10**6, count)
    spent = rng.random(count)
    frame = pl.DataFrame({"user": user, "time": time, "spent": spent})

    def ours() -> Any:
        _, plan = ragged.group_by(user, order_by=time)
        times = ragged.take(time, plan)
        times = times.split(times - times.shift_right() > gap)
        totals = times.with_data(ragged.take(spent, plan).data).sum(axis=2)
        return totals.data, (times.last_valid() - times.first_valid()).data

    def polars() -> Any:
        t, u = pl.col("time"), pl.col("user")
        starts = ((u != u.shift()) | (t.diff() > pl.duration(minutes=30))).fill_null(True)
        groups = (
            frame.lazy()
            .sort("user", "time")
            .group_by(starts.cum_sum().set_sorted(), maintain_order=True)
        )
        result = groups.agg(pl.col("spent").sum(), t.last() - t.first()).collect()
        return result["spent"], result["time"]

    def awkward() -> Any:
        order = np.lexsort((time, user))
        users, times = user[order], time[order]
        starts = np.append(True, (users[1:] != users[:-1]) | (np.diff(times) > gap))
        sizes = ak.run_lengths(starts.cumsum())
        grouped = ak.unflatten(times, sizes)
        return ak.sum(ak.unflatten(spent[order], sizes), axis=1), grouped[:, -1] - grouped[:, 0]

    ticks, gap_ticks = time.view(np.int64), int(gap.astype(np.int64))

    def by_rows() -> Any:
        _, plan = ragged.group_by(user, order_by=time)
        columns = ragged.take(ticks, plan), ragged.take(spent, plan)
        return [x.data for x in ragged.map_rows(loops.sessions_of, *columns, gap_ticks)]

    def numba(loop: Any) -> Any:
        order = user.argsort()
        users = user[order]
        offsets = np.flatnonzero(np.r_[True, users[1:] != users[:-1], True])
        totals, lasted = np.zeros(count), np.empty(count, np.int64)
        counts = np.empty(len(offsets) - 1, np.int64)
        loop(totals, lasted, counts, order, offsets, ticks, spent, gap_ticks)
        used = (offsets[:-1] - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        return totals[used], lasted[used]

    yield from (("ragged", ours), (MAP_ROWS, by_rows), ("Polars", polars), ("Awkward", awkward))
    yield from _in_numba(loops.sessions_loop, numba)


def series(rng: np.random.Generator, scale: float) -> Idioms:
    """Fill the gaps forwards, then a rolling mean and each series' median."""
    lengths = rng.integers(200, 1800, max(2, int(2000 * scale)))
    a = RaggedArray.from_lengths(rng.standard_normal(lengths.sum()), lengths)
    a = np.where(a.with_data(rng.random(lengths.sum()) < 0.1) & (a.positions() > 0), np.nan, a)
    frame = pl.DataFrame({"id": a.row_ids().data, "x": a.data}).fill_nan(None).set_sorted("id")
    lists, x, item = (
        frame.group_by("id", maintain_order=True).agg("x")["x"],
        pl.col("x"),
        pl.element(),
    )

    def ours() -> Any:
        filled = a.fill_forward()
        return filled.rolling(60, "mean").data, filled.median(axis=1)

    def by_window() -> Any:
        filled = frame.with_columns(x.forward_fill().over("id"))
        means = filled.select(x.rolling_mean(60, min_samples=1).over("id"))
        return means["x"], filled.group_by("id", maintain_order=True).agg(x.median())["x"]

    def by_lists() -> Any:
        filled = lists.list.eval(item.forward_fill())
        means = filled.list.eval(item.rolling_mean(60, min_samples=1))
        return means.explode(), filled.list.median()

    def by_rows() -> Any:
        means, medians = ragged.map_rows(loops.series_of, a)
        return means.data, medians

    def numba(loop: Any) -> Any:
        results = np.empty(len(a.data)), np.empty(len(a))
        loop(*results, a.data, a.offsets)
        return results

    yield from (("ragged", ours), (MAP_ROWS, by_rows), ("Polars", by_window), ("Polars", by_lists))
    yield from _in_numba(loops.series_loop, numba)


def _particles(rng: np.random.Generator, events: int, mean: float) -> dict[str, RaggedArray]:
    lengths = rng.poisson(mean, events)
    x = RaggedArray.from_lengths(rng.standard_normal(lengths.sum(), np.float32), lengths)
    return {"x": x, "y": x.with_data(rng.standard_normal(lengths.sum(), np.float32))}


def _flat(fields: dict[str, RaggedArray]) -> tuple[np.ndarray, ...]:
    return fields["x"].data, fields["y"].data, fields["x"].offsets


def _records(fields: dict[str, RaggedArray]) -> ak.Array:
    return ak.zip({name: field.to_awkward() for name, field in fields.items()})


def _frame(fields: dict[str, RaggedArray]) -> pl.LazyFrame:
    flat = {name: field.data for name, field in fields.items()}
    return pl.DataFrame({"event": fields["x"].row_ids().data, **flat}).with_row_index().lazy()


def _nearest(pairs: pl.LazyFrame, by: str, count: int) -> np.ndarray:
    apart = (pl.col("x") - pl.col("x_right")) ** 2 + (pl.col("y") - pl.col("y_right")) ** 2
    found = pairs.group_by(by).agg(apart.min()).collect()
    result = np.full(count, np.inf, np.float32)
    result[found[by].to_numpy()] = found["x"].to_numpy()
    return result


def closest_pairs(rng: np.random.Generator, scale: float) -> Idioms:
    """The least squared distance between two particles of each event."""
    fields = _particles(rng, int(5e5 * scale), 4)
    records, frame = _records(fields), _frame(fields)

    def ours() -> Any:
        dx, dy = (np.subtract(*field.combinations()) for field in fields.values())
        return [(dx * dx + dy * dy).min(axis=1, fill=np.inf)]

    def awkward() -> Any:
        a, b = ak.unzip(ak.combinations(records, 2))
        return [ak.min((a.x - b.x) ** 2 + (a.y - b.y) ** 2, axis=1, mask_identity=False)]

    def polars() -> Any:
        pairs = frame.join(frame, on="event").filter(pl.col("index") < pl.col("index_right"))
        return [_nearest(pairs, "event", len(records))]

    def by_rows() -> Any:
        return [ragged.map_rows(loops.closest_pair_of, *fields.values())]

    def numba(loop: Any) -> Any:
        out = np.empty(len(fields["x"]), np.float32)
        loop(out, *_flat(fields))
        return [out]

    yield from (("ragged", ours), (MAP_ROWS, by_rows), ("Awkward", awkward), ("Polars", polars))
    yield from _in_numba(loops.closest_pairs_loop, numba)


def nested_products(rng: np.random.Generator, scale: float) -> Idioms:
    """For each jet, the least squared distance to a lepton of its event."""
    jets, leptons = (_particles(rng, int(5e5 * scale), mean) for mean in (4, 2))
    records, frames = [*map(_records, (jets, leptons))], [*map(_frame, (jets, leptons))]

    def ours() -> Any:
        dx, dy = (np.subtract(*ragged.cartesian(jets[k], leptons[k], nested=True)) for k in "xy")
        return [(dx * dx + dy * dy).min(axis=2, fill=np.inf).data]

    def awkward() -> Any:
        a, b = ak.unzip(ak.cartesian(records, nested=True))
        return [
            ak.flatten(ak.min((a.x - b.x) ** 2 + (a.y - b.y) ** 2, axis=2, mask_identity=False))
        ]

    def polars() -> Any:
        return [_nearest(frames[0].join(frames[1], on="event"), "index", len(jets["x"].data))]

    def by_rows() -> Any:
        return [ragged.map_rows(loops.nearest_leptons_of, *jets.values(), *leptons.values()).data]

    def numba(loop: Any) -> Any:
        out = np.empty_like(jets["x"].data)
        loop(out, *_flat(jets), *_flat(leptons))
        return [out]

    yield from (("ragged", ours), (MAP_ROWS, by_rows), ("Awkward", awkward), ("Polars", polars))
    yield from _in_numba(loops.nearest_leptons_loop, numba)


def ranking(rng: np.random.Generator, scale: float) -> Idioms:
    """NDCG and recall of each query's ten best documents."""
    lengths = rng.integers(10, 190, max(2, int(20_000 * scale)))
    score = RaggedArray.from_lengths(rng.standard_normal(lengths.sum()), lengths)
    gain = score.with_data(rng.integers(0, 4, lengths.sum()).astype(np.float32))
    gain = np.where(gain.positions() == 0, 1, gain)
    scores, gains = score.to_awkward(), gain.to_awkward()
    frame = pl.DataFrame({"query": score.row_ids().data, "score": score.data, "gain": gain.data})
    lists = pl.DataFrame({"score": _lists(score), "gain": _lists(gain)})
    discounts = 1 / np.log2(np.arange(10) + 2)

    def ours() -> Any:
        top, ideal = gain[score.topk(10)[1]], gain.topk(10)[0]
        weights = ragged.take(discounts, top.positions())
        ndcg = top.sum(axis=1, weights=weights) / ideal.sum(axis=1, weights=weights)
        return ndcg, (top > 0).sum(axis=1) / (gain > 0).sum(axis=1)

    def awkward() -> Any:
        top = gains[ak.argsort(scores, ascending=False)[:, :10]]
        ideal, weights = (
            ak.sort(gains, ascending=False)[:, :10],
            1 / np.log2(ak.local_index(top) + 2),
        )
        ndcg = ak.sum(top * weights, axis=1) / ak.sum(ideal * weights, axis=1)
        return ndcg, ak.sum(top > 0, axis=1) / ak.sum(gains > 0, axis=1)

    def metrics(best: pl.DataFrame) -> Any:
        top, ideal = (best[name].list.to_array(10).to_numpy() for name in ("top", "ideal"))
        return (top @ discounts) / (ideal @ discounts), (top > 0).sum(1) / best["hits"].to_numpy()

    def by_groups() -> Any:
        g = pl.col("gain")
        return metrics(
            frame.set_sorted("query").group_by("query", maintain_order=True).agg(
                top=g.sort_by("score", descending=True).head(10),
                ideal=g.sort(descending=True).head(10), hits=(g > 0).sum(),
            )
        )  # fmt: skip

    def by_lists() -> Any:
        g, order = pl.col("gain").list, pl.element().arg_sort(descending=True).head(10)
        return metrics(
            lists.select(
                top=g.gather(pl.col("score").list.eval(order)),
                ideal=g.sort(descending=True).list.head(10),
                hits=g.eval(pl.element() > 0).list.sum(),
            )
        )  # fmt: skip

    def numba(loop: Any) -> Any:
        results = np.empty(len(score)), np.empty(len(score))
        loop(*results, score.data, gain.data, score.offsets)
        return results

    yield from (
        ("ragged", ours),
        (MAP_ROWS, lambda: ragged.map_rows(loops.ranking_of, score, gain)),
    )
    yield from (("Awkward", awkward), ("Polars", by_groups), ("Polars", by_lists))
    yield from _in_numba(loops.ranking_loop, numba)


JOBS = {
    "Sessions from 1,000,000 unsorted events": sessions,
    "Fill, rolling mean and median of 2,000 series": series,
    "Closest pairs in 500,000 events": closest_pairs,
    "Nested products in 500,000 events": nested_products,
    "NDCG and recall of 20,000 queries": ranking,
}


def measure(name: str, scale: float) -> dict[str, Any]:
    (_, ours), *idioms = JOBS[name](np.random.default_rng(0), scale)
    with loading_kernels():  # as a long run would have by now
        wanted = ours()
    for peer, call in idioms:
        for got, right in zip(call(), wanted, strict=True):
            np.testing.assert_allclose(
                np.asarray(got).astype(float),
                right.astype(float),
                1e-5,
                1e-6,
                err_msg=f"{peer}: {name}",
            )
    time, *times = in_turns(ours, *(call for _, call in idioms), budget=6 * min(1, scale))
    peers = best_of_each_peer(idioms, times)
    entry = {"workload": "tables", "operation": name, "ours": time}
    return entry | {MAP_ROWS: peers.pop(MAP_ROWS), "peers": peers}


def run(scale: float) -> dict[str, Any]:
    return measure_each(JOBS, measure, scale)
