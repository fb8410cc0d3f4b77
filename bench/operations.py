"""Every operation outside the contest, on each large workload."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import ragged

from .cases import Case
from .timing import progress
from .workloads import LARGE

_CHECKED_ROWS = 40
_TABLE = np.random.default_rng(0).standard_normal((1024, 16), dtype=np.float32)


class Operation(NamedTuple):
    ours: Callable[[Any], Any]
    on_a_row: Callable[[np.ndarray], Any]  # the right answer for one row that is not empty
    needs: str = ""  # "scalars" as items, or "integers"


def _reduction(name: str, **options: Any) -> Operation:
    return Operation(
        lambda a: getattr(a, name)(axis=1, **options), lambda row: getattr(row, name)(0)
    )


def _shifted(row: np.ndarray) -> np.ndarray:
    return np.concatenate([0 * row[:1], row[:-1]])


def _log_total(row: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(row.astype(float))


def _discounted(row: np.ndarray) -> np.ndarray:
    totals = row.astype(float)
    for t in range(1, len(row)):
        totals[t] += 0.5 * totals[t - 1]
    return totals


def _discounted_by_sign(row: np.ndarray) -> np.ndarray:
    totals = row.astype(float)
    for t in range(1, len(row)):
        totals[t] += 0.5 * (row[t] > 0) * totals[t - 1]
    return totals


def _overlapping(row: np.ndarray) -> np.ndarray:
    return np.concatenate([row[t : t + 64] for t in range(0, max(len(row) - 16, 1), 48)])


def _bags(a: Any) -> Any:
    return ragged.embedding_bag(ragged.to_device(_TABLE, a.device), a % len(_TABLE))


def _same(function: Callable[[Any], Any], needs: str = "") -> Operation:
    return Operation(function, function, needs)


OPERATIONS = {
    "shift_right": Operation(lambda a: a.shift_right(), _shifted),
    "first_valid": Operation(lambda a: a.first_valid(), lambda row: row[0]),
    "slice(1, None, 2)": Operation(lambda a: a.slice(1, None, 2), lambda row: row[1::2]),
    "head(64)": Operation(lambda a: a.head(64), lambda row: row[:64]),
    "tail(64)": Operation(lambda a: a.tail(64), lambda row: row[-64:]),
    "a[a > 0]": _same(lambda x: x[x > 0], "scalars"),
    "a[a.positions()]": Operation(lambda a: a[a.positions()], lambda row: row),
    "find": Operation(lambda a: a.find(7), lambda row: [*row, 7].index(7), "scalars"),
    "repeat(1)": Operation(lambda a: a.repeat(1), lambda row: row),
    "expand": Operation(
        lambda a: ragged.expand(a.lengths, a), lambda row: np.full(len(row), len(row))
    ),
    "chunk(64), flatten": Operation(lambda a: a.chunk(64).flatten(2), lambda row: row),
    "chunk(64, step=48), flatten": Operation(lambda a: a.chunk(64, 48).flatten(2), _overlapping),
    "split(a > 0), flatten": Operation(
        lambda a: a.split(a > 0).flatten(2), lambda row: row, "scalars"
    ),
    "pick(lengths // 2)": Operation(
        lambda a: a.pick(a.lengths // 2, fill=0), lambda row: row[len(row) // 2]
    ),
    "take_along_axis(positions)": Operation(
        lambda a: np.take_along_axis(a, a.positions(), 1), lambda row: row, "scalars"
    ),
    "windows(2)": Operation(
        lambda a: a.windows(2, start=-1), lambda row: np.stack([_shifted(row), row], 1)
    ),
    "positions": Operation(lambda a: a.positions(), lambda row: np.arange(len(row))),
    "a + a": _same(lambda x: x + x),
    "where": _same(lambda x: np.where(x > 0, x, 0)),
    "isin": _same(lambda x: np.isin(x, [2, 7]), "scalars"),
    "astype": _same(lambda x: x.astype("float64")),
    **{name: _reduction(name) for name in ("prod", "mean", "var", "std", "any", "all")},
    **{name: _reduction(name, fill=0) for name in ("min", "max", "argmin", "argmax")},
    "sum(where=a > 0)": Operation(
        lambda a: a.sum(axis=1, where=a > 0), lambda row: row[row > 0].sum(), "scalars"
    ),
    "sum(weights=a > 0)": Operation(
        lambda a: a.sum(axis=1, weights=a > 0), lambda row: row[row > 0].sum(), "scalars"
    ),
    "embedding_bag(a % 1024), 16 wide": Operation(
        _bags, lambda row: _TABLE[row % len(_TABLE)].sum(0), "integers"
    ),
    "logsumexp": Operation(lambda a: a.logsumexp(axis=1), _log_total),
    "cumprod": Operation(lambda a: a.cumprod(axis=1), lambda row: row.cumprod(0)),
    "cumsum(reverse=True)": Operation(
        lambda a: a.cumsum(axis=1, reverse=True), lambda row: row[::-1].cumsum(0)[::-1]
    ),
    "cumsum(discount=0.5)": Operation(lambda a: a.cumsum(axis=1, discount=0.5), _discounted),
    "cumsum(discount=(a > 0) / 2)": Operation(
        lambda a: a.cumsum(axis=1, discount=(a > 0) / 2), _discounted_by_sign, "scalars"
    ),
    "log_softmax": Operation(lambda a: a.log_softmax(axis=1), lambda row: row - _log_total(row)),
    "argsort": Operation(lambda a: a.argsort(), lambda row: row.argsort(kind="stable"), "scalars"),
    "topk(4)": Operation(lambda a: a.topk(4)[0], lambda row: np.sort(row)[:-5:-1], "scalars"),
    "unique": Operation(lambda a: a.unique(), np.unique, "scalars"),
    "unique_consecutive": Operation(
        lambda a: a.unique_consecutive(),
        lambda row: row[np.append(True, row[1:] != row[:-1])],
        "scalars",
    ),
    "run_lengths": Operation(
        lambda a: a.run_lengths(),
        lambda row: np.diff(np.flatnonzero(np.r_[True, row[1:] != row[:-1], True])),
        "scalars",
    ),
    "median": Operation(lambda a: a.median(axis=1), np.median, "scalars"),
    "cummax": Operation(lambda a: a.cummax(axis=1), np.maximum.accumulate),
    "diff": Operation(lambda a: a.diff(), lambda row: np.diff(row, axis=0)),
    "fill_forward": Operation(lambda a: a.fill_forward(), lambda row: row),
    "rolling(8, sum)": Operation(
        lambda a: a.rolling(8, "sum"),
        lambda row: [row[max(0, t - 7) : t + 1].sum(0) for t in range(len(row))],
    ),
    "a.isin(a)": Operation(lambda a: a.isin(a), lambda row: row == row, "scalars"),
    "shuffle, sum": Operation(lambda a: a.shuffle(0).sum(axis=1), np.sum, "scalars"),
    "(a % 8).bincount(8)": Operation(
        lambda a: (a % 8).bincount(8), lambda row: np.bincount(row % 8, minlength=8), "integers"
    ),
}


def _check(name: str, operation: Operation, case: Case, result: Any) -> None:
    for row in np.flatnonzero(case.lengths)[:_CHECKED_ROWS].tolist():
        with np.errstate(all="ignore"):
            wanted = operation.on_a_row(case.data[case.offsets[row] : case.offsets[row + 1]])
        got = ragged.to_device(result[row : row + 1], "cpu")[0]
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-3, err_msg=f"{case.name} {name}")


def measure(case: Case, device: str, timer: Callable[[Any], float]) -> dict[str, float]:
    a = ragged.RaggedArray(ragged.to_device(case.data, device), case.offsets)
    suits = {"": True, "scalars": a.ndim == 2, "integers": a.dtype.kind == "i"}
    times = {"A copy of the data": timer(a.copy)}
    for name, operation in OPERATIONS.items():
        if suits[operation.needs]:
            _check(name, operation, case, operation.ours(a))
            times[name] = timer(lambda call=operation.ours: call(a))
    return times


def run(scale: float, device: str, timer: Callable[[Any], float]) -> dict[str, dict[str, float]]:
    times = {}
    for name in LARGE:
        times[name] = measure(Case(name, scale), device, timer)
        progress(f"{device}: {name}, the other operations")
    return times
