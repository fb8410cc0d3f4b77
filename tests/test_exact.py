"""Large integers and distant times, against Python's exact arithmetic."""

import bisect
import datetime
import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import ragged

TOP = 2**63 - 1
NAT = -(2**63)
YEAR = 365 * 86_400 * 10**9
END = datetime.datetime(9999, 12, 31)
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "3s": 3 * 10**9, "2s": 2 * 10**9, "ns": 1}
SORTED = {
    "i8": [NAT, NAT + 1, -(2**53) - 1, -1, 0, 2**53, 2**53 + 1, 2**60, 2**60 + 1, TOP],
    "u8": [0, 1, 2**53 + 1, 2**60, 2**60 + 2, TOP, 2**63, 2**63 + 1, 2**64 - 1],
    "i1": [-128, -1, 0, 127],
    "f8": [-math.inf, -(2.0**63), -(2.0**53), -0.5, 0.0, 0.5, 2.0**53, 2.0**60, 2.0**63, 2.0**64],
    "M8[ns]": [-TOP, -(10**9) - 1, -(10**9), 0, 1, 10**9, TOP - 1, TOP],
    "M8[s]": [-(10**11), -9223372037, -9223372036, -1, 0, 1, 9223372036, 9223372037, 10**11],
    "M8[D]": [-700_000, -1, 0, 106_751, 106_752, 2_900_000],
    "m8[2s]": [-3, 0, 1, 3, 4],
    "m8[3s]": [-2, 0, 1, 2],
}
PAIRS = [
    *itertools.permutations(["i8", "u8", "f8"], 2),
    ("u8", "i1"),
    ("M8[ns]", "M8[s]"),
    ("M8[s]", "M8[ns]"),
    ("M8[ns]", "M8[D]"),
    ("m8[2s]", "m8[3s]"),
]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def sample(dtype):
    """Sorted items, and their values as Python numbers."""
    scale = NANOSECONDS[dtype[3:-1]] if "[" in dtype else 1
    return np.array(SORTED[dtype], dtype), [x * scale for x in SORTED[dtype]]


def row(on, data):
    return on.rows(data, [len(data)])


def durations(on, rows):
    return on.rows(np.array([*itertools.chain(*rows)], "i8").view("m8[ns]"), [*map(len, rows)])


def counts(on, result):
    return (
        on.host(result.data if isinstance(result, ragged.RaggedArray) else result)
        .view("i8")
        .tolist()
    )


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_comparisons_across_dtypes(on, first, second):
    (x, xs), (y, ys) = sample(first), sample(second)
    a, b = row(on, x.repeat(len(y))), row(on, np.tile(y, len(x)))
    for op in COMPARISONS:
        assert on.list(op(a, b).data) == [op(p, q) for p in xs for q in ys]
    for scalar, q in zip(y, ys, strict=True):
        assert on.list((row(on, x) < scalar).data) == [p < q for p in xs]
        assert on.list(row(on, x).find(scalar)) == [[*xs, q].index(q)]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_searches_across_dtypes(on, first, second):
    (x, xs), (y, ys) = sample(first), sample(second)
    a, b = row(on, x), row(on, y)
    assert a.searchsorted(b).tolist() == [[bisect.bisect_left(xs, q) for q in ys]]
    assert a.searchsorted(b, "right").tolist() == [[bisect.bisect_right(xs, q) for q in ys]]
    for found in (a.isin(b), np.isin(a, b), np.isin(a, y.repeat(20))):
        assert found.tolist() == [[p in ys for p in xs]]


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8"])
def test_python_numbers(on, dtype):
    x, xs = sample(dtype)
    a = row(on, x)
    for q in (-1, 0.5, 2**53 + 1, 2.0**53, 2**60 + 2, 2.0**63, 2**63 + 1, 2**64):
        assert on.list(a.searchsorted(q)) == [bisect.bisect_left(xs, q)]
        assert on.list(a.find(q)) == [[*xs, q].index(q)]
        assert np.isin(a, q).tolist() == (a == q).tolist() == [[p == q for p in xs]]
        assert np.less(q, a).tolist() == [[q < p for p in xs]]
    assert np.isin(a, [0, 2**63 + 1]).tolist() == [[p in (0, 2**63 + 1) for p in xs]]


def test_nan_and_nat_equal_nothing(on):
    ints, nans = on.array([[0, TOP]]), on.array([[math.nan] * 2])
    dates, nats = row(on, np.array([0, NAT], "M8[ns]")), row(on, np.array([NAT] * 2, "M8[s]"))
    for a, b in ((ints, nans), (dates, nats)):
        for op in COMPARISONS:
            assert op(a, b).tolist() == op(b, a).tolist() == [[op is operator.ne] * 2]
        assert not a.isin(b).any() and not np.isin(a, b).any()
    assert ints.searchsorted(nans).tolist() == [[2, 2]]
    assert dates.searchsorted(nats).tolist() == [[1, 1]]


def test_array_equal(on):
    assert ragged.array_equal(on.array([[2**60]]), on.array([[2.0**60]]))
    assert not ragged.array_equal(on.array([[2**60 + 1]]), on.array([[2.0**60]]))
    far = np.array([10**11], "M8[s]")
    wrapped = (far.view("i8") * 10**9).view("M8[ns]")
    assert not ragged.array_equal(row(on, far), row(on, wrapped))


