"""Reductions, scans and softmax, against NumPy applied row by row."""

import warnings

import numpy as np
import pytest
from helpers import (
    ARITHMETIC,
    NESTED,
    SHAPES,
    assert_close,
    assert_same,
    is_float,
    lengths_strategy,
    random_values,
    split,
)
from hypothesis import given

from ragged.backends.numba import schedule

REDUCTIONS = [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "min",
    "max",
    "argmin",
    "argmax",
    "any",
    "all",
    "logsumexp",
]
NEED_FILL = ("min", "max", "argmin", "argmax")
INF, NAN = np.inf, np.nan


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    """So that the host cuts the tests' longer rows between threads."""
    monkeypatch.setattr(schedule, "PIECE_ELEMENTS", 1000)


def numpy_result(name, row, axis=0):
    """NumPy's answer, with half types accumulated in float32."""
    dtype = row.dtype
    if name in ("logsumexp", "softmax", "log_softmax") and not is_float(dtype):
        row = row.astype(dtype := float)
    half = is_float(dtype) and row.itemsize == 2
    row = row.astype("f4") if half else row
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name == "logsumexp":
            result = np.logaddexp.reduce(row.astype(float), axis, initial=-INF).astype(row.dtype)
        elif name.endswith("softmax"):
            shifted = row - row.max(axis, keepdims=True, initial=-INF)
            totals = np.exp(shifted).sum(axis, keepdims=True, dtype=float).astype(row.dtype)
            result = np.exp(shifted) / totals if name == "softmax" else shifted - np.log(totals)
        elif name in NEED_FILL and not len(row):
            result = np.ones(row.shape[1:], int if "arg" in name else row.dtype)
        else:
            result = getattr(np, name)(row, axis)
        return result.astype(dtype) if half and result.dtype == "f4" else result


def check(on, names, data, lengths):
    a, rows = on.rows(data, lengths), split(data, lengths)
    size = float(np.abs(data[np.isfinite(data)].astype(float)).max(initial=0))
    for name in names:
        like = np.asarray(numpy_result(name, np.ones((1, *data.shape[1:]), data.dtype)))
        results = [numpy_result(name, row) for row in rows]
        if name in REDUCTIONS:
            got = getattr(a, name)(axis=1, fill=1 if name in NEED_FILL else None)
            wanted = np.array(results, like.dtype).reshape(len(rows), *like.shape)
        else:
            got, wanted = getattr(a, name)(axis=1).data, np.concatenate([like[:0], *results])
        scale = {
            "sum": max(lengths, default=0) ** 0.5,
            "cumsum": max(lengths, default=0) ** 0.5,
            "softmax": 0,
            "prod": 0,
            "cumprod": 0,
        }
        assert_close(on.host(got), wanted, size * scale.get(name, 1))


EVERYTHING = [*REDUCTIONS, "cumsum", "cumprod", "softmax", "log_softmax"]


@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_every_dtype(on, dtype):
    lengths = [0, 3, 1, 0, 40, 9, 2, 0]
    check(on, EVERYTHING, random_values(sum(lengths), dtype), lengths)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("dtype", "names"),
    [("i4", ["sum", "prod", "min", "argmax", "cumsum"]), ("f8", EVERYTHING)],
    ids=["i4", "f8"],
)
def test_shapes(on, shape, dtype, names):
    check(on, names, random_values(sum(SHAPES[shape]), dtype), SHAPES[shape])


@pytest.mark.parametrize("on", ["numba", "numba-one-thread"], indirect=True)
@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f2", "f4"])
def test_tiny_rows_with_odd_values_among_a_few_long_ones(on, dtype):
    rng = np.random.default_rng(0)
    lengths = rng.permutation([*range(10)] * 90 + [0, 1, 2] * 300 + [33, 1500])
    data = random_values(lengths.sum(), dtype)
    if is_float(dtype):
        data[rng.integers(0, 2000, 90)] = rng.choice([NAN, INF, -INF, 0, -0.0], 90)
    names = [name for name in EVERYTHING if "prod" not in name]
    check(on, names if is_float(dtype) else names[:-4], data, lengths)


@pytest.mark.parametrize("item", [(3,), (2, 20), (1,), (0,)])
def test_wide_items(on, item):
    lengths = [0, 3, 1100, 0, 0, 127, *[2, 0, 5] * 40]
    names = ["sum", "var", "max", "argmin", "cumsum", "softmax", "logsumexp"]
    check(on, names, random_values(sum(lengths), "f8", item), lengths)
    check(on, ["sum"], random_values(sum(lengths), "i2", item), lengths)


@given(lengths=lengths_strategy)
def test_any_lengths(on, lengths):
    check(
        on,
        ["sum", "max", "argmin", "cumsum", "softmax"],
        random_values(sum(lengths), "f4"),
        lengths,
    )


