"""Grouping, reductions across rows, pairs and look-ups, against Python, pandas and Awkward."""

import itertools

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLE, NESTED, at_axis

import ragged
from ragged.ops.indexing import getitem

rng = np.random.default_rng(0)
DAYS = np.array(["2024-03-02", "NaT", "2024-03-01", "2024-03-02", "NaT"], "M8[D]")


@pytest.mark.parametrize("spread", [1, 2**55, 0.5])
def test_group_by(on, spread):
    frame = pd.DataFrame(rng.integers(-4, 5, (3000, 3)), columns=["a", "b", "t"]) * spread
    (a, b), plan = ragged.group_by((on(frame.a), on(frame.b)), order_by=on(frame.t))
    groups = frame.sort_values("t", kind="stable").groupby(["a", "b"])
    assert list(zip(on.list(a), on.list(b), strict=True)) == [key for key, _ in groups]
    assert (plan.device, plan.tolist()) == (on.device, [list(x.index) for _, x in groups])
    assert on.list(ragged.ungroup(ragged.take(on(frame.t), plan), plan)) == list(frame.t)


def test_given_groups(on):
    frame = pd.DataFrame(rng.integers(-4, 5, (300, 3)), columns=["a", "b", "t"])
    wanted = pd.DataFrame(rng.integers(-2, 7, (60, 2)), columns=["a", "b"])
    assert wanted.duplicated().any()

    def joined(columns):
        pairs = wanted.reset_index(names="group").merge(frame.reset_index(), on=columns)
        rows = pairs.sort_values(["t", "index"]).groupby("group")["index"].agg(list)
        return [rows.get(group, []) for group in wanted.index]

    (a, b), plan = ragged.group_by(
        (on(frame.a), on(frame.b)), order_by=on(frame.t), groups=(on(wanted.a), wanted.b)
    )
    assert (on.list(a), on.list(b), b.device) == (list(wanted.a), list(wanted.b), on.device)
    assert (plan.device, plan.tolist()) == (on.device, joined(["a", "b"]))
    _, plan = ragged.group_by(on(frame.a), order_by=on(frame.t), groups=tuple(wanted.a))
    assert plan.tolist() == joined(["a"])


@pytest.mark.parametrize(
    ("keys", "groups", "rows"),
    [
        ([1, 2], [], []),
        ([], [3, 3], [[], []]),
        ([], [], []),
        (np.array([255, 1], "u1"), range(-1, 2), [[], [], [1]]),
        ([0.0, np.nan, -0.0], [np.nan, 0], [[1], [0, 2]]),
        ([2**53 + 1, 2], [2.0**53, 2.5, 2.0, np.nan], [[], [], [1], []]),
        (np.array([2**64 - 1, 0], "u8"), [-1, 0], [[], [1]]),
        (DAYS, np.array(["2024-03-02T00", "2024-03-01T01", "NaT"], "M8[h]"), [[0, 3], [], [1, 4]]),
    ],
)
def test_groups_match_exact_values(on, keys, groups, rows):
    assert ragged.group_by(on(keys), groups=groups)[1].tolist() == rows


def test_groups_of_strings_and_categories():
    words, groups = ["low", "high", "low"], np.array(["high", "highest", "low"])
    for keys in (words, pd.Categorical(words, ["low", "high"], ordered=True)):
        distinct, plan = ragged.group_by(keys, groups=groups)
        assert plan.tolist() == [[1], [], [0, 2]] and list(distinct) == list(groups)
        assert not np.shares_memory(distinct, groups)
    with pytest.raises(TypeError, match="no common dtype"):
        ragged.group_by(words, groups=[1])
    for wrong in ([1], ([1], [1, 2]), ([[1]], [[1]])):
        with pytest.raises(ValueError, match="as many columns"):
            ragged.group_by(([1], [2]), groups=wrong)


@pytest.mark.parametrize("shift", [0, 22, 44])
def test_one_giant_row_of_keys(on_host, shift):
    keys = rng.integers(0, 5000, 600_000) << shift
    assert np.array_equal(ragged.group_by(keys)[1].data, keys.argsort(kind="stable"))


