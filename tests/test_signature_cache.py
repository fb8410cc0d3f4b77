"""Caching a decision for each signature never changes a result, and never skips a check."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from helpers import EXAMPLE

import ragged
from ragged.basics import signature_cache


@pytest.mark.parametrize(
    ("good", "bad", "error", "message"),
    [
        (lambda a: a.sum(1), lambda a: a.sum(1.0), TypeError, "integer"),
        (lambda a: a.sum(1), lambda a: a.sum([1]), TypeError, "integer"),
        (lambda a: a.to_padded(4), lambda a: a.to_padded(4.0), TypeError, "length"),
        (lambda a: a.to_padded((4,)), lambda a: a.to_padded((4.0,)), TypeError, "length"),
        (lambda a: a[:1].to_padded(2), lambda a: a.to_padded(2), ValueError, "Row 2"),
        (lambda a: a[:1].max(1), lambda a: a.max(1), ValueError, "row 1 is empty"),
        (lambda a: a.shift_left(fill=1.0), lambda a: a.shift_left(fill=1.5), ValueError, "fit"),
        (lambda a: a + a, lambda a: a + a[::-1], ValueError, "equal lengths"),
        (lambda a: a.concat(a), lambda a: a.concat(a[:2]), ValueError, "must match"),
        (lambda a: a.reverse(), lambda a: a.reverse(axis=0), ValueError, r"shape \(3, None\)"),
    ],
)
def test_a_check_still_fails_after_a_similar_call_passed(on, good, bad, error, message):
    a = on.array(EXAMPLE)
    for _ in range(2):
        good(a)
        with pytest.raises(error, match=message):
            bad(a)


def test_values_that_compare_equal_are_not_confused(on):
    a = on.array([[1.0], []])
    fills = [on.host(a.last_valid(fill))[1] for fill in (0.0, -0.0, 0)]
    assert np.signbit(fills).tolist() == [False, True, False]
    flags = a > 0
    assert [flags.concat(x).dtype for x in (True, 1, 1.0)] == ["bool", "int64", "float64"]


def test_options_that_cannot_be_hashed_still_work(on):
    a = on.array(EXAMPLE)
    assert on.list(a.sum(np.array(1))) == [9, 0, 14]
    assert on.list(a.to_padded([3], padding_side=["left"])) == [[0, 2, 7], [0, 0, 0], [5, 1, 8]]


def test_the_cache_is_bounded_and_keeps_no_array_alive():
    data = np.arange(5)
    a, alive = ragged.RaggedArray(data, [0, 2, 5]), weakref.ref(data)
    for n in range(signature_cache.MOST_SIGNATURES + 50):
        a.shift_left(n)
    a.concat(a, 1), a + a, a.sum(1, where=a > 1), a.to_padded(fill=data[:2, None]), a.head(1)
    sizes = [cached.cache_info().currsize for cached in signature_cache._caches]
    assert max(sizes) == signature_cache.MOST_SIGNATURES
    del a, data
    gc.collect()
    assert alive() is None


def test_threads_may_bind_while_another_clears_the_cache():
    def work(n):
        a = ragged.array(EXAMPLE, ["i1", "i4", "f8"][n % 3])
        if not n % 7:
            signature_cache.forget_signatures()
        return a.shift_right(n % 4).tolist(), a.sum(1).tolist()

    with ThreadPoolExecutor(4) as pool:
        for n, got in enumerate(pool.map(work, range(2000))):
            assert got == ([([0] * (n % 4) + row)[: len(row)] for row in EXAMPLE], [9, 0, 14])


def test_pickles_that_name_a_former_module_still_load():
    stored = pickle.dumps(partial(ragged.take), 0)
    former = stored.replace(b"ragged.api.functions", b"ragged.functions")
    assert former != stored and pickle.loads(former).func is ragged.take
