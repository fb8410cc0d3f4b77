"""Quantiles, running extremes, gaps, windows and NumPy's functions, against NumPy and pandas."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import (
    BFLOAT16,
    EXAMPLE,
    NESTED,
    SHAPES,
    assert_close,
    assert_same,
    random_values,
    split,
)

import ragged

LENGTHS = [*SHAPES["small"], 70, 1100]


def values(dtype, item=(), gaps=0.0):
    data = (random_values(sum(LENGTHS), "f8", item) * 50).astype(dtype)
    if gaps:
        data[np.random.default_rng(1).random(data.shape) < gaps] = np.nan
    return data


def by_row(function, data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [function(row) for row in split(data, LENGTHS)]


@pytest.mark.parametrize(("dtype", "item"), [("i1", ()), ("f4", ()), ("f8", (2, 3))])
@pytest.mark.parametrize("q", [0, 0.3, 0.5, 1])
def test_quantile(on, dtype, item, q):
    data = values(dtype, item)
    got = on.host(on.rows(data, LENGTHS).quantile(q, 1, fill=0))
    wanted = by_row(
        lambda x: np.quantile(x.astype(float), q, 0) if len(x) else np.zeros(item), data
    )
    assert_close(got, np.array(wanted, "f4" if dtype == "f4" else "f8"), 50)


def test_median_of_odd_values(on):
    a = on.array([[1, np.nan, 2], [1, np.inf], [np.inf, np.inf], [], [3, 1, np.inf]])
    np.testing.assert_array_equal(on.host(np.median(a, 1)), [np.nan, np.inf, np.inf, np.nan, 3])
    assert on.array(EXAMPLE).median() == 5
    assert on.array(EXAMPLE).windows(3).median(-1).tolist() == [[2, 0], [], [5, 1, 0]]
    assert np.isnan(on.list(on.array([[], []]).median(1))).all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        a.quantile(50, 1)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max", "median"])
@pytest.mark.parametrize("item", [(), (2,)])
def test_reductions_that_skip_nan(on, name, item):
    data, function = values("f8", item, 0.4), getattr(np, f"nan{name}")
    empty = np.full(item, 0.0 if name == "sum" else np.nan)
    wanted = by_row(lambda x: function(x, 0) if len(x) else empty, data)
    assert_close(on.host(function(on.rows(data, LENGTHS), axis=1)), np.array(wanted), 50)


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f8"])
def test_running_extremes_and_differences(on, dtype):
    data = values(dtype, (), 0.01 * (dtype[0] == "f"))
    a = on.rows(data, LENGTHS)
    for got, function in [
        (a.cummax(1), np.maximum.accumulate),
        (a.cummin(1, reverse=True), lambda x: np.minimum.accumulate(x[::-1])[::-1]),
        (a.diff(), np.diff),
        (np.diff(a, 2), lambda x: np.diff(x, 2)),
    ]:
        wanted = by_row(function, data)
        assert on.list(got.lengths) == list(map(len, wanted))
        np.testing.assert_array_equal(on.host(got.data), np.concatenate(wanted), strict=True)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("fill_forward", "ffill"), ("fill_backward", "bfill")]
)
@pytest.mark.parametrize("item", [(), (3,)])
def test_gaps(on, ours, theirs, item):
    data = values("f4", item, 0.5)
    a = on.rows(data, LENGTHS)
    wanted = np.concatenate(by_row(lambda x: getattr(pd.DataFrame(x), theirs)(), data))
    for missing in (None, np.isnan(a)):
        got = on.host(getattr(a, ours)(missing).data)
        np.testing.assert_array_equal(got, wanted.reshape(data.shape))


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4"], ids=str)
@pytest.mark.parametrize(("name", "step"), [("fill_forward", 1), ("fill_backward", -1)])
def test_a_nan_that_is_not_filled_keeps_its_bits(on, name, step, dtype):
    lengths, unsigned = [3, 0, 1, *[4] * 50, 9000, 5000], f"u{np.dtype(dtype).itemsize}"
    numbers = np.array([np.inf, -np.inf, -0.0, 1.5], dtype).view(unsigned)
    nans = np.array([np.nan, -np.nan], dtype).view(unsigned)
    nans = np.concatenate([nans, nans + 5, numbers[:2] + 1])  # with payloads, and signalling
    rng = np.random.default_rng(0)
    bits = rng.choice(np.concatenate([nans, numbers]), sum(lengths))
    bits[-14000:] = rng.choice(nans, 14000)
    bits[-9500] = numbers[3]  # long gaps on both sides of it, and then a row of only NaN
    wanted, valid = bits.copy(), set(numbers.tolist())
    for row in split(np.arange(len(bits)), lengths):
        for before, at in itertools.pairwise(row[::step]):
            if wanted[at] not in valid and wanted[before] in valid:
                wanted[at] = wanted[before]
    got = getattr(on.rows(bits.view(dtype), lengths), name)()
    assert_same(on.host(got.data), wanted.view(dtype))


def test_missing_sub_rows(on):
    a = on.array(NESTED)
    assert a.fill_forward(a.sum(2) == 0, axis=1).tolist()[2:] == [[[4], [4], [5, 6, 7]], [[]]]


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("size", [1, 3, 64, 10**30])
@pytest.mark.parametrize(("dtype", "item"), [("i2", ()), ("f8", ()), ("f4", (2,))])
def test_rolling(on, op, size, dtype, item):
    data = values(dtype, item, 0.002 * (dtype != "i2"))
    if dtype != "i2":
        data[[20, 200, 400]] = np.array([np.inf, 1e30, -np.inf]).reshape(3, *[1] * len(item))
    wanted = by_row(
        lambda x: [getattr(x[max(0, t + 1 - size) : t + 1], op)(0) for t in range(len(x))], data
    )
    got = on.host(on.rows(data, LENGTHS).rolling(size, op).data)
    assert_close(got, np.array([x for row in wanted for x in row]), 1000)


def test_closeness_and_stacking(on):
    x, y = [1, np.inf, np.nan, -np.inf, 2], [1 + 1e-9, np.inf, np.nan, np.inf, 3]
    a, b = on.rows(x, [2, 0, 3]), on.rows(y, [2, 0, 3])
    for equal_nan in (False, True):
        wanted = np.isclose(x, y, equal_nan=equal_nan).tolist()
        assert on.list(np.isclose(a, b, equal_nan=equal_nan).data) == wanted
    assert np.allclose(a[:1], b[:1]) is True and np.allclose(a, 1) is False
    assert on.list(np.nan_to_num(a, nan=5).data) == np.nan_to_num(x, nan=5).tolist()
    np.testing.assert_array_equal(on.host(np.stack([a, b], -1).data), np.stack([x, y], -1))
    with pytest.raises(ValueError, match="item axis"):
        np.stack([a, b])
    with pytest.raises(ValueError, match="op must be"):
        ragged.array(EXAMPLE).rolling(2, "var")


@pytest.mark.parametrize("lengths", [[], [0, 0]])
@pytest.mark.parametrize("dtype", ["f4", "u1", "m8[s]"])
def test_no_items(on, lengths, dtype):
    a = on.rows(np.zeros(0, dtype), lengths)
    results = [
        a.diff(), a.fill_forward(), a.fill_backward(a == a),
        a.rolling(3, "mean"), a.rolling(1, "max"),
        a.cummax(1), a.shuffle(0), a.run_lengths(), a.isin(a), a.searchsorted(a), a.topk(2)[0],
        *a.unique(True), *a.combinations(3), *ragged.cartesian(a, a, nested=True),
    ]  # fmt: skip
    assert all(x.tolist() == [[]] * len(lengths) for x in results)
    assert a.median(1).shape == np.nanmean(a, 1).shape == (len(lengths),)
    assert a.max(0).shape == a.median(0).shape == (0,)