def test_nan_and_nat_form_the_last_group(on):
    for keys in (DAYS, [0.0, np.nan, -1, -0.0, np.nan]):
        distinct, plan = ragged.group_by(on(keys))
        np.testing.assert_array_equal(on.host(distinct), np.array(keys)[[2, 0, 1]])
        assert plan.tolist() == [[2], [0, 3], [1, 4]]
    assert ragged.group_by(on([], "i4"))[1].tolist() == []
    with pytest.raises(ValueError, match="of one length"):
        ragged.group_by(on([1, 2]), order_by=on([1]))


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda x: np.array(x, object)])
def test_string_keys(form):
    distinct, plan = ragged.group_by(form(["b", "é", "ab", "b"]))
    assert (distinct.tolist(), plan.tolist()) == (["ab", "b", "é"], [[2], [0, 3], [1]])


def test_keys_with_a_time_zone():
    distinct, _ = ragged.group_by(pd.Series(pd.to_datetime(["2024-03-01T01:00+01:00"] * 2)))
    assert list(distinct) == [np.datetime64("2024-03-01T00:00")]


@pytest.mark.cuda
def test_strings_are_refused_on_the_gpu(gpu):
    words = gpu.array([["a", "b"]])
    for call in (lambda: ragged.group_by(words.data), lambda: words == "a", words.sort):
        with pytest.raises(TypeError, match="only on the host"):
            call()


def test_row_ids_in_any_order(on):
    a = ragged.RaggedArray.from_row_ids(
        on([5, 2, 1, 7, 8]), on([2, 0, 2, 0, 2], "u1"), 4, sorted=False
    )
    assert a.tolist() == [*EXAMPLE, []]
    with pytest.raises(ValueError, match=r"row_ids\[1\] is -1"):
        ragged.RaggedArray.from_row_ids(on([1, 2]), on([0, -1]), sorted=False)


DEEP = [[[[1, 9], []], [[3]]], [], [[[4], [8, 2, 2]], [], [[5], [], [7]]], [[]]]


@pytest.mark.parametrize("name", ["sum", "prod", "min", "argmax", "mean", "any"])
@pytest.mark.parametrize(
    ("rows", "axis"), [(EXAMPLE, 0), (NESTED, 0), (NESTED, 1), (DEEP, 1), (DEEP, -2)]
)
def test_reductions_across_rows(on, name, rows, axis):
    def reduced(members):
        """`members` are numbered by their position on the axis."""
        if not members or isinstance(members[0][1], list):
            longest = max((len(x) for _, x in members), default=0)
            return [reduced([(i, x[t]) for i, x in members if t < len(x)]) for t in range(longest)]
        value = getattr(np, name)([x for _, x in members]).item()
        return members[value][0] if name == "argmax" else value

    a = on.array(rows)
    wanted = at_axis(lambda x: reduced(list(enumerate(x))), [rows], axis % a.ndim + 1)[0]
    assert getattr(a, name)(axis).tolist() == wanted
    if name in ("sum", "prod"):
        for keepdims in (False, True):
            theirs = getattr(ak, name)(ak.Array(rows), axis, keepdims=keepdims)
            assert getattr(a, name)(axis, keepdims=keepdims).tolist() == theirs.tolist()


def test_masks_weights_and_items_across_rows(on):
    a = on.array(EXAMPLE)
    assert on.list(a.argmin(0, where=a < 8, fill=-1)) == [0, 2, -1]
    assert on.list(a.sum(0, weights=a)) == [29, 50, 64]
    assert on.list(a.windows(2).median(0)) == [[3.5, 4], [4, 4], [8, 0]]
    assert on.list(on.array([[], []]).sum(0)) == []


@pytest.mark.parametrize("n", [1, 2, 3, 5])
@pytest.mark.parametrize("axis", [1, 2])
def test_combinations(on, n, axis):
    rows = [*NESTED, [[1, 2, 3, 4, 5, 6], [], [7, 8, 9], [0]]]
    results = on.array(rows).combinations(n, axis=axis)
    assert len(results) == n
    for j, got in enumerate(results):
        wanted = at_axis(
            lambda row, j=j: [x[j] for x in itertools.combinations(row, n)], rows, axis
        )
        assert got.tolist() == wanted
        assert axis == 1 or got.lod is results[0].lod


