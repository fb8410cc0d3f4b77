from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from ..cases import Answer, Case, Idioms, middle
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


def others(case: Case) -> Idioms:
    def lists(data: Any, offsets: Any = case.offsets) -> pl.Series:
        return pl.Series(pyarrow_.lists(data, offsets))

    given, item = case.given, pl.element()
    a, index, middles = lists(case.data), lists(given.index), pl.Series(given.middles)
    calls: Idioms = {
        "slice(1, None, 2)": [lambda: a.list.gather_every(2, 1)],
        "head(n)": [lambda: a.list.head(given.cut)],
        "tail(n)": [lambda: a.list.tail(given.cut)],
        "a[index]": [lambda: a.list.gather(index)],
        "repeat(2)": [lambda: a.gather(np.arange(case.rows).repeat(2))],
        "positions": [lambda: pl.int_ranges(a.list.len(), eager=True)],
        "concatenate": [lambda: pl.concat([a, a], rechunk=True)],
    }
    if case.data.ndim > 1:
        return calls
    x, holed = lists(case.floats), lists(given.holed)
    holed = holed.list.eval(
        item.replace(-1, None) if given.keys is not None else item.fill_nan(None)
    )
    log_total = (item - item.max()).exp().sum().log() + item.max()

    def within(expression: pl.Expr, rows: pl.Series = a) -> list[Any]:
        return [lambda: rows.list.eval(expression)]

    def reduced(call: Any, fill: Any) -> list[Any]:
        return [lambda: call().fill_null(fill)]

    if given.keys is not None:
        keys = pl.DataFrame({"key": given.keys}).with_row_index()
        calls["group_by"] = [lambda: keys.group_by("key").agg("index").sort("key")["index"]]
    return calls | {
        "shift_right": within(item.shift(1, fill_value=0)),
        "first_valid": reduced(a.list.first, 0),
        "a[a > middle]": [lambda: a.list.filter(item > middle(case.data))],
        "take_along_axis(index)": calls["a[index]"],
        "pick(lengths // 2)": reduced(lambda: a.list.get(middles, null_on_oob=True), 0),
        "a + a": [lambda: a + a],
        "where": within(pl.when(item > middle(case.data)).then(item).otherwise(0)),
        "isin": within((item == 2) | (item == 7), lists(case.with_sevens)),
        "astype": [lambda: a.cast(pl.List(pl.Float64))],
        "mean": reduced(a.list.mean, np.nan),
        "var": reduced(lambda: a.list.var(ddof=0), np.nan),
        "std": reduced(lambda: a.list.std(ddof=0), np.nan),
        "min": reduced(a.list.min, 0),
        "max": reduced(a.list.max, 0),
        "argmin": reduced(a.list.arg_min, 0),
        "argmax": reduced(a.list.arg_max, 0),
        "any": [lists(case.is_seven).list.any],
        "all": [lists(case.not_seven).list.all],
        "median": reduced(a.list.median, np.nan),
        "quantile(0.9)": reduced(lambda: a.list.agg(item.quantile(0.9, "linear")), np.nan),
        "logsumexp": reduced(lambda: x.list.agg(log_total), -np.inf),
        "log_softmax": within(item - log_total, x),
        "cumprod": within(item.cum_prod(), lists(case.factors)),
        "cummax": within(item.cum_max()),
        "cummin": within(item.cum_min()),
        "cumsum(reverse=True)": within(item.cum_sum(reverse=True)),
        "diff": [lambda: a.list.diff(null_behavior="drop")],
        "fill_forward": within(item.forward_fill(), holed),
        "fill_backward": within(item.backward_fill().fill_null(_hole(case)), holed),
        "rolling(8, sum)": within(item.rolling_sum(8, min_samples=1)),
        "argsort": within(item.arg_sort()),
        "topk(4)": [lambda: a.list.gather(a.list.eval(item.arg_sort(descending=True).head(4)))],
        "unique": [lambda: a.list.unique().list.sort()],
        "run_lengths": within(item.rle().struct.field("len"), lists(case.runs)),
    }


def _hole(case: Case) -> float:
    return -1 if case.data.dtype.kind == "i" else np.nan


def answer(result: Any) -> Answer:
    return pyarrow_.answer(result.rechunk().to_arrow())
