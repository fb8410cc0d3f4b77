"""Masks, weights, bags and indices of each row's own, against NumPy applied row by row."""

import tracemalloc

import numpy as np
import pytest
from helpers import EXAMPLE, NESTED, SHAPES, assert_close, random_values, split

import ragged

LENGTHS = SHAPES["small"] + [70]
COUNT = sum(LENGTHS)
FLAGS = np.random.default_rng(1).random(COUNT) < 0.6


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all"]
)
@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_where(on, name, dtype):
    data = (random_values(COUNT, "f8") * 3).astype(dtype)
    data[~FLAGS] = np.nan if dtype == "f4" else 99
    got = getattr(on.rows(data, LENGTHS), name)(1, where=on.rows(FLAGS, LENGTHS), fill=1)
    wanted = []
    for row, kept in zip(split(data, LENGTHS), split(FLAGS, LENGTHS), strict=True):
        value = getattr(row[kept], name)() if kept.any() else 1
        wanted.append(np.flatnonzero(kept)[value] if "arg" in name and kept.any() else value)
    assert_close(on.host(got), np.array(wanted, getattr(data, name)().dtype), 10)


def test_a_row_that_a_mask_leaves_nothing_of_is_empty(on):
    a = on.array([[1.0, np.nan, 1.0], [5.0], [-np.inf, -np.inf]])
    kept = on.array([[True, False, True], [False], [False, True]])
    assert on.list(a.argmax(1, where=kept, fill=-1)) == [0, -1, 1]
    assert on.list(a.logsumexp(1, where=kept))[1:] == [-np.inf] * 2
    assert a.softmax(where=kept).tolist()[:2] == [[0.5, 0, 0.5], [0]]
    assert a.log_softmax(where=kept).tolist()[1] == [-np.inf]
    with pytest.raises(ValueError, match="row 1 is empty"):
        a.max(1, where=kept)
    with pytest.raises(TypeError, match="must be bools"):
        a.sum(1, where=a)


@pytest.mark.parametrize("item", [(), (5,), (2, 40)])
def test_weights(on, item):
    data, weights = random_values(COUNT, "f4", item), np.abs(random_values(COUNT, "f4", seed=1))
    a, w = on.rows(data, LENGTHS), on.rows(weights, LENGTHS)
    pairs = list(zip(split(weights, LENGTHS), split(data, LENGTHS), strict=True))
    sums = np.array([np.tensordot(each, row, 1) for each, row in pairs])
    assert_close(on.host(a.sum(1, weights=w)), sums, 10)
    means = np.array(
        [total / (each.sum() or 1) for total, (each, _) in zip(sums, pairs, strict=True)]
    )
    assert_close(on.host(a.mean(1, weights=w, fill=0)), means, 1)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(on, mode):
    table, ids = random_values(11, "f4", (6,)), np.arange(COUNT, dtype="i2") * 7 % 22 - 11
    got = ragged.embedding_bag(on(table), on.rows(ids, LENGTHS), mode=mode)
    wanted = [getattr(table[x], mode)(0) if len(x) else table[0] * 0 for x in split(ids, LENGTHS)]
    assert_close(on.host(got), np.array(wanted), 10)
    nested = ragged.embedding_bag(on(np.arange(8)), on.array(NESTED), mode=mode)
    assert nested.tolist()[2] == {"sum": [4, 0, 18], "mean": [4, 0, 6], "max": [4, 0, 7]}[mode]
    with pytest.raises(IndexError, match="8"):
        ragged.embedding_bag(on(np.arange(8)), on.array(EXAMPLE), mode=mode)


def test_bags_and_weights_make_no_temporary_of_the_items_size(on_host):
    table, ids = np.ones((50, 256), "f4"), on_host.rows(np.arange(40_000) % 50, [400] * 100)
    items, weights = ragged.take(table, ids), ids.astype("f4")
    for call in (
        lambda: ragged.embedding_bag(table, ids, weights=weights),
        lambda: items.sum(1, weights=weights),
    ):
        call()
        ragged.release_memory()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < items.nbytes / 4


