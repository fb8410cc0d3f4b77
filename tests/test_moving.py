"""reverse, the shifts, first and last items, and concat, against Python's lists."""

import numpy as np
import pytest
from helpers import (
    BFLOAT16,
    EXAMPLE,
    NESTED,
    SHAPES,
    assert_rows,
    assert_same,
    at_axis,
    lengths_strategy,
    nested_lists,
    random_bytes,
    split,
)
from hypothesis import given
from hypothesis import strategies as st

import ragged
from ragged.backends.cuda import remap as cuda_remap

PADDED_FIELDS = np.dtype([("a", "u1"), ("b", "f4")], align=True)
ITEMS = [
    ("u1", ()), (BFLOAT16, ()), ("f4", ()), ("M8[s]", ()), ("c16", ()), ("V3", ()), ("u1", (3,)),
    ("f4", (3,)), ("f4", (20,)), ("f4", (0,)), (PADDED_FIELDS, ()),
]  # fmt: skip


def shifted(row, n, fill):
    """Left if `n` is positive."""
    out = np.empty_like(row)
    out[...] = fill
    n = max(-len(row), min(n, len(row)))
    out[max(-n, 0) : len(row) - max(n, 0)] = row[max(n, 0) : len(row) + min(n, 0)]
    return out


def check_every_method(on, lengths, dtype="f4", item=()):
    data, other = (random_bytes(sum(lengths), dtype, item, seed) for seed in (0, 1))
    a, b = on.rows(data, lengths), on.rows(other, lengths[::-1])
    if data.dtype.names:  # NumPy would not copy the gaps between fields
        data, other = data.view("V8"), other.view("V8")
    rows, zero = split(data, lengths), np.zeros(item, data.dtype)

    def check(result, wanted):
        assert result.dtype == np.dtype(dtype)
        result = on.host(result)
        assert_rows(result.with_data(result.data.view(data.dtype)), wanted, data)

    check(a.reverse(), [row[::-1] for row in rows])
    check(a.shift_left(), [shifted(row, 1, zero) for row in rows])
    check(a.shift_right(), [shifted(row, -1, zero) for row in rows])
    check(a.shift_right(3), [shifted(row, -3, zero) for row in rows])
    pairs = zip(rows, split(other, lengths[::-1]), strict=True)
    check(a.concat(b), [np.concatenate(pair) for pair in pairs])
    for result, index in ((a.last_valid(), -1), (a.first_valid(), 0)):
        wanted = np.array([row[index] if len(row) else zero for row in rows], data.dtype)
        assert_same(on.host(result).view(data.dtype), wanted.reshape((len(rows), *item)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("item", [(), (20,)])
def test_shapes(on, shape, item):
    check_every_method(on, [n // 8 if item and n > 99 else n for n in SHAPES[shape]], item=item)


@pytest.mark.parametrize(("dtype", "item"), ITEMS, ids=str)
def test_item_types(on, dtype, item):
    check_every_method(on, [0, 3, 1, 0, 700, 33, 2, 0] + [2, 5] * 150, dtype, item)


def test_items_wider_than_a_tile(on):
    check_every_method(on, [2, 0, 3], "f4", (20_001,))


@given(lengths=lengths_strategy)
def test_any_lengths(on, lengths):
    check_every_method(on, lengths)


@pytest.mark.cuda
@pytest.mark.parametrize("item", [(), (3,)])
def test_64_bit_kernels(gpu, monkeypatch, item):
    monkeypatch.setattr(cuda_remap, "NARROW_BELOW", 0)
    check_every_method(gpu, SHAPES["tile edges"], item=item)


def test_views_that_are_not_aligned_to_their_items(on):
    data = random_bytes(41, "f4")
    a = ragged.RaggedArray.from_lengths(on(data)[1:].reshape(10, 4), [3, 7])
    rows = split(data[1:].reshape(10, 4), [3, 7])
    assert_rows(on.host(a.reverse()), [row[::-1] for row in rows], rows[0])


@given(data=st.data(), lengths=lengths_strategy)
def test_shift_by_row(on, data, lengths):
    counts = st.sampled_from([0, 1, 2, 5, 70, 2**63 - 1])
    n = data.draw(st.lists(counts, min_size=len(lengths), max_size=len(lengths)))
    values = random_bytes(sum(lengths), "i4")
    a, pairs = on.rows(values, lengths), list(zip(split(values, lengths), n, strict=True))
    assert_rows(on.host(a.shift_left(n, -1)), [shifted(r, k, -1) for r, k in pairs], values)
    right = a.shift_right(on(n, "uint64"), -1)
    assert_rows(on.host(right), [shifted(r, -k, -1) for r, k in pairs], values)


@pytest.mark.parametrize("n", [10**9, 10**12, 10**15])
def test_a_shift_far_past_the_data_reads_nothing_there(on, n):
    a = on.array([range(50)] * 3, "i4")
    assert a.shift_right(n, 9).tolist() == a.shift_left(n, 9).tolist() == [[9] * 50] * 3


@pytest.mark.parametrize("on", ["numba"], indirect=True)
@pytest.mark.parametrize("item", [3, 64, 320])
def test_results_large_enough_to_be_written_past_the_cache(on, item):
    lengths = [size // item for size in (70_001, 0, 9_000_000, 400, 16_500, 15_000_001, 20_000)]
    data = random_bytes(sum(lengths) * item, "u1").reshape(-1, item)
    a, rows = on.rows(data, lengths), split(data, lengths)
    assert_rows(a.reverse(), [row[::-1] for row in rows], data)
    assert_rows(a.concat(a), [np.concatenate([row, row]) for row in rows], data)
    assert_rows(a.take([5, 0, 2, 6]), [rows[i] for i in (5, 0, 2, 6)], data)
    assert_rows(a.slice(1, None, 2), [row[1::2] for row in rows], data)


@pytest.mark.parametrize("on", ["numba"], indirect=True)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8"])
def test_fills_large_enough_to_be_written_past_the_cache(on, dtype):
    lengths = [1, 0, 6_000_003 // np.dtype(dtype).itemsize, 70_001, 3, 29]
    data = np.random.default_rng(0).integers(0, 99, sum(lengths)).astype(dtype)
    a, wanted = on.rows(data, lengths), np.full((len(lengths), max(lengths)), 101, dtype)
    wanted[np.arange(max(lengths)) < np.c_[lengths]] = data
    assert np.array_equal(a.to_padded(fill=101), wanted)
    per_row = np.arange(len(lengths), dtype=dtype)
    assert np.array_equal((a + per_row[:, None]).data, data + per_row.repeat(lengths))


def test_shift_extremes(on):
    a = on.array(EXAMPLE, "i4")
    assert a.shift_left(0).tolist() == EXAMPLE
    assert (
        a.shift_right(10**30, 9).tolist()
        == a.shift_left(10**30, 9).tolist()
        == [[9] * 2, [], [9] * 3]
    )
    with pytest.raises(ValueError, match="at least 0, not -1"):
        a.shift_left(-1)
    with pytest.raises(ValueError, match=r"n\[2\] is -4"):
        a.shift_left(on([1, 1, -4]))
    with pytest.raises(ValueError, match="each of the 3 rows"):
        a.shift_left([1, 1])
    with pytest.raises(TypeError, match="integers"):
        a.shift_left(1.5)


def test_a_fill_may_be_an_item(on):
    a = on.array([np.arange(6, dtype="i4").reshape(2, 3), []])
    assert a.shift_left(fill=[7, 8, 9]).tolist() == [[[3, 4, 5], [7, 8, 9]], []]
    assert on.list(a.last_valid(fill=[7, 8, 9])) == [[3, 4, 5], [7, 8, 9]]
    assert on.list(a.first_valid(fill=-1)) == [[0, 1, 2], [-1, -1, -1]]
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        a.last_valid(fill=[1, 2])


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("uint16", -100), ("int32", np.nan), ("int32", 0.5), ("float16", 1e9), ("int64", 2**63),
        ("bool", 2), ("float32", 1j), ("float32", 10**400), (BFLOAT16, 1e39),
        ("S2", "abc"), ("M8[D]", "2020-01-01T05"), ("float32", "1"), ("i1,f4", (300, 0.5)),
        ("int64", float(2**63)), ("uint8", np.int8(-1)),
    ],
    ids=lambda x: str(x)[:20],
)  # fmt: skip
def test_fills_that_do_not_fit(on, dtype, fill):
    with pytest.raises(ValueError, match="does not fit"):
        on.rows(np.zeros(1, dtype), [1, 0]).last_valid(fill)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("float16", 0.1), ("float32", -np.inf), ("float32", np.nan), ("uint64", 2**64 - 1),
        ("int32", 3.0), ("bool", True), ("c16", 1 + 2j), (BFLOAT16, -1.5), ("S2", b"ab"),
        ("M8[D]", "2020-01-01"), ("M8[D]", "NaT"), ("m8[s]", 5), ("i4,f4", (3, 0.5)),
        ("float64", 10**30), ("float32", -0.0),
    ],
    ids=str,
)  # fmt: skip
def test_fills_that_fit(on, dtype, fill):
    got = on.host(on.rows(np.zeros(1, dtype), [1, 0]).last_valid(fill))
    assert_same(got[1:], np.array([fill], dtype))


def test_nan_is_a_valid_item(on):
    assert np.isnan(on.list(on.array([[1.0, np.nan]]).last_valid())[0])


@given(rows=nested_lists(3), axis=st.sampled_from([1, 2, 3]))
def test_every_ragged_axis(on, rows, axis):
    a, fill = on.array(rows, "i8", levels=3), 0 if axis == 3 else []

    def check(result, function):
        assert result.tolist() == at_axis(function, rows, axis)

    check(a.reverse(axis=axis - 4), lambda row: row[::-1])
    check(a.shift_left(axis=axis), lambda row: row[1:] + [fill] * min(1, len(row)))
    check(a.shift_right(2, axis=axis), lambda row: [fill] * min(2, len(row)) + row[:-2])
    check(a.last_valid(axis=axis), lambda row: row[-1] if row else fill)
    check(a.first_valid(axis=axis), lambda row: row[0] if row else fill)
    check(a.concat(a.reverse(axis=axis), axis=axis), lambda row: row + row[::-1])


def test_bad_axes(on):
    a = on.array(NESTED)
    with pytest.raises(np.exceptions.AxisError):
        a.reverse(axis=3)
    with pytest.raises(ValueError, match="ragged axis"):
        a.reverse(axis=0)
    with pytest.raises(ValueError, match="empty sub-row"):
        a.shift_left(fill=5, axis=1)


def test_concat_scalars_and_dense(on):
    a = on.array(EXAMPLE, "i4")
    framed = ragged.concatenate([101, a, 102], axis=1)
    assert framed.tolist() == [[101, *row, 102] for row in EXAMPLE] and framed.dtype == np.int32
    assert a.concat(on([[8, 9]], "i4")).tolist() == [[*row, 8, 9] for row in EXAMPLE]
    assert a.concat(on([[1], [2], [3]], "i4")).tolist() == [[2, 7, 1], [2], [5, 1, 8, 3]]
    assert a.concat(on(np.zeros((3, 0), "i4"))).tolist() == a.concat().tolist() == EXAMPLE
    assert a[:0].concat(5).tolist() == []
    assert on.array([np.ones((1, 2), "i4")]).concat(3).tolist() == [[[1, 1], [3, 3]]]


def test_concat_many_operands(on):
    a = on.array(EXAMPLE, "i4")
    assert a.concat(*[a, 0] * 10).tolist() == [row + [*row, 0] * 10 for row in EXAMPLE]


def test_concat_promotes(on):
    joined = on.array([[1], []], "i2").concat(on.array([[0.5], [2]], "f4"))
    assert joined.dtype == np.float32 and joined.tolist() == [[1, 0.5], [2]]


def test_concat_rows_and_features(on):
    a = on.array(NESTED)
    assert (
        ragged.concatenate([a, a[:0], a.reverse()[2:]]).tolist()
        == NESTED + a.reverse().tolist()[2:]
    )
    x, y = random_bytes(5, "f4", (2, 3)), random_bytes(5, "f4", (2, 1), 1)
    for axis, left, right in ((-1, x, y), (2, x, x[:, :1])):
        joined = on.rows(left, [2, 0, 3]).concat(on.rows(right, [2, 0, 3]), axis=axis)
        assert_same(on.host(joined.data), np.concatenate([left, right], axis - (axis > 0)))


def test_concat_errors(on):
    a, wide = on.array(EXAMPLE, "u1"), on.rows(np.ones((5, 2)), [2, 0, 3])
    for call, message in [
        (lambda: a.concat(a[:2]), r"\(3, None\) and \(2, None\)"),
        (lambda: a.concat(wide), "other axes must match"),
        (lambda: a.concat(-100), "does not fit"),
        (lambda: a.concat(on([1, 2, 3])), r"\(3 or 1, width\)"),
        (lambda: a.concat(1, axis=0), "innermost"),
        (lambda: wide.concat(on.rows(np.ones((5, 2)), [2, 1, 2]), axis=2), "row 1 has 0"),
        (lambda: ragged.concatenate([]), "at least one"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("left", "right", "wanted"),
    [("i4", "f4", "f8"), ("u1", "i1", "i2"), ("i8", "f2", "f8"), ("f2", "i2", "f4")],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_concat_promotes_by_kind_as_well_as_size(on, left, right, wanted, axis):
    values = [np.iinfo(t).max if np.dtype(t).kind != "f" else 0.5 for t in (left, right)]
    joined = on.array([values[:1]], left).concat(on.array([values[1:]], right), axis=axis)
    assert_same(on.host(joined.data), np.array(values, wanted))