@pytest.mark.parametrize("on", ["numba", "numba-small"], indirect=True)
@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_rows_that_end_at_every_place_in_a_simd_vector(on, dtype):
    lengths = [*range(131), *range(9, -1, -1)]
    data = random_values(sum(lengths), dtype)
    check(on, ["sum", "mean", "min", "max", "softmax"], data, lengths)


@pytest.mark.parametrize("on", ["numba", "numba-small"], indirect=True)
@pytest.mark.parametrize(("dtype", "odd"), [("f4", NAN), ("f8", -INF), ("i1", -128), ("?", False)])
def test_one_odd_item_at_every_place_in_a_row(on, dtype, odd):
    rows = np.ones((101, 100), dtype)
    np.fill_diagonal(rows, odd)
    check(on, ["sum", "min", "max", "all", "argmin", "softmax"], rows.ravel(), [100] * 101)


@pytest.mark.parametrize(("dtype", "odd"), [("f4", NAN), ("f8", INF), ("i1", -128), ("?", False)])
def test_the_first_extreme_of_a_long_row_wins(on, dtype, odd):
    places = [[0, 2002], [999, 1000], [1000, 2000], [2002], []]
    rows = np.ones((len(places), 2003), dtype)
    for row, own in zip(rows, places, strict=True):
        row[own] = odd
    check(on, ["argmin", "argmax"], np.r_[rows[0, :3], rows.ravel()], [3, 0, *[2003] * len(rows)])


def test_more_tiles_than_one_round_of_carries(on):
    lengths = [128 * 4200, 5]
    data = np.random.default_rng(0).integers(0, 9, (sum(lengths), 9), np.int16)
    assert on.list(on.rows(data, lengths).sum(1)) == [
        row.sum(0).tolist() for row in split(data, lengths)
    ]


def test_nan_inf_and_signed_zeros(on):
    rows = [
        [NAN, 1],
        [1, NAN, 5, NAN],
        [INF, 1],
        [INF, -INF],
        [-INF, -INF],
        [-INF, 0],
        [-0.0],
        [2, 3],
    ]
    data, lengths = np.concatenate(rows).astype("f4"), list(map(len, rows))
    check(on, EVERYTHING, data, lengths)
    zeros = on.array([[-0.0, -0.0]], "f4")
    for name in ("sum", "mean", "prod", "min", "cumsum"):
        got = on.host(getattr(zeros, name)(axis=1))
        assert_same(np.signbit(got[0]), np.signbit(getattr(np, name)(np.float32([-0.0, -0.0]))))


def test_faults_seen_in_other_libraries(on):
    assert on.list(on.array([[4, 1], [], [7], []]).sum(1)) == [5, 0, 7, 0]
    with pytest.raises(ValueError, match="row 0 is empty.*fill"):
        on.array([[], [6, 2]]).max(1)
    assert on.list(on.array([[], [6, 2]]).max(1, fill=-1)) == [-1, 6]
    assert on.list(on.array([[9, 9], [1, 5], [7, 2]])[1:].argmax(1)) == [1, 0]
    assert on.list(on.array([[2], [3, 4], [50]])[:2].sum(1)) == [2, 7]
    assert on.list(on.array([[60000, 60000], [3]], "u2").mean(1)) == [60000, 3]
    assert on.array([[INF, 1], [2, 3]]).cumsum(1).tolist() == [[INF, INF], [2, 5]]
    assert on.array([[900.0, 900.0], [-900.0, -900.0]]).softmax().tolist() == [[0.5, 0.5]] * 2
    assert on.list(on.array([[0.5, 4], [3, -7.5]]).min(1)) == [0.5, -7.5]
    assert on.array([[[1, 2], [3]], [], [[4]]]).sum(axis=2).tolist() == [[3, 3], [], [4]]


@pytest.mark.parametrize("item", [(), (3,)])
def test_long_float32_rows_are_accurate(on, item):
    data = np.full((600_000, *item), 0.1, "f4")
    a = on.rows(data, [len(data)])
    np.testing.assert_allclose(on.host(a.sum(1)), len(data) * float(data.flat[0]), 3e-7)
    assert_same(on.host(a.sum(1)), on.host(a.sum(1)))


@pytest.mark.parametrize("odd", [NAN, INF, -INF])
def test_softmax_of_long_rows_that_are_not_finite(on, odd):
    data = random_values(9000, "f4")
    data[:2500] = odd
    check(on, ["softmax"], data, [2100, 3900, 3000])


@pytest.mark.parametrize("odd", [NAN, INF, -INF])
def test_softmax_keeps_an_items_elements_apart(on, odd):
    data = random_values(9000, "f4").reshape(-1, 3)
    data[:1000, 1] = data[2990, 0] = odd
    check(on, ["softmax"], data, [5, 0, 700, 2280, 15])