def test_fills_and_indices_are_not_rounded(on):
    pairs = on.rows(np.zeros((1, 2), "u8"), [1])
    assert pairs.shift_left(fill=[2**63 + 1, 5]).tolist() == [[[2**63 + 1, 5]]]
    with pytest.raises(ValueError, match="does not fit"):
        pairs.shift_left(fill=[2**63 + 1, 0.5])
    a = on.array([[1, 2], [3]], "u8")
    assert on.list(a.pick(on([2**64 - 1, 0], "u8"), fill=2**64 - 2)) == [2**64 - 2, 3]
    assert np.where(a > 1, 2**63 + 1, a).tolist() == [[1, 2**63 + 1], [2**63 + 1]]
    assert np.clip(a, 2**60 + 1, 2**63 + 1).tolist() == [[2**60 + 1] * 2, [2**60 + 1]]


def test_a_distant_date_serves_as_a_bound(on):
    x = np.array(["2024-03-01", "NaT", "1700-01-01"], "M8[ns]")
    a, start = row(on, x), datetime.date(1, 1, 1)
    for end in (END, pd.Timestamp(END), np.datetime64("9999"), np.datetime64("9999-12")):
        assert (a < end).tolist() == (end >= a).tolist() == [[True, False, True]]
        assert on.list(a.sort().searchsorted(end)) == [2]
        assert counts(on, np.clip(a, start, end)) == x.view("i8").tolist()
    assert np.isin(a, [END, datetime.datetime(2024, 3, 1)]).tolist() == [[True, False, False]]
    assert counts(on, np.where(a > END, END, a)) == x.view("i8").tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.maximum(a, END),
        lambda a: np.where(a == a, END, a),
        lambda a: a - END,
        lambda a: a + datetime.timedelta(days=100_000),
        lambda a: a - a[:, ::-1],
        lambda a: a.diff(),
        lambda a: (a - np.datetime64(0, "s")) * 2,
        lambda a: a.concat(END),
        lambda a: a.concat(a.astype("M8[s]") + np.timedelta64(10**11, "s")),
        lambda a: a.shift_left(fill=END),
        lambda a: a.max(1, fill=END),
        lambda a: a.to_padded(fill=np.datetime64("9999")),
    ],
)
def test_a_time_that_does_not_fit_is_refused(on, call):
    with pytest.raises(ValueError, match="does not fit in .*astype"):
        call(row(on, np.array(["1700-01-01", "2200-01-01"], "M8[ns]")))


def test_nat_does_not_hide_an_overflow(on):
    a = durations(on, [[NAT, -TOP]])
    with pytest.raises(ValueError, match="coarser unit"):
        a + a
    assert counts(on, a - a) == [NAT, 0]


def test_diff_ignores_the_step_between_rows(on):
    a = durations(on, [[-TOP, 5 - TOP], [], [TOP, TOP - 1, NAT]])
    assert counts(on, a.diff()) == [5, -1, NAT]


LONG = [[YEAR] * 400, [TOP] * 3, [-TOP, -TOP, 1 - TOP], [-TOP, TOP - 1], [1, 2**60 + 4], [-1, -2]]


def mean_of(items):
    return NAT if NAT in items or not items else int(Fraction(sum(items), len(items)))


def test_means_of_durations(on):
    rows = [*LONG, [], [TOP, NAT]]
    a = durations(on, rows)
    assert counts(on, a.mean(1)) == [*map(mean_of, rows)]
    assert counts(on, np.nanmean(a, 1))[-1] == TOP
    assert a[:2].mean().astype("i8") == mean_of(rows[0] + rows[1])
    assert counts(on, a[:2].mean(0))[:4] == [mean_of([YEAR, TOP])] * 3 + [YEAR]
    windows = [x[max(t - 2, 0) : t + 1] for x in rows for t in range(len(x))]
    assert counts(on, a.rolling(3, "mean")) == [*map(mean_of, windows)]


@pytest.mark.parametrize("q", [0, 0.25, 0.5, 1])
def test_quantiles_of_durations(on, q):
    def exact(items):
        whole, share = divmod(Fraction(q) * (len(items) - 1), 1)
        low, high = items[whole], items[min(whole + 1, len(items) - 1)]
        return math.floor(low + (high - low) * share)

    assert counts(on, durations(on, LONG).quantile(q, 1)) == [exact(sorted(x)) for x in LONG]


@pytest.mark.parametrize(
    "call", [lambda a: a.sum(1), lambda a: a.cumsum(1), lambda a: a.rolling(400, "sum")]
)
def test_sums_of_durations(on, call):
    for items in ([YEAR] * 400, [TOP, 1], [-TOP, -1]):
        with pytest.raises(ValueError, match="coarser unit"):
            call(durations(on, [items]))
    assert counts(on, call(durations(on, [[TOP - 1, 1]])))[-1] == TOP
    assert counts(on, call(durations(on, [[NAT, TOP, TOP]])))[-1] == NAT
