from __future__ import annotations

from typing import Any

import polars as pl

from ..cases import Answer, Case, Idioms
from . import pyarrow_


def idioms(case: Case) -> Idioms:
    a, b = (pl.Series(pyarrow_.lists(*x)) for x in ((case.data, case.offsets), case.other))
    x, shuffle = pl.Series(pyarrow_.lists(case.floats, case.offsets)), pl.Series(case.shuffle)
    item = pl.element()
    zero = 0 if case.data.ndim == 1 else pl.lit([0.0] * case.data.shape[1], a.dtype.inner)
    calls: Idioms = {
        "reverse": [a.list.reverse],
        "concat": [lambda: a.list.concat(b)],
        "shift_left": [
            lambda: a.list.eval(item.shift(-1, fill_value=zero)),
            lambda: a.list.shift(-1).list.eval(item.fill_null(zero)),
        ],
        "last_valid": [lambda: a.list.last().fill_null(zero)],
        "take": [lambda: a.gather(shuffle)],
    }
    if case.data.ndim == 1:
        exponential = (item - item.max()).exp()
        calls["sum"] = [a.list.sum]
        calls["cumsum"] = [lambda: a.list.eval(item.cum_sum())]
        calls["softmax"] = [lambda: x.list.eval(exponential / exponential.sum())]
        calls["sort"] = [a.list.sort]
    return calls


def answer(result: Any) -> Answer:
    return pyarrow_.answer(result.rechunk().to_arrow())