def test_small_shares_keep_their_precision(on):
    gaps = np.linspace(-85, 0, 4001).astype("f4")
    a = on.rows(np.stack([gaps, gaps * 0], 1).ravel(), [2] * len(gaps))
    shares = np.exp(gaps.astype(float)) / (1 + np.exp(gaps.astype(float)))
    assert_close(on.host(a.softmax().first_valid()), shares.astype("f4"))


def test_variance_does_not_cancel(on):
    a = on.array([[1e6 + 1, 1e6 + 2, 1e6 + 3], [4]], "f4")
    assert_close(on.host(a.var(1)), np.float32([2 / 3, 0]))
    assert_close(on.host(a.std(1, ddof=1)), np.float32([1, NAN]))


def test_no_row_affects_another(on):
    data, lengths = random_values(9000, "f4"), [4000, 5000]
    loud = np.concatenate([data[:4000] * 1e30, data[4000:]])
    loud[3999] = NAN
    for name in ("sum", "cumsum", "softmax"):
        quiet, noisy = (
            on.host(getattr(on.rows(x, lengths), name)(axis=1))[1] for x in (data, loud)
        )
        assert_same(quiet, noisy)


@pytest.mark.parametrize("discount", [0.9, -0.5, 1, 0])
@pytest.mark.parametrize("reverse", [False, True])
def test_discount(on, discount, reverse):
    lengths = [0, 5, 5000, 1]
    data, wanted = random_values(sum(lengths), "f8"), []
    for row in split(data, lengths):
        totals = [0]
        for x in row[::-1] if reverse else row:
            totals.append(x + discount * totals[-1])
        wanted += totals[:0:-1] if reverse else totals[1:]
    got = on.rows(data, lengths).cumsum(1, discount=discount, reverse=reverse)
    assert_close(on.host(got.data), wanted, 100)


def test_discount_keeps_infinities_and_zeros(on):
    assert on.array([[INF] + [0] * 5000]).cumsum(1, discount=0.5).tolist() == [[INF] * 5001]
    assert on.array([[0] * 5000 + [1]]).cumsum(1, discount=2).tolist() == [[0] * 5000 + [1]]


def test_item_axes_and_everything(on):
    data = random_values(5, "f8", (2, 3))
    a = on.rows(data, [2, 0, 3])
    for name in EVERYTHING:
        for axis in (2, -1):
            assert_close(
                on.host(getattr(a, name)(axis=axis).data), numpy_result(name, data, axis % 4 - 1), 1
            )
    for name in REDUCTIONS:
        total = getattr(a, name)()
        assert isinstance(total, np.generic)
        assert_close(total, numpy_result(name, data.ravel()), 1)
    assert_close(on.host(a.cumsum()), data.cumsum(), 1)
    assert a[:0].sum() == 0 and a[:0].max(fill=-1) == -1


def test_keepdims_broadcasts_at_any_depth(on):
    a = on.array(NESTED)
    assert (a - a.min(2, keepdims=True, fill=0)).tolist() == [
        [[0, 1], [0]],
        [],
        [[0], [], [0, 1, 2]],
        [[]],
    ]
    assert a.sum(keepdims=True).shape == (1, 1, 1) and a.sum(2, keepdims=True).shape == (4, None, 1)
    wide = on.rows(np.ones((3, 2)), [1, 2])
    assert wide.sum(1, keepdims=True).shape == (2, 1, 2) and wide.sum(2, keepdims=True).shape == (
        2,
        None,
        1,
    )
    assert on.list(on.rows(np.ones((1, 2)), [0, 1]).mean(1, fill=[7, 8])) == [[7, 8], [1, 1]]


def test_errors(on):
    a = on.array(NESTED)
    for call, error, message in [
        (lambda: a.cumsum(1), ValueError, "flatten"),
        (lambda: a.cumsum(0), ValueError, "innermost row\\.$"),
        (lambda: a.sum(3), np.exceptions.AxisError, "out of bounds"),
        (lambda: a.argmax(2), ValueError, "row 3 is empty"),
        (lambda: a[:0].min(), ValueError, "array is empty"),
        (lambda: a.max(2, fill=0.5), ValueError, "does not fit"),
        (lambda: a.cumsum(reverse=True), ValueError, "needs an axis"),
        (lambda: a.cumsum(2, discount=[1]), TypeError, "real number"),
        (lambda: a[..., None].softmax(), ValueError, "needs an axis"),
        (lambda: on.array([[1j]]).sum(), TypeError, "not complex128"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("name", ["var", "std"])
def test_ddof_beyond_a_rows_length_divides_by_zero_as_numpy_does(on, name):
    a = on.array([[1.0, 3.0], [5.0], [], [1.0, 1.0, 1.0, 1.0]])
    assert repr(on.list(getattr(a, name)(axis=1, ddof=3))) == "[inf, nan, nan, 0.0]"
