"""A call's result depends on its arguments alone, and never on the calls that came before it."""

import itertools
from importlib.util import find_spec

import pytest
from helpers import run_python

import ragged

needs_numba = pytest.mark.skipif(not find_spec("numba"), reason="needs Numba")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")

# The same number of rows and of items, so that only the offsets tell these apart.
SAME_SIZES = [[[1, 2, 3], [], [4, 5]], [[6], [7, 8, 9], [10]], [[], [11, 12], [13, 14, 15]]]


def as_tuples(arrays):
    """The rows of a tuple of one-level arrays, as rows of tuples."""
    rows = zip(*[array.tolist() for array in arrays], strict=True)
    return [list(zip(*parts, strict=True)) for parts in rows]


# A cached plan lasts as long as its key or its result, so these tests keep both alive.


def test_one_key_selects_from_arrays_with_different_rows(on):
    arrays = [on.array(rows) for rows in SAME_SIZES]
    indices, flags = on([2, 0, 0]), on([True, False, True])
    for select, picked in [
        (lambda a: a[indices], [2, 0, 0]),
        (lambda a: a.take(indices), [2, 0, 0]),
        (lambda a: ragged.take(a, indices), [2, 0, 0]),
        (lambda a: a[flags], [0, 2]),
    ]:
        results = [select(a) for a in arrays]
        assert [x.tolist() for x in results] == [[rows[i] for i in picked] for rows in SAME_SIZES]


def test_a_key_that_fitted_one_array_is_checked_against_the_next(on):
    first, second = on.array(SAME_SIZES[0]), on.array(SAME_SIZES[1])
    mask, indices = first > 1, on([2])
    kept = first[mask]
    with pytest.raises((IndexError, ValueError)):
        second[mask]
    assert kept.tolist() == [[2, 3], [], [4, 5]]
    shorter, taken = first[:2], first[indices]
    with pytest.raises(IndexError):
        shorter[indices]
    assert taken.tolist() == [[4, 5]]


def test_combinations_after_those_of_other_rows_or_another_n(on):
    arrays = [on.array(rows) for rows in SAME_SIZES]
    calls = [(0, 2), (0, 3), (0, 1), (1, 1), (1, 2), (2, 2), (0, 2)]
    results = [arrays[i].combinations(n) for i, n in calls]
    for (i, n), result in zip(calls, results, strict=True):
        assert as_tuples(result) == [list(itertools.combinations(row, n)) for row in SAME_SIZES[i]]


def test_cartesian_products_after_those_of_other_rows_or_another_nesting(on):
    arrays = [on.array(rows) for rows in SAME_SIZES]
    calls = [(0, 1, False), (0, 1, True), (0, 2, True), (1, 2, True), (1, 2, False), (2, 1, False)]
    results = [ragged.cartesian(arrays[i], arrays[j], nested=nested) for i, j, nested in calls]
    for (i, j, nested), result in zip(calls, results, strict=True):
        rows = list(zip(SAME_SIZES[i], SAME_SIZES[j], strict=True))
        for side, array in enumerate(result):
            groups = [[[(x, y)[side] for y in right] for x in left] for left, right in rows]
            flat = [list(itertools.chain.from_iterable(row)) for row in groups]
            assert array.tolist() == (groups if nested else flat)


def run_fresh(*parts, backend=""):
    return run_python("\n".join(parts), RAGGED_HOST_BACKEND=backend).splitlines()


BATCHES = """
import zlib, numpy, ragged
rng = numpy.random.default_rng(0)
table = rng.normal(size=1000).astype("f4")

def batch(rows):
    lengths = rng.integers(0, 200, rows)
    ids = rng.integers(0, 1000, lengths.sum())
    return [ragged.RaggedArray.from_lengths(data, lengths) for data in (ids, table[ids])]

small, large = batch(8), batch(2000)

def checksums():
    return [zlib.crc32(call(*arrays).tobytes()) for arrays in (small, large)]
"""


@needs_numba
@pytest.mark.parametrize(
    "call", ["a.rolling(20, 'sum').data", "ragged.embedding_bag(table, ids)", "a.sum(1, weights=a)"]
)
def test_float_bits_are_the_same_before_and_after_the_kernels_are_loaded(call):
    """Each call has its own process, because one large call imports Numba for all later ones."""
    script = BATCHES, f"call = lambda ids, a: {call}", "print(*checksums())"
    # The run on Numba also fills the kernel cache, so that the last run can load the kernel.
    on_numpy, on_numba = (run_fresh(*script, backend=name)[0] for name in ("numpy", "numba"))
    assert on_numpy.split()[1] != on_numba.split()[1], "The bits must show which back end ran."
    history = "ragged.warm_up(['float32'])", "for _ in range(20): checksums()"
    before, after = run_fresh(*script, *history, "print(*checksums())")
    assert before == after


@needs_numba
@needs_torch
def test_a_tensor_call_does_not_change_how_later_array_calls_run():
    """A tensor of this array's size is worth compiling for, but one call on the array is not."""
    lines = run_fresh(
        """
import sys, zlib, numpy, ragged, ragged.torch
values = numpy.random.default_rng(0).normal(size=4000).astype("f4")
a = ragged.RaggedArray.from_lengths(values, [500] * 8)

def report():
    checksums = [zlib.crc32(x.tobytes()) for x in (a.sum(1), a.softmax().data)]
    print(checksums, sorted({"numba", "llvmlite"} & set(sys.modules)))

report()
t = ragged.torch.tensor([[1.0, 2.0], []], requires_grad=True)
total = t.sum(1).sum()
report()
total.backward()
report()
try:
    t.max(axis=1)
except ValueError:  # a row is empty
    report()
"""
    )
    assert lines[0].endswith(" []")
    assert lines == [lines[0]] * 4
