import numpy as np
import pytest
from helpers import EXAMPLE, NESTED
from hypothesis import given, settings
from hypothesis import strategies as st

import ragged

lengths_strategy = st.lists(
    st.one_of(st.integers(0, 20), st.sampled_from([0, 3, 7, 20])), max_size=60
)


def totals(plan, values):
    """Each group's sum, once the plan is seen to hold every row once."""
    assert plan.dtype == np.int64 and sorted(plan.data.tolist()) == list(range(len(values)))
    return [sum(values[i] for i in group) for group in plan.tolist()]


@settings(max_examples=300)
@given(lengths=lengths_strategy, capacity=st.integers(20, 50))
def test_best_fit_fills_groups_as_placing_rows_one_by_one_would(lengths, capacity):
    filled = []
    for length in sorted(lengths, reverse=True):
        fits = [i for i, total in enumerate(filled) if total + length <= capacity]
        if fits:
            filled[max(fits, key=filled.__getitem__)] += length
        else:
            filled.append(length)
    assert sorted(totals(ragged.pack(lengths, capacity), lengths)) == sorted(filled)


@settings(max_examples=100)
@given(lengths=lengths_strategy)
def test_in_order(lengths):
    groups = []
    for row, length in enumerate(lengths):
        if not groups or sum(lengths[i] for i in groups[-1]) + length > 25:
            groups.append([])
        groups[-1].append(row)
    assert ragged.pack(lengths, 25, strategy="in_order").tolist() == groups


def test_packing_nothing():
    assert ragged.pack([0, 0, 0], 4).tolist() == [[0, 1, 2]]
    assert ragged.pack([], 4).tolist() == ragged.bucket([], 4).tolist() == []
    assert ragged.balance([], 2).tolist() == [[], []]


def test_token_lengths_fill_their_packs():
    lengths = np.minimum(np.random.default_rng(0).lognormal(5.5, 1, 100_000), 4096).astype("u2")
    filled = ragged.take(lengths, ragged.pack(lengths, 4096)).sum(1)
    assert filled.max() == 4096 and filled.mean() > 0.99 * 4096


def test_a_huge_capacity_needs_no_table():
    lengths = np.random.default_rng(0).integers(1, 10**12, 5000).tolist()
    assert max(totals(ragged.pack(lengths, 10**12), lengths)) <= 10**12


@settings(max_examples=100)
@given(lengths=lengths_strategy, seed=st.sampled_from([None, 0]))
def test_bucket(lengths, seed):
    plan = ragged.bucket(lengths, 45, seed=seed)
    totals(plan, lengths)
    groups = sorted(([lengths[i] for i in group] for group in plan.tolist()), reverse=True)
    assert [n for group in groups for n in group] == sorted(lengths, reverse=True)
    assert all(len(group) * group[0] <= 45 for group in groups)
    assert all((len(group) + 1) * group[0] > 45 for group in groups[:-1])


def test_seeds():
    first, again, other = (ragged.bucket([5] * 40, 20, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again and sorted(map(sorted, first)) != sorted(map(sorted, other))


@settings(max_examples=100)
@given(costs=lengths_strategy, parts=st.integers(1, 7))
def test_balance(costs, parts):
    loads = totals(ragged.balance(costs, parts), costs)
    assert len(loads) == parts and max(loads) - min(loads) <= max(costs, default=0)
    even = ragged.balance(costs, parts, equal_counts=True)
    assert len(totals(even, costs)) == parts and np.ptp(even.lengths) <= 1


@pytest.mark.parametrize("equal_counts", [False, True])
def test_balance_of_very_many_rows(equal_counts):
    costs = np.random.default_rng(0).lognormal(4, 1.5, 200_003)
    plan = ragged.balance(costs, 7, equal_counts=equal_counts)
    loads = totals(plan, costs)
    assert max(loads) < 1.001 * min(loads) and (not equal_counts or np.ptp(plan.lengths) <= 1)


def test_ungroup_restores_any_field(on):
    a, labels = on.array(NESTED), on([5, 6, 7, 8])
    for plan in (
        ragged.pack(a.lengths, 4),
        ragged.bucket(a[:].lengths, 4, seed=0),
        ragged.balance(a.lengths, 6),
    ):
        assert ragged.ungroup(ragged.take(a, plan), plan).tolist() == NESTED
        assert on.list(ragged.ungroup(ragged.take(labels, plan), plan)) == [5, 6, 7, 8]


def test_varlen(on):
    data, offsets, longest = on.array(NESTED).varlen(max_rows=8)
    assert on.list(data) == [1, 2, 3, 4, 5, 6, 7] and longest == 3
    assert offsets.dtype == np.int32 and on.list(offsets) == [0, 2, 3, 4, 4, 7, 7, 7, 7]
    assert on.list(on.array([]).varlen().cu_seqlens) == [0]
    with pytest.raises(ValueError, match="max_rows=2"):
        on.array(EXAMPLE).varlen(2)
    with pytest.raises(ValueError, match="overflow"):
        on.rows(np.zeros((2**31, 0)), [2**31]).varlen()


def test_errors():
    plan = ragged.pack([1, 2, 3], 3)
    for call, message in [
        (lambda: ragged.pack([1, 9], 8), r"Row 1 is 9 long.*head\(8\).*chunk\(8\)"),
        (lambda: ragged.bucket([9], 8), "max_items=8"),
        (lambda: ragged.pack([-1], 8), "negative"),
        (lambda: ragged.pack([1], 0), "at least 1"),
        (lambda: ragged.pack([1], 8, strategy="first_fit"), "best_fit"),
        (lambda: ragged.balance([1, np.nan], 2), r"costs\[1\]"),
        (lambda: ragged.ungroup(plan, plan * 0), "exactly once"),
        (lambda: ragged.ungroup(plan[::-1], plan), "equal lengths"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
