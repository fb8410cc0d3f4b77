from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

import ragged

from ..cases import Answer, Case, Idioms


def idioms(case: Case) -> Idioms:
    a, b = (
        ak.unflatten(case.data, case.lengths),
        ak.unflatten(case.other[0], np.diff(case.other[1])),
    )
    x = ak.unflatten(case.floats, case.lengths)
    zero = case.data.dtype.type(0) if case.data.ndim == 1 else np.zeros_like(case.data[0])

    def padded(rows: Any, length: int) -> Any:
        holes = ak.pad_none(rows, length, clip=True)
        if case.data.ndim > 1:
            return ak.to_numpy(holes).filled(0)
        return ak.to_numpy(ak.fill_none(holes, zero))

    def from_padded() -> Any:
        starts = np.arange(case.rows) * case.longest
        content = ak.contents.NumpyArray(case.padded.reshape(-1, *case.data.shape[1:]))
        return ak.to_packed(
            ak.contents.ListArray(
                ak.index.Index64(starts), ak.index.Index64(starts + case.lengths), content
            )
        )

    # Awkward's selections are lazy, so to_packed makes it move the data.
    return {
        "reverse": [lambda: ak.to_packed(a[:, ::-1])],
        "concat": [lambda: ak.to_packed(ak.concatenate([a, b], axis=1))],
        "shift_left": [
            lambda: ak.to_packed(
                ak.concatenate([a[:, 1:], ak.zeros_like(ak.to_packed(a[:, :1]))], axis=1)
            )
        ],
        "last_valid": [lambda: padded(a[:, -1:], 1)],
        "to_padded": [lambda: padded(a, case.longest)],
        "from_padded": [from_padded],
        "take": [lambda: ak.to_packed(a[case.shuffle])],
        "sum": [lambda: ak.sum(a, axis=1)],
        "softmax": [lambda: ak.softmax(x, axis=-1)] if case.data.ndim == 1 else [],
        "sort": [lambda: ak.sort(a, stable=False)],
    }


def others(case: Case) -> Idioms:
    given = case.given
    a, high, index, factors, runs, is_seven, not_seven = (
        ak.unflatten(x, case.lengths)
        for x in (
            case.data, given.high, given.index, case.factors, case.runs, case.is_seven,
            case.not_seven,
        )
    )  # fmt: skip
    heads = ak.unflatten(given.heads[0], np.diff(given.heads[1]))

    def packed(call: Any) -> list[Any]:
        return [lambda: ak.to_packed(call())]

    def reduced(function: Any, fill: Any = None) -> list[Any]:
        if fill is None:
            return [lambda: function(a, axis=1)]
        return [lambda: ak.fill_none(function(a, axis=1), fill)]

    def pairs(call: Any) -> list[Any]:
        return [lambda: ak.unzip(ak.to_packed(call()))[::-1]]

    def topk() -> Any:
        best = ak.to_packed(ak.argsort(a, ascending=False)[:, :4])
        return ak.to_packed(a[best]), best

    calls: Idioms = {
        "slice(1, None, 2)": packed(lambda: a[:, 1::2]),
        "head(n)": packed(lambda: a[:, : given.cut]),
        "tail(n)": packed(lambda: a[:, -given.cut :]),
        "a[a > middle]": packed(lambda: a[high]),
        "a[index]": packed(lambda: a[index]),
        "take_along_axis(index)": packed(lambda: a[index]),
        "repeat(2)": packed(lambda: a[np.arange(case.rows).repeat(2)]),
        "positions": [lambda: ak.local_index(a, axis=1)],
        "concatenate": packed(lambda: ak.concatenate([a, a])),
        "combinations of head(4)": pairs(lambda: ak.combinations(heads, 2)),
        "cartesian of head(4)": pairs(lambda: ak.cartesian([heads, heads])),
        "a + a": [lambda: a + a],
        "where": [lambda: ak.where(high, a, 0)],
        "astype": [lambda: ak.values_astype(a, float)],
    }
    if case.data.ndim > 1:  # it reduces across item axes through an index for every number
        return calls
    return calls | {
        **{name: reduced(getattr(ak, name)) for name in ("mean", "var", "std")},
        "prod": [lambda: ak.prod(factors, axis=1)],
        "any": [lambda: ak.any(is_seven, axis=1)],
        "all": [lambda: ak.all(not_seven, axis=1)],
        **{name: reduced(getattr(ak, name), 0) for name in ("min", "max", "argmin", "argmax")},
        "first_valid": [lambda: ak.fill_none(ak.firsts(a), 0)],
        "sum(where=a > middle)": [lambda: ak.sum(a * high, axis=1)],
        "sum(weights=a > middle)": [lambda: ak.sum(a * high, axis=1)],
        "sum(axis=0)": [lambda: ak.sum(a, axis=0)],
        "diff": [lambda: a[:, 1:] - a[:, :-1]],
        "argsort": [lambda: ak.argsort(a)],
        "topk(4)": [topk],
        "run_lengths": [lambda: ak.run_lengths(runs)],
    }


def answer(result: Any) -> Answer:
    if isinstance(result, tuple):
        return answer(result[0])
    if isinstance(result, np.ndarray) or result.ndim == 1:
        return np.asarray(result), None
    rows = ragged.from_awkward(result)
    return rows.data, rows.offsets
