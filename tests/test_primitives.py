"""Every back end against the plain Python definition of every primitive."""

import inspect
import os
import sys
from dataclasses import astuple, is_dataclass
from functools import partial
from math import prod
from types import SimpleNamespace

import guarded
import numpy as np
import pytest
from helpers import assert_close, assert_same, is_float
from primitive_cases import COMPOSITES, COMPUTING, COPYING, INDEXING, PLANNING, Draw, Fill

from ragged import primitives
from ragged.backends import host_memory
from ragged.backends.numba import schedule
from ragged.basics.dtypes import widened
from ragged.primitives import composites, devices, dispatch, elementwise, reference
from ragged.primitives.reference import ANY

OTHERS = {
    name: case for name, case in (COMPUTING | COMPOSITES | INDEXING).items() if name != "arange"
}
SCALE = int(os.environ.get("RAGGED_TEST_EXAMPLES", "20")) / 20


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    """So that the host cuts the longer rows between threads."""
    monkeypatch.setattr(schedule, "PIECE_ELEMENTS", 500)


def seeds(on, most=240):
    """Fewer where each variant takes long to compile."""
    return range(int(SCALE * (24 if on.name == "cuda" else most)))


def mapped(function, x):
    """`x` with `function` applied to each array in it."""
    if isinstance(x, np.ndarray):
        return function(x)
    if is_dataclass(x):
        return type(x)(*[mapped(function, field) for field in astuple(x)])
    return type(x)(mapped(function, each) for each in x) if type(x) in (list, tuple) else x


def call(on, name, arguments, put=None):
    """The result, after checking that the arguments were left as they were."""
    put = put or (lambda x: primitives.transfer(x, on.device))
    placed = mapped(lambda x: np.asarray(x) if type(x) is Fill else put(x), arguments)
    extra = {"full": (*placed, on.device), "arange": (placed[0], on.device, *placed[1:])}
    before = mapped(np.ndarray.tobytes, placed)
    result = getattr(primitives, name)(*extra.get(name, placed))
    assert on.name == "cuda" or mapped(np.ndarray.tobytes, placed) == before
    return result


def test_every_primitive_is_defined_and_tested():
    names = {*COPYING, *PLANNING, *INDEXING, *COMPUTING, "rank_text", "ranked", "read_ints"}
    plumbing = {*vars(dispatch), *vars(devices), *vars(elementwise)}
    assert names == {*primitives.__all__} - plumbing - {*COMPOSITES}
    defined = inspect.getmembers(reference, inspect.isfunction)
    assert names | {*COMPOSITES} == {name for name, _ in defined if name[0] != "_"}
    marked = inspect.getmembers(composites, lambda x: hasattr(x, "__wrapped__"))
    assert {*COMPOSITES} == {name for name, x in marked if x.__module__ == composites.__name__}


def check_copy(on, name, seed, put=None):
    d = Draw(seed)
    arguments, dtype = COPYING[name](d), np.dtype(d.dtype)
    size = dtype.itemsize * prod(d.item)

    def listed(x):
        """Items as their bytes."""
        if x.dtype == bool or (x.dtype == np.int64 and x.ndim == 1 and type(x) is not Fill):
            return x.tolist()
        x = np.asarray(x).view(f"V{dtype.itemsize}")
        if x.ndim <= len(d.item):
            return np.broadcast_to(x, d.item).tobytes()
        return [listed(x[i, ...]) for i in range(len(x))]

    def plain(x):
        return listed(x if type(x) is not Fill else np.asarray(x).view(f"V{dtype.itemsize}"))

    extra = {"realign": [bytes(size)], "end_steps": [bytes(size)], "full": [on.device]}
    extra["scatter"] = [bytes(size)]
    wanted = getattr(reference, name)(*mapped(plain, arguments), *extra.get(name, []))
    got = call(on, name, arguments, put)
    if name == "interleave":
        (got, offsets), (wanted, right) = got, wanted
        assert on.list(offsets) == right, seed
    assert got.dtype == (bool if name == "mask" else dtype), seed
    assert listed(on.host(got)) == wanted, seed


@pytest.mark.parametrize("name", COPYING)
def test_copying(on, name):
    for seed in seeds(on):
        check_copy(on, name, seed)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("name", COPYING)
def test_copies_touch_nothing_outside_their_buffers(on_host, name, side, monkeypatch):
    allocator = SimpleNamespace(empty=lambda shape, dtype: guarded.empty(shape, dtype, side))
    monkeypatch.setattr(host_memory, "np", allocator)
    monkeypatch.setattr(host_memory, "SMALLEST_POOLED", 1 << 40)
    for seed in seeds(on_host, 120):
        check_copy(on_host, name, seed + 1000, lambda x: guarded.copy(x, side))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("on", ["numba"], indirect=True)
