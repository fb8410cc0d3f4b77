"""Indexing, slicing and regrouping, against Python's lists."""

import numpy as np
import pytest
from helpers import (
    EXAMPLE,
    NESTED,
    SHAPES,
    assert_rows,
    assert_same,
    at_axis,
    nested_lists,
    random_bytes,
    split,
)
from hypothesis import given
from hypothesis import strategies as st

import ragged

bounds = st.one_of(st.none(), st.integers(-5, 5), st.sampled_from([10**30, -(10**30)]))
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, -1, -3, 10**30]))


@given(rows=nested_lists(2), first=slices, second=slices, third=slices)
def test_slices_on_every_axis(on, rows, first, second, third):
    wanted = [[inner[third] for inner in row[second]] for row in rows[first]]
    assert on.array(rows, "i8", levels=2)[first, second, third].tolist() == wanted


@given(data=st.data(), rows=nested_lists(1), step=st.sampled_from([1, 2, -1]))
def test_per_row_bounds(on, data, rows, step):
    each = st.lists(st.integers(-5, 5), min_size=len(rows), max_size=len(rows))
    starts, stops, a = data.draw(each), data.draw(each), on.array(rows, "i8")
    counts = np.abs(np.array(starts, int))
    for place in (on, np.asarray):
        got = a.slice(place(starts, "i1"), place(stops, "i8"), step)
        assert got.tolist() == [
            row[i:j:step] for row, i, j in zip(rows, starts, stops, strict=True)
        ]
        pairs = list(zip(rows, counts, strict=True))
        assert a.head(place(counts)).tolist() == [row[:n] for row, n in pairs]
        assert a.tail(place(counts, "u4")).tolist() == [row[-n:] if n else [] for row, n in pairs]
        assert a.repeat(place(counts)).tolist() == [row for row, n in pairs for _ in range(n)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "item"), [("f4", ()), ("u1", (3,))])
def test_shapes(on, shape, dtype, item):
    lengths, rng = SHAPES[shape], np.random.default_rng(0)
    data = random_bytes(sum(lengths), dtype, item)
    a, rows, order = on.rows(data, lengths), split(data, lengths), rng.permutation(len(lengths))
    assert_rows(on.host(a[on(order)]), [rows[i] for i in order], data)
    assert_rows(
        on.host(a[on(order % 2 == 0)]),
        [r for r, i in zip(rows, order, strict=True) if i % 2 == 0],
        data,
    )
    for key in np.s_[1:-1, ::-1, ::3]:
        assert_rows(on.host(a[:, key]), [row[key] for row in rows], data)
    keep = rng.random(len(data)) < 0.5
    kept = [row[flags] for row, flags in zip(rows, split(keep, lengths), strict=True)]
    assert_rows(on.host(a[on.rows(keep, lengths)]), kept, data)
    assert a.positions().tolist() == [list(range(n)) for n in lengths]
    assert a.row_ids().tolist() == [[i] * n for i, n in enumerate(lengths)]


def test_rows_by_index_and_mask(on):
    a = on.array(NESTED)
    for place in (on, np.asarray, list):
        assert a[place([3, -2, 0, 0])].tolist() == [NESTED[i] for i in (3, -2, 0, 0)]
        assert a[place([True, False, True, False])].tolist() == [NESTED[0], NESTED[2]]
    assert a[[]].shape == (0, None, None) and a.take(np.array(2)).tolist() == NESTED[2]
    assert a.take([[0, 1], [2, 0]]).tolist() == [[NESTED[0], []], [NESTED[2], NESTED[0]]]
    assert on.array([[4, 5, 6], [7]]).tail(np.uint32([2, 1])).tolist() == [[5, 6], [7]]
    assert a.tail(0).tolist() == at_axis(lambda row: [], NESTED, 2)


def test_take_with_ragged_indices(on):
    table, groups = np.arange(8).reshape(4, 2), [[3, -4], [], [1]]
    for plan in (ragged.array(groups), on.array(groups)):
        assert ragged.take(on(table), plan).tolist() == [table[group].tolist() for group in groups]
        assert ragged.take(on.array(NESTED), plan).tolist() == [
            [NESTED[i] for i in g] for g in groups
        ]
    assert_same(on.host(ragged.take(on(table), on([[0, 1], [3, 3]]))), table[[[0, 1], [3, 3]]])


