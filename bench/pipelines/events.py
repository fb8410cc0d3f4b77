"""Windows of time and as-of lookups on a log of events, beside Polars.

Both sides start from the same flat columns, in order of time as a log is written, and end with flat
columns in that same order. Our time includes grouping the events by user, and ungrouping them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import ragged

from . import Job

_EVENTS, _EVENTS_PER_USER, _DAYS = 2_000_000, 100, 180


def _log(scale: float, events: int, seed: int) -> dict[str, np.ndarray]:
    """Events at distinct times, from users whose activity varies widely."""
    count, users = int(events * scale), max(int(_EVENTS * scale) // _EVENTS_PER_USER, 1)
    activity, rng = np.random.default_rng(0).lognormal(0, 1, users), np.random.default_rng(seed)
    # With no ties, Polars' windows are ours. It would also count the later events of a tie.
    gaps = rng.integers(1, 2 * _DAYS * 86_400_000_000 // count, count)
    return {
        "user": rng.choice(users, count, p=activity / activity.sum()),
        "time": np.datetime64("2024-01-01", "us") + gaps.cumsum(),
        "amount": rng.lognormal(2, 1, count),
    }


def _check_columns(ours: Any, theirs: Any) -> None:
    for column, other in zip(ours, theirs.iter_columns(), strict=True):
        np.testing.assert_allclose(column, other.to_numpy(), rtol=1e-9)


@contextmanager
def windows(days: int, scale: float) -> Iterator[Job]:
    """For each event, the number and the total amount of its user's events in the last `days`."""
    import polars as pl

    log, size, period = _log(scale, _EVENTS, 1), np.timedelta64(days, "D"), f"{days}d"
    frame = pl.DataFrame(log).set_sorted("time")

    def ours() -> Any:
        plan = ragged.group_by(log["user"])[1]
        events = ragged.take({"time": log["time"], "amount": log["amount"]}, plan)
        return [
            ragged.ungroup(events["amount"].rolling(size, op, by=events["time"]), plan)
            for op in ("count", "sum")
        ]

    amount = pl.col("amount")
    both = [
        pl.col(name).rolling_sum_by("time", period).alias(f"{name} in window")
        for name in ("one", "amount")
    ]
    aggregates = pl.len(), amount.sum()

    def over() -> Any:
        with_ones = frame.lazy().with_columns(one=pl.lit(1, pl.UInt32))
        return with_ones.select(x.over("user") for x in both).collect()

    def rolling_over() -> Any:
        return frame.select(x.rolling("time", period=period).over("user") for x in aggregates)

    def grouped() -> Any:
        rolled = frame.with_row_index().rolling("time", period=period, group_by="user")
        result = rolled.agg(*aggregates, pl.col("index").last())
        return result.sort("index").select("len", "amount")

    yield Job(ours, [("Polars", call) for call in (over, rolling_over, grouped)], _check_columns, 3)


@contextmanager
def as_of(scale: float) -> Iterator[Job]:
    """For each event of one log, the amount of its user's latest event so far in another log."""
    import polars as pl

    asked, known = _log(scale, _EVENTS, 1), _log(scale, _EVENTS // 2, 2)
    del asked["amount"]
    left, right = (pl.DataFrame(log).set_sorted("time") for log in (asked, known))

    def ours() -> Any:
        users, plan = ragged.group_by(asked["user"])
        lined_up = ragged.group_by(known["user"], groups=users)[1]
        history = ragged.take({"time": known["time"], "amount": known["amount"]}, lined_up)
        index = history["time"].searchsorted(ragged.take(asked["time"], plan), side="right") - 1
        return [ragged.ungroup(history["amount"].pick(index, np.nan, wrap=False), plan)]

    def joined(engine: Any) -> Any:
        result = left.lazy().join_asof(right.lazy(), on="time", by="user", check_sortedness=False)
        return result.select("amount").collect(engine=engine)

    peers = [("Polars", partial(joined, engine)) for engine in ("in-memory", "streaming")]
    yield Job(ours, [*peers], _check_columns, 3)


CASES = {
    "7-day count and sum for each user, 2 million events": partial(windows, 7),
    "90-day count and sum for each user, 2 million events": partial(windows, 90),
    "As-of lookup by user, 2 million events in 1 million": as_of,
}
