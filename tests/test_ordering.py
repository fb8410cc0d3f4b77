import itertools

import numpy as np
import pytest
from helpers import (
    ARITHMETIC,
    NESTED,
    SHAPES,
    assert_close,
    assert_rows,
    is_float,
    random_values,
    split,
)
from hypothesis import given
from hypothesis import strategies as st

from ragged.backends.numba import sort as numba_sort

small_rows = st.lists(st.lists(st.integers(0, 4), max_size=20), max_size=6)


def order_of(row, descending):
    values = row.tolist()
    numbers = [i for i, x in enumerate(values) if x == x]
    numbers.sort(key=values.__getitem__, reverse=descending)
    return np.array(numbers + [i for i, x in enumerate(values) if x != x], np.int64)


def check_sort(on, data, lengths):
    a, rows = on.rows(data, lengths), split(data, lengths)
    for descending in (False, True):
        orders = [order_of(row, descending) for row in rows]
        assert_rows(on.host(a.argsort(descending)), orders, np.zeros(0, np.int64))
        assert_rows(
            on.host(a.sort(descending)), [r[o] for r, o in zip(rows, orders, strict=True)], data
        )


def values_with_ties(count, dtype):
    pool = random_values(300, dtype)
    if is_float(dtype):
        pool[:60] = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf] * 10).astype(dtype)
    elif pool.dtype.kind != "b":
        pool[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return pool[np.random.default_rng(1).integers(0, 300, count)]


@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_every_dtype(on, dtype):
    lengths = [0, 3, 1, 16, 17, 17, 2100, 9, 0]
    check_sort(on, values_with_ties(sum(lengths), dtype), lengths)


@pytest.mark.parametrize("on", ["numpy"], indirect=True)
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_integers_near_the_limits_of_a_shared_sort_key(on, dtype):
    limits = np.iinfo(dtype)
    edges = [sign * 2**bits for sign in (1, -1) for bits in (0, 28, 29, 31, 60, 61, 63)]
    values = [
        edge + k for edge in edges for k in (-20, -1, 0) if limits.min <= edge + k <= limits.max
    ]
    for low, high in itertools.combinations(values, 2):
        check_sort(on, np.array([high, low, low, high, high, low, high], dtype), [2, 0, 3, 2])


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(on, shape, monkeypatch):
    monkeypatch.setattr(numba_sort, "GIANT", 4000)
    lengths = [min(n, 17_000) for n in SHAPES[shape]]
    check_sort(on, values_with_ties(sum(lengths), "f4"), lengths)


@pytest.mark.parametrize("on", ["numba"], indirect=True)
@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_rows_that_threads_share(on, dtype, monkeypatch):
    monkeypatch.setattr(numba_sort, "GIANT", 1000)
    for lengths in ([2, 1001, 300, 0, 2000], [2, 900, 0, 4000]):  # by radix, and a row at a time
        check_sort(on, values_with_ties(sum(lengths), dtype), lengths)


@pytest.mark.parametrize("on", ["numba"], indirect=True)
@pytest.mark.parametrize(
    ("dtype", "least"), [("i1", -128), ("i8", -(2**63)), ("i8", -9), ("u8", 2**63 - 9)]
)
def test_a_giant_row_of_integers_in_a_narrow_range(on, dtype, least, monkeypatch):
    monkeypatch.setattr(numba_sort, "GIANT", 1000)
    steps = np.random.default_rng(0).integers(0, 256, 2002).tolist()
    check_sort(on, np.array([least + step for step in steps], dtype), [2, 2000])


@given(rows=small_rows, k=st.integers(0, 4))
def test_against_lists(on, rows, k):
    a = on.array(rows, "i4")
    assert a[a.argsort()].tolist() == [sorted(row) for row in rows]
    assert a.unique().tolist() == [sorted(set(row)) for row in rows]
    assert a.unique_consecutive().tolist() == [
        [x for x, _ in itertools.groupby(row)] for row in rows
    ]
    assert on.list(a.find(k)) == [[*row, k].index(k) for row in rows]
    assert on.list(a.bincount(5)) == [[row.count(x) for x in range(5)] for row in rows]
    values, indices = a.topk(k)
    assert values.tolist() == a[indices].tolist() == [sorted(row)[::-1][:k] for row in rows]
    assert indices.tolist() == [order_of(np.array(row), True)[:k].tolist() for row in rows]


def test_weighted_bincount(on):
    lengths = [0, 3000, 4]
    keys, weights = (
        np.random.default_rng(0).integers(0, 7, 3004, np.uint8),
        random_values(3004, "f4"),
    )
    got = on.rows(keys, lengths).bincount(8, on.rows(weights, lengths))
    pairs = zip(split(keys, lengths), split(weights, lengths), strict=True)
    assert_close(on.host(got), np.array([np.bincount(k, w, 8) for k, w in pairs], float), 1)


def test_nan_wide_items_and_depth(on):
    a = on.array([[np.nan, 1, np.nan, np.nan]])
    assert str(a.unique().tolist()) == "[[1.0, nan]]"
    assert str(a.unique_consecutive().tolist()) == "[[nan, 1.0, nan]]"
    pairs = on.array([[[1, 2], [1, 2], [1, 3]], []], levels=1)
    assert pairs.unique_consecutive().tolist() == [[[1, 2], [1, 3]], []]
    assert on.list(pairs.find([1, 3])) == [2, 0]
    assert on.list(on.array([[1, 2]], "u1").find(-5)) == [2]
    deep = on.array(NESTED)
    assert deep.sort(descending=True).tolist() == deep.reverse().tolist()
    assert deep.find(6).tolist() == [[2, 1], [], [1, 0, 1], [0]]
    assert deep.bincount(8).shape == (4, None, 8)


def test_errors(on):
    a = on.array([[1, 5], []])
    for call, error, message in [
        (lambda: a[..., None].sort(), ValueError, "scalar items"),
        (lambda: on.array(NESTED).sort(axis=1), ValueError, "flatten"),
        (lambda: a.topk(-1), ValueError, "k must be at least 0"),
        (lambda: a.bincount(5), ValueError, "one is 5"),
        (lambda: (-a).bincount(9), ValueError, "one is -5"),
        (lambda: (a / 2).bincount(9), TypeError, "integers"),
        (lambda: a.bincount(9, a[::-1]), ValueError, "equal lengths"),
        (lambda: a.bincount(10**15), MemoryError, "shape"),
        (lambda: a.find([1, 2]), ValueError, "scalar or one item"),
        (lambda: on.array([[1j]]).sort(), TypeError, "not complex128"),
    ]:
        with pytest.raises(error, match=message):
            call()