@pytest.mark.parametrize("name", OTHERS)
def test_the_rest_touch_nothing_outside_their_buffers(on, name, monkeypatch):
    """With the seeds of their own tests, whose kernels are compiled anyway."""
    for seed in seeds(on, 40):
        arguments, side = OTHERS[name](Draw(seed)), ("start", "end", "end")[seed % 3]
        wanted = call(on, name, arguments)
        with monkeypatch.context() as patch:
            patch.setattr(
                host_memory, "np", SimpleNamespace(empty=partial(guarded.empty, side=side))
            )
            patch.setattr(host_memory, "SMALLEST_POOLED", 1 << 40)
            got = call(on, name, arguments, partial(guarded.copy, side=side))
        assert type(got) is type(wanted) and np.shape(got) == np.shape(wanted)


def in_plain_python(name, arguments):
    """A composite's result from `reference`. An array has the dtype that a back end must give."""
    data, *rest = arguments
    if name in ("plan_flags", "ends_in_order", "is_permutation"):
        return defined(name, arguments)
    if name in ("pick", "end_items"):  # which only move items, so positions can stand for them
        fill_at = 3 if name == "pick" else 1
        fill, rest[fill_at] = rest[fill_at], None if rest[fill_at] is None else -1
        items = np.zeros((len(data) + 1, *data.shape[1:]), f"V{data.itemsize}")
        items[:-1] = data.view(items.dtype)
        if fill is not None:
            items[-1] = np.asarray(fill).view(items.dtype)
        positions = defined(name, (np.arange(len(data)), *rest))
        return None if positions is None else items[positions].view(data.dtype)
    if name == "fill_gaps":
        offsets, gaps, reverse = rest
        elements = data.view(f"V{data.itemsize}").reshape(len(data), prod(data.shape[1:]))
        gaps = gaps[:, None] if gaps.ndim == 1 else gaps.reshape(elements.shape)
        filled = np.empty_like(elements)
        for k, column in enumerate(np.broadcast_to(gaps, elements.shape).T):
            filled[:, k] = elements[
                defined(name, (np.arange(len(data)), offsets, column, reverse)), k
            ]
        return filled.view(data.dtype).reshape(data.shape)
    if name in ("rolling", "reduce_windows", "sum_across"):
        count = rest[1] if name == "sum_across" else len(data)
        result = np.empty((count, *data.shape[1:]), rest[-1])
        for k in np.ndindex(data.shape[1:]):
            column = np.s_[(slice(None), *k)]
            result[column] = rounded(defined(name, (data[column], *rest)), result.dtype)
        return result
    exact = defined(name, arguments)
    if name == "histograms" and exact is not None:
        offsets, size, weights = rest
        return np.array(exact, "i8" if weights is None else "f8").reshape(len(offsets) - 1, size)
    if name == "interpolate":
        return rounded(exact, data.dtype if is_float(data.dtype) else "f8")
    return None if exact is None else np.array(exact, bool if name == "run_starts" else "i8")


def check_composite(on, name, arguments, got, seed):
    wanted = in_plain_python(name, arguments)
    if wanted is None:
        assert got is None, seed
    elif name == "is_permutation":
        assert got is wanted, seed
    elif name == "ends_in_order":
        assert got == wanted or max(got[0], wanted[0]) < 0, seed
    elif name == "plan_flags":
        assert (got.summary(), on.list(got.offsets)) == (wanted.summary(), wanted.offsets), seed
    elif name in ("pick", "fill_gaps", "end_items", "window_sizes"):
        assert_same(on.host(got), wanted)
    else:
        terms = np.abs(np.nan_to_num(arguments[0].astype(float), posinf=0, neginf=0))
        assert_close(on.host(got), wanted, 30 * terms.max(initial=0))


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_is_its_definition(on, name):
    for seed in seeds(on, 84):
        arguments = COMPOSITES[name](Draw(seed))
        check_composite(on, name, arguments, call(on, name, arguments), seed)


@pytest.mark.parametrize("on", ["numpy"], indirect=True)
@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_made_of_primitives_is_its_definition(on, name):
    """This form runs for tensors, and wherever a back end has no kernel for the composite."""
    for seed in seeds(on, 84):
        arguments = COMPOSITES[name](Draw(seed))
        got = getattr(primitives, name).__wrapped__(*mapped(np.asarray, arguments))
        check_composite(on, name, arguments, got, seed)


def defined(name, arguments):
    return getattr(reference, name)(*mapped(np.ndarray.tolist, arguments))


def where_defined(got, wanted):
    return [ANY if right is ANY else ours for ours, right in zip(got, wanted, strict=True)]


@pytest.mark.parametrize("name", PLANNING)
def test_planning(on, name):
    refused = 0
    for seed in range(int(120 * SCALE)):
        arguments = PLANNING[name](Draw(seed))
        got, wanted = call(on, name, arguments), defined(name, arguments)
        if wanted.summary()[1] < 0:
            refused += 1
            assert got.summary()[1] < 0, seed
            continue
        assert (got.summary(), on.list(got.offsets)) == (wanted.summary(), wanted.offsets), seed
        assert where_defined(on.list(got.starts), wanted.starts) == wanted.starts, seed
    assert refused or name == "plan_slices"