def test_items(on):
    a, deep = on.array([[2, 7], [4], [5, 1, 8]]), on.array(NESTED)
    assert a[2, -1].item() == 8 and deep[2, 2, 1].item() == 6
    assert on.list(a[:, -1]) == [7, 4, 8] and on.list(a[::2, 1]) == [7, 1]
    assert on.list(a[[2, 0], 1]) == [1, 7] and on.list(a[2, [0, -1]]) == [5, 8]
    assert on.list(a[:, [0, -1]]) == [[2, 7], [4, 4], [5, 8]]
    for place in (on, list):
        assert on.list(a[place([2, -3]), place([-1, 0])]) == [8, 2]
    assert deep[[0, 2], [1, 2]].tolist() == [[3], [5, 6, 7]]
    assert deep[::2, -1].tolist() == [[3], [5, 6, 7]] and on.list(deep[::2, -1, 0]) == [3, 5]
    assert deep[::2, [0, -1], :1].tolist() == [[[1], [3]], [[4], [5]]]
    assert deep[:1, :, 0].tolist() == [[1, 3]] and deep[...].tolist() == deep[()].tolist() == NESTED


@pytest.mark.parametrize(
    "key",
    [0, (1, -1), np.s_[::-1, 1:], (None, 1), (slice(None), [2, 0]), ([True, False], None)],
    ids=str,
)
def test_item_axes(on, key):
    data, key = random_bytes(5, "i2", (2, 3)), key if isinstance(key, tuple) else (key,)
    got = on.rows(data, [2, 0, 3])[(slice(None), slice(None), *key)]
    assert_same(on.host(got.data), data[(slice(None), *key)])
    assert got.lod.tolist() == [[0, 2, 2, 5]]


def test_ragged_keys_at_any_depth(on):
    a = on.array(NESTED)
    assert a[a % 2 == 0].tolist() == [[[2], []], [], [[4], [], [6]], [[]]]
    assert a[a.sum(2) > 3].tolist() == [[], [], [[4], [5, 6, 7]], []]
    assert a[ragged.array([[-1, 0], [], [2], []])].tolist() == [[[3], [1, 2]], [], [[5, 6, 7]], []]
    assert a[on.array([[], [], [], []])].tolist() == [[]] * 4


@given(
    rows=nested_lists(2),
    axis=st.sampled_from([1, 2]),
    size=st.integers(1, 4),
    start=st.integers(-3, 2),
)
def test_regrouping(on, rows, axis, size, start):
    a, fill = on.array(rows, "i8", levels=2), -1 if axis == 2 else []

    def windows(row):
        spans = [range(t + start, t + start + size) for t in range(len(row))]
        return [[row[j] if 0 <= j < len(row) else fill for j in span] for span in spans]

    chunks = a.chunk(size, axis=axis)
    assert chunks.tolist() == at_axis(
        lambda r: [r[i : i + size] for i in range(0, len(r), size)], rows, axis
    )
    assert chunks.flatten(axis + 1).tolist() == rows
    assert a.windows(size, start=start, fill=fill or 0, axis=axis).tolist() == at_axis(
        windows, rows, axis
    )
    assert a.positions(axis=axis).tolist() == at_axis(lambda row: list(range(len(row))), rows, axis)
    assert a.flatten(1).tolist() == [inner for row in rows for inner in row]
    assert on.list(a.flatten(1).flatten(1)) == on.list(a.flatten()) == on.list(a.data)


def test_expand(on):
    a = on.array(NESTED)
    assert ragged.expand(on([1, 2, 3, 4]), a).tolist() == [
        [[1, 1], [1]],
        [],
        [[3], [], [3, 3, 3]],
        [[]],
    ]
    assert ragged.expand(a.sum(2), a).tolist() == at_axis(lambda r: [sum(r)] * len(r), NESTED, 2)
    assert ragged.expand(on([[1, 2], [3, 4]]), on.array([[0], []])).tolist() == [[[1, 2]], []]


def test_errors(on):
    a = on.array(EXAMPLE)
    for call, error, message in [
        (lambda: a[[0, 3]], IndexError, "Index 3 is out of range for 3 rows"),
        (lambda: a[on([-4])], IndexError, "Index -4"),
        (lambda: a[on([2**64 - 1], "u8")], IndexError, f"Index {2**64 - 1}"),
        (lambda: a[[10**30]], IndexError, f"Index {10**30}"),
        (lambda: a[:0][on([0])], IndexError, "0 rows"),
        (lambda: ragged.take(a.data, on([5])), IndexError, "Index 5"),
        (lambda: a[:, 0], IndexError, "row 1, which is 0 long"),
        (lambda: a[0, 2], IndexError, "out of"),
        (lambda: a[on([2]), on([-4])], IndexError, "Index -4 is out of range for row 2"),
        (lambda: a[on.array([[0], [], [3]])], IndexError, "Index 3 is out of range for row 2"),
        (lambda: a[[0, 2], [0, 0, 0]], IndexError, "one length"),
        (lambda: a[[True]], IndexError, "mask of rows"),
        (lambda: a[0, 0, 0], IndexError, "Too many"),
        (lambda: a[:, None], IndexError, "new axis"),
        (lambda: a[a[:2] > 0], IndexError, "array's rows"),
        (lambda: a[a[::-1] > 0], ValueError, "equal lengths"),
        (lambda: a[1.5], TypeError, "integers"),
        (lambda: a[:, ::0], ValueError, "zero"),
        (lambda: a.head(-1), ValueError, "at least 0"),
        (lambda: a.repeat(on([1, -1, 1])), ValueError, r"counts\[1\] is -1"),
        (lambda: a.repeat([2**50] * 3), MemoryError, "shape|allocate"),
        (lambda: a.chunk(0), ValueError, "at least 1"),
        (lambda: ragged.expand(on([1]), a), ValueError, "each row"),
    ]:
        with pytest.raises(error, match=message):
            call()


