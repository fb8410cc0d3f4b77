"""Every operation beyond the eleven of `cases`: our call, its arguments and its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ragged
from ragged.primitives.numba_policy import loading_kernels

from .cases import TABLE, Answer, Case, cut_length, middle, our_answer
from .timing import progress
from .workloads import LARGE

_CHECKED_ROWS = 20


class Operation(NamedTuple):
    call: Callable[..., Any]
    # The right answer for one row that is not empty. Without it, only the peers' are compared.
    on_a_row: Callable[[np.ndarray], Any] | None
    needs: str = ""  # "scalars" as items, or "integers"
    given: Callable[[Any], tuple[Any, ...]] = lambda a: (a,)  # the arguments, which are not timed
    reads: str = "all"  # of the first argument's data; or only those "kept", or "none"
    compared: int = 0  # which of several results
    data: str = "data"  # the attribute of the `Case` that has the items

    def ours(self, a: Any) -> Any:
        return self.answer(self.call(*self.given(a)))

    def answer(self, result: Any) -> Any:
        return result[self.compared] if isinstance(result, tuple) else result


def _reduction(name: str, data: str = "data", **options: Any) -> Operation:
    return Operation(
        lambda a: getattr(a, name)(axis=1, **options), lambda row: getattr(row, name)(0), data=data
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


def _discounted_if_high(row: np.ndarray) -> np.ndarray:
    totals = row.astype(float)
    for t in range(1, len(row)):
        totals[t] += 0.5 * (row[t] > middle(row)) * totals[t - 1]
    return totals


def _overlapping(row: np.ndarray) -> np.ndarray:
    return np.concatenate([row[t : t + 64] for t in range(0, max(len(row) - 16, 1), 48)])


def _masked(a: Any) -> tuple[Any, Any]:
    return a, a > middle(a)


def _select(a: Any, key: Any) -> Any:
    return a[key._like(key._nested)]  # a new key, or its plan would be remembered


def _indexed(a: Any) -> tuple[Any, Any]:
    return a, a.positions() * 7 % a.lengths[:, None]


def _at_index(row: np.ndarray) -> np.ndarray:
    return row[np.arange(len(row)) * 7 % len(row)]


def _high(row: np.ndarray) -> np.ndarray:
    return row[row > middle(row)]


def _with_length(a: Any) -> tuple[Any, int]:
    return a, cut_length(a)


def _holed(a: Any) -> tuple[Any, Any]:
    """Every eighth item missing: NaN, or among integers -1 and a mask."""
    holes, integers = a.positions() % 8 == 3, a.dtype.kind == "i"
    holes = holes.with_data(holes.data.reshape(-1, *(1,) * (a.ndim - 2)))
    return np.where(holes, -1 if integers else np.nan, a), holes if integers else None


def _filled(row: np.ndarray) -> np.ndarray:
    t = np.arange(len(row))
    return row[t - (t % 8 == 3)]


def _same(function: Callable[[Any], Any], needs: str = "", data: str = "data") -> Operation:
    return Operation(function, function, needs, data=data)


OPERATIONS = {
    "shift_right": Operation(lambda a: a.shift_right(), _shifted),
    "first_valid": Operation(lambda a: a.first_valid(), lambda row: row[0], reads="kept"),
    "slice(1, None, 2)": Operation(
        lambda a: a.slice(1, None, 2), lambda row: row[1::2], reads="kept"
    ),
    "head(n)": Operation(lambda a, n: a.head(n), None, given=_with_length, reads="kept"),
    "tail(n)": Operation(lambda a, n: a.tail(n), None, given=_with_length, reads="kept"),
    "a[a > middle]": Operation(_select, _high, "scalars", _masked),
    "a[index]": Operation(_select, _at_index, "", _indexed),
    "find": Operation(
        lambda a: a.find(7), lambda row: [*row, 7].index(7), "scalars", data="with_sevens"
    ),
    "repeat(2)": Operation(lambda a: a.repeat(2), None),
    "concatenate": Operation(lambda a: ragged.concatenate([a, a]), None),
    "expand": Operation(
        lambda a, values: ragged.expand(values, a),
        lambda row: np.full(len(row), len(row)),
        given=lambda a: (a, a.lengths),
        reads="none",
    ),
    "chunk(64), flatten": Operation(
        lambda a: a.chunk(64).flatten(2), lambda row: row, reads="none"
    ),
    "chunk(64, step=48), flatten": Operation(lambda a: a.chunk(64, 48).flatten(2), _overlapping),
    "split(a > middle), flatten": Operation(
        lambda a, mask: a.split(mask).flatten(2), lambda row: row, "scalars", _masked, "none"
    ),
    "pick(lengths // 2)": Operation(
        lambda a, index: a.pick(index, fill=0),
        lambda row: row[len(row) // 2],
        given=lambda a: (a, a.lengths // 2),
        reads="kept",
    ),
    "pick(positions - 1, wrap=False)": Operation(
        lambda a, index: a.pick(index, fill=0, wrap=False),
        _shifted,
        given=lambda a: (a, a.positions() - 1),
    ),
    "take_along_axis(index)": Operation(
        lambda a, index: np.take_along_axis(a, index, 1), _at_index, "scalars", _indexed
    ),
    "combinations of head(4)": Operation(
        lambda a: a.combinations(),
        lambda row: row[np.triu_indices(len(row[:4]), 1)[1]],
        "scalars",
        lambda a: (a.head(4),),
        compared=1,
    ),
    "cartesian of head(4)": Operation(
        lambda a: ragged.cartesian(a, a),
        lambda row: np.tile(row[:4], len(row[:4])),
        "scalars",
        lambda a: (a.head(4),),
        compared=1,
    ),
    "group_by": Operation(
        ragged.group_by, None, "integers", lambda a: (a.head(16).data,), compared=1
    ),
    "from_row_ids": Operation(
        lambda a, ids: ragged.RaggedArray.from_row_ids(a.data, ids, len(a)),
        lambda row: row,
        given=lambda a: (a, a.row_ids().data),
        reads="none",
    ),
    "to_mask(64)": Operation(
        lambda a: a.to_mask(64, truncation_side="right"),
        lambda row: np.arange(64) < len(row),
        reads="none",
    ),
    "with_capacity": Operation(
        lambda a: a.with_capacity(len(a) + 8, len(a.data) + 64), lambda row: row
    ),
    "row_ids": Operation(lambda a: a.row_ids(), None, reads="none"),
    "windows(2)": Operation(
        lambda a: a.windows(2, start=-1), lambda row: np.stack([_shifted(row), row], 1)
    ),
    "positions": Operation(lambda a: a.positions(), lambda row: np.arange(len(row)), reads="none"),
    "a + a": _same(lambda x: x + x),
    "where": Operation(
        lambda a, mask: np.where(mask, a, 0), lambda row: row * (row > middle(row)), "", _masked
    ),
    "isin": _same(lambda x: np.isin(x, [2, 7]), "scalars", "with_sevens"),
    "astype": _same(lambda x: x.astype("float64")),
    "prod": _reduction("prod", "factors"),
    **{name: _reduction(name) for name in ("mean", "var", "std")},
    "any": _reduction("any", "is_seven"),
    "all": _reduction("all", "not_seven"),
    **{name: _reduction(name, fill=0) for name in ("min", "max", "argmin", "argmax")},
    "sum(where=a > middle)": Operation(
        lambda a, mask: a.sum(axis=1, where=mask),
        lambda row: _high(row).sum(),
        "scalars",
        _masked,
    ),
    "sum(weights=a > middle)": Operation(
        lambda a, mask: a.sum(axis=1, weights=mask),
        lambda row: _high(row).sum(),
        "scalars",
        _masked,
    ),
    "sum(axis=0)": Operation(lambda a: a.sum(axis=0), None),
    "embedding_bag(a % 1024), 16 wide": Operation(
        lambda words, table: ragged.embedding_bag(table, words),
        lambda row: TABLE[row % len(TABLE)].sum(0),
        "integers",
        lambda a: (a % len(TABLE), ragged.to_device(TABLE, a.device)),
    ),
    "logsumexp": Operation(lambda a: a.logsumexp(axis=1), _log_total, data="floats"),
    "cumprod": Operation(lambda a: a.cumprod(axis=1), lambda row: row.cumprod(0), data="factors"),
    "cumsum(reverse=True)": Operation(
        lambda a: a.cumsum(axis=1, reverse=True), lambda row: row[::-1].cumsum(0)[::-1]
    ),
    "cumsum(discount=0.5)": Operation(lambda a: a.cumsum(axis=1, discount=0.5), _discounted),
    "cumsum(discount=(a > middle) / 2)": Operation(
        lambda a, discount: a.cumsum(axis=1, discount=discount),
        _discounted_if_high,
        "scalars",
        lambda a: (a, (a > middle(a)) / 2),
    ),
    "log_softmax": Operation(
        lambda a: a.log_softmax(axis=1), lambda row: row - _log_total(row), data="floats"
    ),
    "argsort": Operation(lambda a: a.argsort(), lambda row: row.argsort(kind="stable"), "scalars"),
    "topk(4)": Operation(lambda a: a.topk(4), lambda row: np.sort(row)[:-5:-1], "scalars"),
    "unique": Operation(lambda a: a.unique(), np.unique, "scalars"),
    "unique_consecutive": Operation(
        lambda a: a.unique_consecutive(),
        lambda row: row[np.append(True, row[1:] != row[:-1])],
        "scalars",
        data="runs",
    ),
    "run_lengths": Operation(
        lambda a: a.run_lengths(),
        lambda row: np.diff(np.flatnonzero(np.r_[True, row[1:] != row[:-1], True])),
        "scalars",
        data="runs",
    ),
    "median": Operation(lambda a: a.median(axis=1), np.median, "scalars"),
    "quantile(0.9)": Operation(
        lambda a: a.quantile(0.9, axis=1), lambda row: np.quantile(row, 0.9), "scalars"
    ),
    "searchsorted": Operation(
        lambda known, a: known.searchsorted(a),
        lambda row: np.sort(row).searchsorted(row),
        "scalars",
        lambda a: (a.sort(), a),
    ),
    "cummin": Operation(lambda a: a.cummin(axis=1), np.minimum.accumulate),
    "cummax": Operation(lambda a: a.cummax(axis=1), np.maximum.accumulate),
    "diff": Operation(lambda a: a.diff(), lambda row: np.diff(row, axis=0)),
    "fill_forward": Operation(lambda a, hole: a.fill_forward(hole), _filled, "", _holed),
    "fill_backward": Operation(lambda a, hole: a.fill_backward(hole), None, "", _holed),
    "rolling(8, sum)": Operation(
        lambda a: a.rolling(8, "sum"),
        lambda row: [row[max(0, t - 7) : t + 1].sum(0) for t in range(len(row))],
    ),
    "b.isin(a)": Operation(
        lambda b, a: b.isin(a),
        lambda row: np.isin(row + (row > middle(row)), row),
        "scalars",
        lambda a: (a + (a > middle(a)), a),
    ),
    "shuffle, sum": Operation(lambda a: a.shuffle(0).sum(axis=1), np.sum, "scalars"),
    "(a % 8).bincount(8)": Operation(
        lambda a: a.bincount(8),
        lambda row: np.bincount(row % 8, minlength=8),
        "integers",
        lambda a: (a % 8,),
    ),
}


def _check(name: str, operation: Operation, case: Case, result: Any) -> None:
    if operation.on_a_row is None:
        return
    data = getattr(case, operation.data)
    for row in np.flatnonzero(case.lengths)[:_CHECKED_ROWS].tolist():
        with np.errstate(all="ignore"):
            wanted = operation.on_a_row(data[case.offsets[row] : case.offsets[row + 1]])
        got = ragged.to_device(result[row : row + 1], "cpu")[0]
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-3, err_msg=f"{case.name} {name}")


def input_of(operation: Operation, case: Case, device: str = "cpu") -> Any:
    return ragged.RaggedArray(ragged.to_device(getattr(case, operation.data), device), case.offsets)


def _suited(case: Case, device: str) -> Iterator[tuple[str, Operation, Any]]:
    """Each operation that suits the workload, with its arguments."""
    suits = {"": True, "scalars": case.data.ndim == 1, "integers": case.data.dtype.kind == "i"}
    for name, operation in OPERATIONS.items():
        if suits[operation.needs]:
            yield name, operation, operation.given(input_of(operation, case, device))


def _checked(name: str, operation: Operation, case: Case, arguments: Any) -> Any:
    """The operation's result. Drop it before timing: while it lives, its plan would be reused."""
    with loading_kernels():  # as a long run would have by now
        result = operation.call(*arguments)
    _check(name, operation, case, operation.answer(result))
    return result