@pytest.mark.parametrize("reverse", [False, True])
def test_a_discount_for_each_item(on, reverse):
    data, factors = random_values(COUNT, "f8"), FLAGS * 0.9
    got = on.rows(data, LENGTHS).cumsum(1, reverse=reverse, discount=on.rows(factors, LENGTHS))
    wanted = data.copy()
    for row, g in zip(split(wanted, LENGTHS), split(factors, LENGTHS), strict=True):
        row, g = (row[::-1], g[::-1]) if reverse else (row, g)
        for t in range(1, len(row)):
            row[t] += g[t] * row[t - 1]
    assert_close(on.host(got.data), wanted, 10)


def test_split(on):
    a = on.array([[2, 7, 1], [], [5, 1, 8]])
    pieces = a.split(a == 1)
    assert pieces.tolist() == [[[2, 7], [1]], [], [[5], [1, 8]]]
    assert on.device != "cpu" or np.shares_memory(pieces.data, a.data)
    nested = on.array(NESTED)
    assert nested.split(nested.sum(2) == 0, axis=1).tolist()[2] == [[[4]], [[], [5, 6, 7]]]


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("step", [1, 2, 4])
def test_chunks_that_overlap_or_skip(on, size, step):
    rows = [list(range(n)) for n in range(7)]
    starts = [[t for t in row[::step] if not t or t - step + size < len(row)] for row in rows]
    wanted = [[row[t : t + size] for t in each] for row, each in zip(rows, starts, strict=True)]
    assert on.array(rows).chunk(size, step).tolist() == wanted


def test_pick(on):
    a = on.array(EXAMPLE)
    assert on.list(a.pick(a.argmax(1, fill=0), fill=-1)) == [7, -1, 8]
    assert on.list(a.pick(np.array([-2, 0, 3], "i1"), fill=9)) == [2, 9, 9]
    assert on.list(a[[0, 2]].pick(-1)) == [7, 8]
    assert on.array(NESTED).pick(-1, fill=0, axis=1).tolist() == [[3], [], [5, 6, 7], []]
    with pytest.raises(IndexError, match="row 1"):
        a.pick(0)


def test_take_along_axis(on):
    a = on.array(EXAMPLE)
    assert np.take_along_axis(a, a.argsort(), 1).tolist() == [[2, 7], [], [1, 5, 8]]
    dense = np.take_along_axis(a[[0, 2]], on([[1, 1], [-1, 0]]), 1)
    assert type(dense) is type(a.data) and on.list(dense) == [[7, 7], [8, 5]]
    scores = a.windows(3)
    assert np.take_along_axis(scores, a[..., None] % 3, -1).tolist() == [
        [[0], [0]],
        [],
        [[8], [8], [0]],
    ]
    with pytest.raises(IndexError):
        np.take_along_axis(scores, a[..., None], -1)


def test_a_fill_for_each_row(on):
    a, each = on.array(EXAMPLE), on([[7], [8], [1]])
    assert a.shift_left(fill=each).tolist() == [[7, 7], [], [1, 8, 1]]
    assert on.list(a.to_padded(fill=each)) == [[2, 7, 7], [8, 8, 8], [5, 1, 8]]
    assert on.list(a.find(each)) == [1, 0, 1]
    with pytest.raises(ValueError, match="one for each row"):
        a.shift_left(fill=each[:2])


@pytest.mark.parametrize(
    "plan", [lambda n, **k: ragged.pack(n, 12, **k), lambda n, **k: ragged.bucket(n, 12, **k)]
)
def test_a_seed_varies_a_plan(plan):
    lengths = np.arange(200) % 5 + 1
    plain, one, other = (plan(lengths, seed=seed) for seed in (None, 1, 2))
    assert one.tolist() == plan(lengths, seed=1).tolist()
    assert sorted(one.data) == list(range(200)) and len(one) == len(plain)
    assert len({frozenset(map(frozenset, x.tolist())) for x in (plain, one, other)}) == 3