@pytest.mark.parametrize("nested", [False, True])
def test_cartesian(on, nested):
    other = [[[0.5], [1.5, 2.5]], [], [[], [3.5], [4.5, 5.5]], [[6.5]]]
    got = ragged.cartesian(on.array(NESTED), on.array(other), nested=nested)
    wanted = ak.unzip(ak.cartesian([ak.Array(NESTED), ak.Array(other)], axis=2, nested=nested))
    assert [x.tolist() for x in got] == [x.tolist() for x in wanted]
    with pytest.raises(ValueError, match="same rows"):
        ragged.cartesian(on.array(EXAMPLE), on.array([[1]]))


def test_fields_share_the_rows_of_their_pairs(on):
    x = on.array(EXAMPLE)
    for call in (lambda a: a.combinations()[0], lambda a: ragged.cartesian(a, a)[1]):
        first, second = call(x), call(x * 2)
        assert first.lod is second.lod and second.tolist() == (first * 2).tolist()
    del first, second
    assert x._nested.levels[0].last_plan is None


def test_what_cannot_fit_is_refused(on):
    a = on.rows(np.zeros(2_000_000, "u1"), [2_000_000])
    for call in (a.combinations, lambda: a.combinations(60), lambda: ragged.cartesian(a, a)):
        with pytest.raises(MemoryError, match="no room"):
            call()


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(on, side):
    rows, keys = [[1, 3, 3, np.nan], [], [2.5]], [[3, 0, np.nan, 9], [1], []]
    a = on.array(rows)
    wanted = [np.searchsorted(*pair, side).tolist() for pair in zip(rows, keys, strict=True)]
    assert a.searchsorted(on.array(keys), side).tolist() == wanted
    assert on.list(a.searchsorted(on([3, 3, 3], "i1"), side)) == on.list(a.searchsorted(3, side))
    assert on.list(a.searchsorted(3, side)) == [1 if side == "left" else 3, 0, 1]


def test_isin_goes_row_against_row(on):
    a, b = on.array([[2, 7, 9], [2], [5, 2**60 + 1]]), on.array([[7, 1], [], [2**60, 5, 2]], "u8")
    assert a.isin(b).tolist() == [[False, True, False], [False], [True, False]]
    assert np.isin(a, b).tolist() == [[True, True, False], [True], [True, False]]
    assert not a.isin(on.array([[], [], []])).any()
    assert on.array([[-1, 3]]).isin(on.array([[2**64 - 1, 3]], "u8")).tolist() == [[False, True]]


def test_runs_counts_and_the_least(on):
    a = on.array([[7, 7, np.nan, np.nan, 2, 7], [], [7]])
    assert a.run_lengths().tolist() == [[2, 2, 1, 1], [], [1]]
    values, counts = a.unique(return_counts=True)
    assert (counts.tolist(), counts.lod is values.lod) == ([[1, 3, 2], [], [1]], True)
    assert [x.tolist() for x in a.topk(2, largest=False)] == [[[2, 7], [], [7]], [[4, 0], [], [0]]]


def test_shuffle(on):
    a = on.rows(np.tile([0, 1, 2], 6000), [3] * 6000)
    shuffled = a.shuffle(5).to_host()
    assert ragged.array_equal(shuffled, a.to_host().astype("f4").shuffle(5))
    _, counts = np.unique(shuffled.to_padded(), axis=0, return_counts=True)
    assert len(counts) == 6 and (abs(counts - 1000) < 120).all()
    assert not ragged.array_equal(shuffled, a.shuffle(6).to_host())
    assert sorted(on.array(NESTED).shuffle(1, axis=1).tolist()[2]) == sorted(NESTED[2])


@pytest.mark.parametrize("ragged_key", [False, True])
def test_fields_are_selected_by_one_plan(on, monkeypatch, ragged_key):
    x = on.array(EXAMPLE)
    fields, key, plans = [x, x * 2.0, x > 2], x > 2 if ragged_key else on([2, 0]), []
    name = "_by_ragged" if ragged_key else "_select_on_axis_0"
    original = getattr(getitem, name)
    monkeypatch.setattr(getitem, name, lambda *args: plans.append(1) or original(*args))
    first, second, third = (field[key] for field in fields)
    assert first.lod is second.lod is third.lod and len(plans) == 1
    assert second.tolist() == (first * 2).tolist()
    if on.device == "cpu":
        (key.data if ragged_key else key)[0] = 1
        assert x[key].tolist() == ([[2, 7], [], [5, 8]] if ragged_key else [[], [2, 7]])