def _buffers(values: Any) -> list[np.ndarray]:
    """The distinct arrays that hold these values."""
    found: list[np.ndarray] = []
    for x in values if isinstance(values, tuple) else [values]:
        for part in (x.data, *x.lod) if isinstance(x, ragged.RaggedArray) else [x]:
            if isinstance(part, np.ndarray) and _is_new(part, found):
                found.append(part)
    return found


def _is_new(x: np.ndarray, others: list[np.ndarray]) -> bool:
    return not any(np.may_share_memory(x, other) for other in others)


def calls(case: Case) -> Iterator[tuple[str, Any, Answer, int, int]]:
    """Each operation's call and answer, and the bytes that it must move and must write."""
    for name, operation, arguments in _suited(case, "cpu"):
        result = _checked(name, operation, case, arguments)
        data, *rest = inputs = _buffers(arguments)
        answer = our_answer(operation.answer(result))
        written = sum(x.nbytes for x in _buffers(result) if _is_new(x, inputs))
        read = {"all": data.nbytes, "kept": answer[0].nbytes, "none": 0}[operation.reads]
        read += sum(x.nbytes for x in rest)
        del result
        yield name, partial(operation.call, *arguments), answer, read + written, written


def measure(case: Case, device: str, timer: Callable[[Any], float]) -> dict[str, float]:
    """Our times alone, as on a GPU."""
    times = {"A copy of the data": timer(ragged.to_device(case.data, device).copy)}
    for name, operation, arguments in _suited(case, device):
        _checked(name, operation, case, arguments)
        times[name] = timer(partial(operation.call, *arguments))
    return times


def run(scale: float, device: str, timer: Callable[[Any], float]) -> dict[str, dict[str, float]]:
    times = {}
    for name in LARGE:
        times[name] = measure(Case(name, scale), device, timer)
        progress(f"{device}: {name}, the other operations")
    return times
