"""Windows along numbers and times, against plain Python, pandas and Polars."""

import datetime
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import BFLOAT16, assert_close, split

import ragged

OPS = ["sum", "mean", "min", "max", "count"]
LENGTHS = [0, 1, 5, 0, 0, 17, 2, 150, 0]
DAY = np.timedelta64(1, "D")


def sorted_rows(values, lengths=LENGTHS):
    return np.concatenate([np.sort(row) for row in split(values, lengths)])


def windows(by, size, lengths=LENGTHS):
    """The flat indices in each item's window. `by` is a list of Python numbers."""
    rows = split(range(len(by)), lengths)
    return [[j for j in row if j <= i and by[j] > by[i] - size] for row in rows for i in row]


def counts(on, by, size, lengths=None):
    a = on.rows(by, lengths or [len(by)])
    return on.list(a.rolling(size, "count", by=a).data)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    ("dtype", "item"), [("i2", ()), ("f8", ()), ("f4", (2,)), ("?", ()), (BFLOAT16, ())], ids=str
)
def test_against_python(on, op, dtype, item):
    rng = np.random.default_rng(0)
    by = sorted_rows(rng.integers(-60, 60, sum(LENGTHS)))
    data = rng.integers(0 if dtype == "?" else -9, 9, (len(by), *item)).astype(dtype)
    a, by_rows = on.rows(data, LENGTHS), on.rows(by.astype("i1"), LENGTHS)
    for size in (1, 6.5, 10**30):
        got = on.host(a.rolling(size, op, by=by_rows).data)
        assert got.dtype == a.rolling(2, op).dtype
        function = (lambda x, _: np.full(item, len(x))) if op == "count" else getattr(np, op)
        wanted = [function(data[w].astype(float), 0) for w in windows(by.tolist(), size)]
        assert_close(got, np.array(wanted).astype(got.dtype), 100)


@pytest.mark.parametrize("op", OPS)
def test_against_pandas_and_polars(on, op):
    rng = np.random.default_rng(1)
    days = rng.integers(0, 60, 400)
    frame = pd.DataFrame({
        "user": rng.choice([1, 3, 4, 8], 400),
        "time": (np.datetime64("2024-01-01") + days).astype("M8[us]"),
        "x": rng.normal(size=400),
    })  # fmt: skip
    plan = ragged.group_by(on(frame.user), order_by=on(frame.time), groups=range(10))[1]
    events = ragged.take({name: on(frame[name]) for name in ("time", "x")}, plan)
    got = on.host(ragged.ungroup(events["x"].rolling(7 * DAY, op, by=events["time"]), plan))
    in_order = frame.sort_values(["user", "time"], kind="stable")
    got = got[in_order.index]
    wanted = getattr(in_order.groupby("user").rolling("7D", on="time").x, op)()
    np.testing.assert_allclose(got, wanted, atol=1e-12)
    # Polars gives every event of a tie the window of the last.
    rolled = pl.from_pandas(in_order).rolling("time", period="7d", group_by="user")
    wanted = rolled.agg(getattr(pl.col("x"), op)()).sort("user", "time")["x"].to_numpy()
    is_last = ~in_order.duplicated(["user", "time"], keep="last").to_numpy()
    assert 0 < is_last.sum() < len(frame)
    np.testing.assert_allclose(got[is_last], wanted[is_last], atol=1e-12)


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_value_affects_only_its_own_windows(on, op, dtype):
    rng = np.random.default_rng(2)
    by, data = sorted_rows(rng.integers(0, 300, sum(LENGTHS))), rng.random(sum(LENGTHS), dtype)
    data[[5, 24, 30, 70, 110, 140]] = np.nan, np.inf, 1e30, np.nan, np.inf, -np.inf
    got = on.host(on.rows(data, LENGTHS).rolling(20, op, by=on.rows(by, LENGTHS)).data)
    wanted = np.array([getattr(data[w], op)() for w in windows(by.tolist(), 20)])
    assert (wanted[30:] < 30).sum() > 60
    np.testing.assert_allclose(got, wanted, rtol=1e-5 if dtype == "f4" else 1e-12)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i1", "u4"])
