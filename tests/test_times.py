"""datetime64, timedelta64 and strings, against NumPy."""

import datetime
import operator
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import split

import ragged

LENGTHS = [3, 0, 4, 1, 2]
NAT = np.iinfo("i8").min
SPANS = np.array([5, -7, 5, 90, NAT, -2, 61, NAT, 0, 4]).view("m8[s]")
TIMES = np.datetime64("2024-03-01") + SPANS
FINER = np.array([5000, 1, NAT, -3, 8, -2000, 0, NAT, 7, 3999]).view("m8[ms]")


def same(got, wanted):
    wanted = np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.astype(str).tolist() == wanted.astype(str).tolist()


COMPARISONS = [operator.lt, operator.ge, operator.eq, operator.ne, np.minimum, np.maximum]


@pytest.mark.parametrize(
    ("function", "x", "y"),
    [
        *[(f, SPANS, FINER) for f in (*COMPARISONS, operator.add, operator.truediv)],
        *[(f, TIMES, TIMES[::-1].astype("M8[m]")) for f in (*COMPARISONS, operator.sub)],
        (operator.sub, TIMES, FINER),
        (operator.floordiv, FINER, SPANS),
        (operator.mod, FINER, SPANS),
        (operator.mul, SPANS, np.arange(10) * 0.7),
        (operator.truediv, SPANS, np.arange(10) - 4),
        (lambda x, y: np.isnat(abs(-x) * 2), SPANS, SPANS),
        (lambda x, y: np.where(x > y, x, y), SPANS, FINER),
        (lambda x, y: x.astype("m8[m]") + y.astype("m8[us]"), SPANS, FINER),
        (lambda x, y: x.astype("i8"), TIMES, TIMES),
    ],
)
def test_elementwise(on, function, x, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        same(on.host(function(on.rows(x, LENGTHS), on.rows(y, LENGTHS)).data), function(x, y))


@pytest.mark.parametrize(
    "noon", [datetime.datetime(2024, 3, 1, 0, 0, 4), pd.Timestamp("2024-03-01T01:00:04+01:00")]
)
def test_pythons_and_pandas_scalars(on, noon):
    a, wanted = on.rows(TIMES, LENGTHS), np.datetime64("2024-03-01T00:00:04")
    assert on.list((a > noon).data) == (wanted < TIMES).tolist()
    assert on.list(a.find(noon)) == [3, 0, 4, 1, 1]
    for gap in (datetime.timedelta(seconds=5), pd.Timedelta(5, "s")):
        assert on.list((a - noon < gap).data) == (TIMES - wanted < SPANS[0]).tolist()
    assert not (a == pd.NaT).any()


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax", "sum", "mean", "median"])
def test_reductions(on, name):
    for data in (SPANS, TIMES)[: 1 if name in ("sum", "mean", "median") else 2]:
        fill = 0 if "arg" in name else data[0]
        wanted = [getattr(np, name)(row) if len(row) else fill for row in split(data, LENGTHS)]
        same(on.host(getattr(on.rows(data, LENGTHS), name)(1, fill=fill)), wanted)
        assert getattr(on.rows(data[:3], [1, 2]), name)() == getattr(np, name)(data[:3])


@pytest.mark.parametrize("data", [SPANS, TIMES])
def test_nat_and_zero_take_the_unit_of_the_array(on, data):
    """NumPy 2.5 warns of any time that has no unit."""
    a, missing = on.rows(data, LENGTHS), np.isnat(data)
    assert (a != pd.NaT).all() and not np.isin(a, [pd.NaT]).any()
    assert on.list(a.find(pd.NaT)) == LENGTHS
    assert on.list(a.sort().searchsorted(pd.NaT)) == [3, 0, 3, 0, 2]
    same(on.host(np.where(a == a, a, pd.NaT).data), data)
    assert np.isnat(on.host(np.nanmax(a, 1))).tolist() == [False, True, False, True, False]
    assert np.isnat(on.host(a.shift_left(fill="NaT").data)).sum() == missing.sum() + 3
    assert np.count_nonzero(a) == np.count_nonzero(data)


def test_what_times_cannot_do(on):
    for call in (lambda a: a.sum(1), lambda a: a.var(1), lambda a: a.cumsum(1), lambda a: a + a):
        with pytest.raises(TypeError):
            call(on.rows(TIMES, LENGTHS))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda a: a.sort(), np.sort),
        (lambda a: a.sort(descending=True), lambda x: -np.sort(-x)),
        (lambda a: a.argsort(), lambda x: x.argsort(kind="stable")),
        (lambda a: a.unique(), np.unique),
        (lambda a: a.cumsum(1), np.cumsum),
        (lambda a: a.cummax(1), np.maximum.accumulate),
        (lambda a: a.cummin(1), np.minimum.accumulate),
        (lambda a: a.diff(), np.diff),
        (lambda a: a.fill_forward(), lambda x: pd.Series(x).ffill().to_numpy()),
        (
            lambda a: a.sort().searchsorted(a, "right"),
            lambda x: np.sort(x).searchsorted(x, "right"),
        ),
        (lambda a: a.isin(a.head(2)), lambda x: np.isin(x, x[:2])),
        (lambda a: np.isin(a, FINER), lambda x: np.isin(x, FINER)),
        *[
            (
                lambda a, op=op: a.rolling(2, op),
                lambda x, op=op: np.array(
                    [getattr(x[max(t - 1, 0) : t + 1], op)() for t in range(len(x))], x.dtype
                ),
            )
            for op in ("sum", "mean", "min", "max")
        ],
    ],
)
def test_within_rows(on, ours, theirs):
    wanted = np.concatenate([theirs(row) for row in split(SPANS, LENGTHS)])
    same(on.host(ours(on.rows(SPANS, LENGTHS)).data), wanted)


def test_strings_compare_and_are_found(on_host):
    a = ragged.array([["view", "buy"], [], ["buy", "buy", "add"]])
    assert (a == "buy").tolist() == [[False, True], [], [True, True, False]]
    assert (a < "b").sum() == np.isin(a, ["add", "other"]).sum() == 1
    assert a.find("add").tolist() == [2, 0, 2]
    assert a.unique().tolist() == [["buy", "view"], [], ["add", "buy"]]
    assert a.isin(ragged.array([["view"], ["x"], ["a longer one"]])).sum(1).tolist() == [1, 0, 0]
