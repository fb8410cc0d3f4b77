import itertools
import tracemalloc

import numpy as np
import pytest
from helpers import (
    EXAMPLE,
    NESTED,
    SHAPES,
    assert_rows,
    assert_same,
    lengths_strategy,
    random_bytes,
    split,
)
from hypothesis import given
from hypothesis import strategies as st

import ragged
from ragged import RaggedArray

SIDES = ["right", "left"]


def padded_rows(rows, like, width, side, fill):
    out = np.full((len(rows), width, *like.shape[1:]), fill, like.dtype)
    for target, row in zip(out, rows, strict=True):
        target[slice(len(row)) if side == "right" else slice(width - len(row), width)] = row
    return out


def check_round_trip(on, lengths, dtype, item, side, time_major):
    data = random_bytes(sum(lengths), dtype, item)
    a, rows, options = (
        on.rows(data, lengths),
        split(data, lengths),
        {"padding_side": side, "time_major": time_major},
    )
    wanted = padded_rows(rows, data, max(lengths, default=0), side, 7)
    padded = a.to_padded(fill=7, **options)
    assert_same(on.host(padded), wanted.swapaxes(0, 1) if time_major else wanted)
    assert_rows(on.host(RaggedArray.from_padded(padded, on(lengths, "i8"), **options)), rows, data)


@pytest.mark.parametrize(
    "shape", ["no rows", "only empty rows", "small", "tiny rows", "empty stretch", "giant"]
)
@pytest.mark.parametrize(("side", "time_major"), list(itertools.product(SIDES, [False, True])))
def test_round_trip(on, shape, side, time_major):
    check_round_trip(on, [min(n, 17_000) for n in SHAPES[shape]], "i4", (), side, time_major)


@pytest.mark.parametrize(
    ("dtype", "item"), [("u1", ()), ("u1", (3,)), ("i8", ()), ("f4", (20,)), ("i2", (0,))]
)
@pytest.mark.parametrize("time_major", [False, True])
def test_item_types(on, dtype, item, time_major):
    check_round_trip(on, [0, 140, 1, 33, 64] * 30, dtype, item, "left", time_major)


@given(
    lengths=lengths_strategy,
    length=st.integers(0, 9),
    multiple=st.integers(1, 4),
    side=st.sampled_from(SIDES),
    cut=st.sampled_from(SIDES),
)
def test_truncation_and_masks(on, lengths, length, multiple, side, cut):
    data = np.arange(1, sum(lengths) + 1, dtype="i4")
    rows = [
        r[:length] if cut == "right" else r[max(len(r) - length, 0) :] for r in split(data, lengths)
    ]
    wanted = padded_rows(rows, data, length + -length % multiple, side, 0)
    a, options = (
        on.rows(data, lengths),
        {"padding_side": side, "truncation_side": cut, "multiple_of": multiple},
    )
    assert_same(on.host(a.to_padded(length, **options)), wanted)
    assert_same(on.host(a.to_mask(length, **options)), wanted > 0)
    assert_same(on.host(a.to_mask(length, time_major=True, **options)), wanted.T > 0)


def test_faults_seen_in_other_libraries(on):
    assert on.array([]).to_padded().shape == (0, 0)
    assert on.array([[0.5], []], "f4").to_padded(fill=-1).dtype == np.float32
    assert on.list(on.rows([1, 2, 3, 4, 5], [2, 3]).to_padded()) == [[1, 2, 0], [3, 4, 5]]
    left = RaggedArray.from_padded(on([[0, 0, 8], [5, 6, 7]]), [1, 3], padding_side="left")
    assert on.list(left.last_valid()) == [8, 7]


def test_every_level_is_padded(on):
    a = on.array(NESTED)
    wanted = np.full((4, 3, 3), -1)
    for i, rows in enumerate(NESTED):
        for j, row in enumerate(rows):
            wanted[i, j, : len(row)] = row
    assert_same(on.host(a.to_padded(fill=-1)), wanted)
    assert_same(on.host(a.to_mask()), wanted > 0)
    assert_same(on.host(a.to_padded((2, None), fill=-1, truncation_side="right")), wanted[:, :2])
    assert a.to_padded((None, 5), multiple_of=4).shape == (4, 3, 8)
    cut = a.to_padded((1, 2), truncation_side="left", padding_side=("right", "left"))
    assert on.list(cut) == [[[0, 3]], [[0, 0]], [[6, 7]], [[0, 0]]]
    for options in ({}, {"time_major": True, "padding_side": ("left", "right")}):
        assert RaggedArray.from_padded(a.to_padded(**options), a.lod, **options).tolist() == NESTED