def looked_up(row, index, fill, wrap):
    return row[index] if (-len(row) if wrap else 0) <= index < len(row) else fill


PICKS = [[1, -1, 2, -3, 0, 0], [0, -1], []]


@pytest.mark.parametrize("wrap", [True, False])
@pytest.mark.parametrize(
    ("rows", "dtype", "fill"),
    [
        (EXAMPLE, "i2", -9),
        ([[], [], []], "f4", 0.5),
        ([[[1, 2], [3, 4]], [], [[5, 6]]], "i8", [8, 9]),
        ([["a", "bc"], [], ["d"]], "U2", "?"),
    ],
)
def test_pick_with_a_fill(on, rows, dtype, fill, wrap):
    a = on.array(rows, dtype, levels=1)
    for index in ([-1, -1, 2], [1, 0, -(2**63)]):
        wanted = [looked_up(*pair, fill, wrap) for pair in zip(rows, index, strict=True)]
        assert on.list(a.pick(on(index), fill, wrap=wrap)) == wanted
    assert on.list(a.pick(-1, fill, wrap=wrap)) == [looked_up(row, -1, fill, wrap) for row in rows]
    for picks in (PICKS, [[], [], []]):
        wanted = [
            [looked_up(row, index, fill, wrap) for index in own]
            for row, own in zip(rows, picks, strict=True)
        ]
        for index in (on.array(picks), ragged.array(picks, "i1")):
            got = a.pick(index, fill, wrap=wrap)
            assert (on.list(got), got.dtype) == (wanted, a.dtype)


def test_pick_by_a_ragged_index(on):
    a, nested = on.array(EXAMPLE), on.array(NESTED)
    assert on.list(a.pick(on.array([[-1, 0, 0], [], [2]]))) == [[7, 2, 2], [], [8]]
    by_row = a.pick(on.array(PICKS), on([[10], [20], [30]]), wrap=False)
    assert on.list(by_row) == [[7, 10, 10, 10, 2, 2], [20, 20], []]
    assert on.list(a[:0].pick(a[:0], 0, wrap=False)) == []
    outer = on.array([[1, -1], [0], [2, 2], []])
    wanted = [[[3], []], [[]], [[5, 6, 7], [5, 6, 7]], []]
    assert on.list(nested.pick(outer, [], wrap=False, axis=1)) == wanted
    assert on.list(nested.pick(-1, [], wrap=False, axis=1)) == [[]] * 4
    assert on.list(nested.pick(on.array([[-1], [], [0], []]), axis=1)) == [[[3]], [], [[4]], []]
    inner = on.array([[[1, -1], []], [], [[0], [0], [2, 3]], [[]]])
    assert on.list(nested.pick(inner, 0, wrap=False)) == [
        [[2, 0], []],
        [],
        [[4], [0], [7, 0]],
        [[]],
    ]


def test_pick_refuses(on):
    a = on.array([[2, 7], [5]])
    for index in (on([0, -1]), on.array([[0, 1], [-1]])):
        with pytest.raises(IndexError, match="Index -1 is out of range for row 1"):
            a.pick(index, wrap=False)
    with pytest.raises(IndexError, match="Index -1 is out of range for row 0"):
        a.pick(-1, wrap=False)
    with pytest.raises(ValueError, match="same number of rows"):
        a.pick(on.array([[0]]), 0)
    with pytest.raises(ValueError, match="one list of integers for each row"):
        a.pick(on.array([[[0]], [[0]]]), 0)
    with pytest.raises(TypeError, match="must be integers"):
        a.pick(a > 2, 0)
    with pytest.raises(ValueError, match="equal lengths on axis 1"):
        on.array(NESTED).pick(on.array([[[0]], [[0]], [[0]], [[0]]]), 0)