@pytest.mark.parametrize("name", INDEXING)
def test_indexing_and_sorting(on, name):
    for seed in seeds(on, 52):
        arguments = INDEXING[name](Draw(seed))
        got = call(on, name, arguments)
        wanted = defined(name, (arguments[0], "", arguments[1]) if name == "arange" else arguments)
        if name in ("extremes", "all_equal"):
            assert got == wanted, seed
        elif name == "bincount" and arguments[1] is not None:
            assert_close(on.host(got), np.array(wanted, float), len(arguments[0]))
        else:
            values = name == "compress" or (name == "sort" and not arguments[-1])
            dtype = arguments[0].dtype if values else bool if name == "isin" else np.int64
            assert got.dtype == dtype and repr(on.list(got)) == repr(wanted), seed


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8"])
def test_extremes_of_enough_values_for_every_thread(on_host, dtype):
    count, limits = 3_000_001, np.iinfo(dtype)
    for low, high in (0, -1), (-1, 0), (count // 2, count // 2 + 1):
        values = np.ones(count, dtype)
        values[low], values[high] = limits.min, limits.max
        assert primitives.extremes(values) == (limits.min, limits.max)


def rounded(exact, dtype):
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return np.array(exact, float).astype(dtype)
    return np.array([int(x) % 2**64 for x in exact], np.uint64).astype(dtype)


@pytest.mark.parametrize("name", [name for name in COMPUTING if name != "bag_dot"])
def test_computing(on, name):
    alike = name in ("scan", "softmax_gradient")  # a second buffer has the data's shape
    for seed in seeds(on, {"reduce": 208, "scan": 130}.get(name, 40)):
        d = Draw(seed)
        arguments = COMPUTING[name](d)
        op, data = arguments[:2] if isinstance(arguments[0], str) else ("sum", arguments[0])
        got = on.host(call(on, name, arguments))
        dtype = next((x for x in arguments if isinstance(x, np.dtype)), data.dtype)
        assert got.shape[1:] == data.shape[1:], seed
        terms = np.abs(np.nan_to_num(data.astype(float), posinf=0, neginf=0)).max(initial=0)
        reach = max(d.longest, d.total * (name == "bag_spread")) ** 0.5
        scale = {"sum": terms * reach, "discounted": terms * reach, "mean": terms}.get(op, 1)
        for k in list(np.ndindex(data.shape[1:]))[:: -4 if data.size > 3 * len(data) else 1]:
            column = np.s_[(slice(None), *k)]
            same = [
                x is data or (alike and np.shape(x) == data.shape and x is not d.offsets)
                for x in arguments
            ]
            wanted = defined(
                name, [x[column] if cut else x for x, cut in zip(arguments, same, strict=True)]
            )
            assert len(got) == len(wanted), seed
            known = [i for i, x in enumerate(wanted) if x is not ANY]
            exact = rounded([wanted[i] for i in known], "i8" if name == "bag_argmax" else dtype)
            assert_close(got[column][known], exact, 1 if name == "softmax" else scale)


def test_ranked(on):
    for seed in seeds(on, 78):
        d = Draw(seed)
        if d.total:
            arguments = d.values(item=()), d.offsets, d.longest, d.one(0.0, 0.3, 0.5, 1.0)
            got, wanted = on.list(call(on, "ranked", arguments)), defined("ranked", arguments)
            for ours, right in zip(got, wanted, strict=True):
                known = [(x, y) for x, y in zip(ours, right, strict=True) if y is not ANY]
                assert all(x == y or (x != x and y != y) for x, y in known), seed


def test_bag_dot(on):
    for seed in seeds(on, 40):
        totals, table, offsets, ids = arguments = COMPUTING["bag_dot"](Draw(seed))
        flat = [x.reshape(len(x), prod(x.shape[1:])) for x in (totals, table)]
        wanted = np.array(defined("bag_dot", (*flat, offsets, ids)), widened(table.dtype))
        assert_close(on.host(call(on, "bag_dot", arguments)), wanted, flat[1].shape[1])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_reading_lists_of_ints(on_host, dtype):
    dtype, limits = np.dtype(dtype), np.iinfo(dtype)
    odd = [limits.min, limits.max, limits.min - 1, limits.max + 1, 2**70, True, 1.0, None, [1]]
    for item in [*odd, np.int8(1), "1"]:
        for rows in ([[1, 2], [], [3, item]], [(1, item), range(3)], [[], [item]]):
            got = primitives.read_ints(rows, np.cumsum([0, *map(len, rows)]), dtype)
            wanted = reference.read_ints(rows, [], dtype)
            assert wanted is None if got is None else (got.dtype, got.tolist()) == (dtype, wanted)