@pytest.mark.parametrize("dtype", [bool, "int64", "float32"])
def test_from_a_mask_of_any_pattern(on, dtype):
    rng = np.random.default_rng(0)
    padded, mask = random_bytes(70, "i4", (40, 2)), rng.random((70, 40)) < rng.random((70, 1)) ** 3
    rows = [row[keep] for row, keep in zip(padded, mask, strict=True)]
    for place in (on, np.asarray):
        assert_rows(
            on.host(RaggedArray.from_padded(on(padded), mask=place(mask, dtype))), rows, padded[0]
        )
        swapped = RaggedArray.from_padded(
            on(padded.swapaxes(0, 1)), mask=place(mask.T, dtype), time_major=True
        )
        assert_rows(on.host(swapped), rows, padded[0])


def test_full_rows(on):
    x = on([[1, 2, 3], [4, 5, 6]])
    assert RaggedArray.from_padded(x).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert RaggedArray.from_padded(x, time_major=True).tolist() == [[1, 4], [2, 5], [3, 6]]
    assert RaggedArray.from_padded(x[:, :0], mask=on(np.zeros((2, 0), bool))).tolist() == [[], []]


def test_errors(on):
    a, x = on.array(EXAMPLE), on([[1, 2], [3, 4]])
    for call, message in [
        (lambda: a.to_padded(2), "Row 2 on axis 1 is 3 long.*truncation_side"),
        (lambda: a.to_padded(-1), "at least 0"),
        (lambda: a.to_padded(multiple_of=0), "at least 1"),
        (lambda: a.to_padded(padding_side="post"), "'left' or 'right'"),
        (lambda: on.array(NESTED).to_padded(3), "each of 2 level"),
        (lambda: RaggedArray.from_padded(x, on([1, 3])), r"lengths\[1\] is 3"),
        (lambda: RaggedArray.from_padded(x, on([-1, 1])), r"lengths\[0\] is -1"),
        (lambda: RaggedArray.from_padded(x, [1]), "2 rows, not 1"),
        (lambda: RaggedArray.from_padded(x, [1, 1], mask=x), "not both"),
        (lambda: RaggedArray.from_padded(x, mask=x), "holds 2"),
        (lambda: RaggedArray.from_padded(x, mask=x[0]), "first two axes"),
        (lambda: RaggedArray.from_padded(x[0]), "2 or more axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(MemoryError, match=r"shape \(3, 1000000000000000\)"):
        a.to_padded(10**15)


@pytest.mark.slow
def test_past_two_to_the_31_items(on):
    if on.name == "cuda" and "gpusim" in on([0]).runtime.name:
        pytest.skip("takes minutes when simulated; test_items_past_two_to_the_32 does not")
    padded = on.rows(np.ones(32769, "i1"), [1] * 32769).to_padded(65536)
    assert on.list(padded[-1, :2]) == [1, 0] and on.list(padded[-2, -1:]) == [0]
    flipped = RaggedArray.from_lengths(padded.reshape(-1), [2**31 + 1, 65535]).reverse()
    assert on.list(flipped.data[:2]) == [1, 0] and on.list(flipped.last_valid()) == [1, 0]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("lengths", [[3] * 1_000_000, [3_000_000]], ids=["tiny", "giant"])
def test_temporaries_stay_small(force_host_backend, backend, lengths):
    force_host_backend(backend)
    a = RaggedArray.from_lengths(np.ones(3_000_000, "i4"), lengths)
    for call in (a.reverse, a.shift_left, a.to_padded, lambda: a.concat(a)):
        size = call().nbytes
        ragged.release_memory()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 12_000_000 <= peak < size + 5_000_000