def test_the_ends_of_the_integers(on, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    by = [low, low, low + 1, low + 2, (low + high) // 2, high // 2 + 1, high - 1, high]
    for size in (1, 2, 2.5, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1, 2**64, 2**70, math.inf):
        exact = size if size == math.inf else Fraction(size)
        wanted = [*map(len, windows(by, exact, [len(by)]))]
        assert counts(on, np.array(by, dtype), size) == wanted, size


def test_floats(on):
    by = [-np.inf, -np.inf, -0.0, 0.0, 0.25, 0.5, 1e30, 1e30, np.inf, np.inf]
    for dtype in ("f4", "f8"):  # a tie is in the window even where 1e30 - 0.5 rounds to 1e30
        assert counts(on, np.array(by, dtype), 0.5) == [1, 2, 1, 2, 3, 2, 1, 2, 1, 2]
    for size in (math.inf, 10**400):
        assert counts(on, np.array([1, 2, 4], "f2"), size) == [1, 2, 3]


@pytest.mark.parametrize(
    ("size", "days"),
    [
        (np.timedelta64(1, "W"), 7),
        (np.timedelta64(48, "h"), 2),
        (np.timedelta64(49, "h"), Fraction(49, 24)),
        (np.timedelta64(1, "ns"), Fraction(1, 10**9)),
        (np.timedelta64(10**17, "W"), 10**18),
        (datetime.timedelta(days=2), 2),
        (datetime.timedelta(days=2, microseconds=1), 2.5),
        (pd.Timedelta("2D"), 2),
        (pd.Timedelta("2D") + pd.Timedelta(1, "ns"), 2.5),
    ],
    ids=str,
)
def test_any_unit_of_size_with_any_unit_of_by(on, size, days):
    by = [-100_000, 0, 0, 1, 2, 4, 9, 11, 100_000]  # in nanoseconds, these span more than 2**63
    wanted = [*map(len, windows(by, days, [len(by)]))]
    for dtype in ("M8[D]", "M8[ns]", "m8[s]", "m8[6h]"):
        assert counts(on, np.array(by, f"{dtype[:2]}[D]").astype(dtype), size) == wanted, dtype


def test_months(on_host):
    months = np.array(["2024-01", "2024-02", "2024-03", "2025-01"], "M8[M]")
    assert counts(on_host, months, np.timedelta64(1, "Y")) == [1, 2, 3, 3]
    assert counts(on_host, months, 30 * DAY) == [1, 1, 2, 1]
    with pytest.raises(TypeError, match="months and years vary"):
        counts(on_host, months.astype("M8[D]"), np.timedelta64(1, "M"))


def test_times_as_values(on):
    by, waits = on.array([[0, 1, 2, 5]]), on.rows(np.array([3, "NaT", 5, 8], "m8[s]"), [4])
    for op, last in [("sum", 13), ("mean", 6), ("min", 5), ("max", 8)]:
        got = on.host(waits.rolling(4, op, by=by).data)
        np.testing.assert_array_equal(got, np.array([3, "NaT", "NaT", last], "m8[s]"), strict=True)
    with pytest.raises(ValueError, match="does not fit"):
        on.rows(np.full(4, 2**62, "m8[s]"), [4]).rolling(4, "sum", by=by)


def test_counting_without_by(on):
    a = on.array([[[np.nan, 1, 2], []], [[3]]])
    assert a.rolling(2, "count").tolist() == [[[1, 2, 2], []], [[1]]]
    assert a.rolling(10**30, "count").tolist() == [[[1, 2, 3], []], [[1]]]
    assert a.rolling(2, "count", by=a.positions() * 2).tolist() == [[[1, 1, 1], []], [[1]]]


@pytest.mark.parametrize("lengths", [[], [0, 0]])
@pytest.mark.parametrize("op", OPS)
def test_no_items(on, lengths, op):
    a = on.rows(np.zeros(0, "f4"), lengths)
    for by in (on.rows(np.zeros(0, "M8[s]"), lengths), on.array([[]] * len(lengths))):
        assert a.rolling(DAY, op, by=by).tolist() == [[]] * len(lengths)


def test_the_result_is_a_new_array(on_host):
    a = ragged.array([[1.0, 2.0]])
    assert not np.shares_memory(a.rolling(1, "max", by=a).data, a.data)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (np.array([5, 6, 1, 3, 2]), "2 follows 3 at position 2 of row 2"),
        (np.array([5, 6, 1, 2**63, 2], "u8"), f"2 follows {2**63} at position 2 of row 2"),
        (np.array([np.nan, 6, 1, 2, 3]), "nan at position 0 of row 0"),
        (np.array([5, 6, 1, 2, np.nan]), "nan at position 2 of row 2"),
        (np.array([5, 6, "NaT", 2, 3], "m8[D]"), "NaT at position 0 of row 2"),
        (np.array([5, "NaT", 1, 2, 3], "m8[D]"), "NaT at position 1 of row 0"),
    ],
)
def test_by_must_be_sorted_and_known(on, by, message):
    with pytest.raises(ValueError, match=message):
        counts(on, by, DAY if by.dtype.kind == "m" else 1, [2, 0, 3])


def test_wrong_arguments():
    a = ragged.array([[1, 2], [3]])
    times = a.astype("M8[D]")
    for error, message, size, by in [
        (TypeError, "as by=", DAY, None),
        (TypeError, "must be an integer", 1.5, None),
        (TypeError, "must be a duration", 7, times),
        (TypeError, "must be a duration", "7d", times),
        (TypeError, "must be a number", DAY, a),
        (TypeError, "integers, floats or times", 1, a > 0),
        (TypeError, "with_data", 1, a.data),
        (ValueError, "positive", 0, a),
        (ValueError, "positive", np.nan, a * 1.0),
        (ValueError, "positive", -DAY, times),
        (ValueError, "positive", np.timedelta64("NaT", "D"), times),
        (ValueError, "does not fit", datetime.timedelta.max, times),
        (ValueError, "equal lengths", 1, ragged.array([[1], [2, 3]])),
        (ValueError, "one number or time for each item", 1, a[..., None]),
    ]:
        with pytest.raises(error, match=message):
            a.rolling(size, "sum", by=by)


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
def test_gradients(device, op):
    torch = pytest.importorskip("torch")
    from ragged.torch import RaggedTensor

    rng = np.random.default_rng(3)
    by = sorted_rows(rng.integers(0, 200, sum(LENGTHS)))
    x, g = torch.tensor(rng.normal(size=(2, len(by))), device=device)
    x[5] = np.nan if op in ("sum", "mean") else x[5]
    t = RaggedTensor.from_lengths(x.requires_grad_(), LENGTHS)
    wanted = torch.stack([getattr(x[w], op)() for w in windows(by.tolist(), 30)])
    (gradient,) = torch.autograd.grad(wanted, x, g)
    times = ragged.RaggedArray.from_lengths(by.astype("M8[D]"), LENGTHS).to_device(device)
    learnt = t.with_data(torch.tensor(by * 1.0, device=device, requires_grad=True))
    for size, each in [(30 * DAY, times), (30, learnt)]:
        got = t.rolling(size, op, by=each).data
        torch.testing.assert_close(got, wanted, equal_nan=True)
        torch.testing.assert_close(torch.autograd.grad(got, x, g)[0], gradient)
