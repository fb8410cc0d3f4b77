"""Imports, the choice of back end, threads and memory on the host."""

import os
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ARITHMETIC, assert_same, random_values, run_python

import ragged
from ragged.backends import host_memory, oversized, threads


def test_small_batches_import_only_numpy():
    loaded = run_python(
        """
        import sys, numpy
        before = set(sys.modules)
        import ragged
        a = ragged.array([range(n) for n in range(1, 129, 4)])
        a.reverse(), a.concat(a), a.shift_left(), a.last_valid()
        ragged.RaggedArray.from_padded(a.to_padded(), a.lengths)
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
        """,
        RAGGED_HOST_BACKEND="",
    )
    assert set(loaded.split()) - {"numpy"} == {"ragged"}


def test_large_arrays_use_numba_if_it_is_there():
    code = """
        import sys, numpy, ragged
        {}
        a = ragged.RaggedArray(numpy.arange(10**6), [0, 10**6])
        print(a.reverse().data[0], ragged.host_backend(), "ragged.backends.numba" in sys.modules)
        """
    assert run_python(code.format(""), RAGGED_HOST_BACKEND="") == "999999 numba True\n"
    assert run_python(code.format(""), RAGGED_HOST_BACKEND="numpy") == "999999 numpy False\n"
    absent = code.format("sys.modules['numba'] = None")
    assert run_python(absent, RAGGED_HOST_BACKEND="") == "999999 numpy False\n"


def test_small_arrays_use_numba_once_a_large_one_has_loaded_it():
    code = """
        import numpy, ragged
        def backend():
            return type(ragged.backends.backend_for(numpy.zeros(1), 1)).__name__
        before = backend()
        ragged.RaggedArray(numpy.arange(10**6), [0, 10**6]).reverse()
        print(before, backend())
        """
    assert run_python(code, RAGGED_HOST_BACKEND="") == "module Small\n"


@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_loading_numba_changes_no_bit_of_a_small_result(dtype, monkeypatch):
    from ragged.backends.numba import Small

    lengths = [0, 1, 7, 300, 0, 40, 2]
    data = random_values(sum(lengths), dtype)
    data[0] = -0.0
    a, results = ragged.RaggedArray.from_lengths(data, lengths), []
    monkeypatch.setattr(ragged.backends, "forced_host_backend", "")
    for backend in (ragged.backends.numpy_backend, Small(ragged.backends.numpy_backend)):
        monkeypatch.setattr(ragged.backends, "_for_small_arrays", backend)
        results.append([a.sum(axis=1), a.cumsum(axis=1).data, a.softmax().data])
    for without, with_numba in zip(*results, strict=True):
        assert_same(with_numba, without)


def test_bad_settings(monkeypatch):
    monkeypatch.setattr(ragged.backends, "forced_host_backend", "jax")
    with pytest.raises(ValueError, match="RAGGED_HOST_BACKEND"):
        ragged.array([[1]]).reverse()
    monkeypatch.setenv("RAGGED_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="RAGGED_NUM_THREADS"):
        ragged.get_num_threads()
    with pytest.raises(ValueError, match="at least 1"):
        ragged.set_num_threads(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_fork_and_at_exit():
    code = """
        import atexit, os, numpy, ragged
        a = ragged.RaggedArray(numpy.arange(10**6), [0, 10**6])
        kept = a.reverse()
        if not os.fork():
            os._exit(int(a.reverse().data[0] != 999999))
        print(os.wait()[1])
        atexit.register(lambda: print(a.reverse().data[0]))
        """
    assert run_python(code, RAGGED_NUM_THREADS="3") == "0\n999999\n"


def test_calls_from_many_threads(on):
    a = on.rows(np.arange(3000, dtype="i4"), [3] * 1000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: on.list(a.shift_left(n % 3).first_valid()), range(24)))
    assert results == [list(range(n % 3, 3000, 3)) for n in range(24)]


def test_an_error_in_a_worker_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "_requested", 3)
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda n: 1 / n, [3, 2, 1, 0, 4])


def test_memory_is_reused_only_once_its_last_view_is_gone():
    ragged.release_memory()
    a = ragged.RaggedArray(np.arange(10**6), [0, 10**6])
    view = a.reverse().data[:3]
    other = a.shift_left()
    assert view.tolist() == [999999, 999998, 999997]
    address = other.data.ctypes.data
    del other
    assert abs(a.reverse().data.ctypes.data - address) < 8192


@pytest.fixture
def tiny_pool(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("needs MADV_FREE")
    monkeypatch.setattr(host_memory, "_MOST_IDLE_BYTES", 0)
    monkeypatch.setattr(host_memory, "_LIMIT_IS_STRICT", False)
    monkeypatch.setattr(oversized, "KEPT_SECONDS", 60)
    ragged.release_memory()
    return ragged.RaggedArray(np.arange(10**6), [0, 10**6])


def block_of(result):
    """A weak reference to the memory under a result."""
    base = result.data
    while isinstance(base, np.ndarray):
        base = base.base
    return weakref.ref(base._block)


def test_a_block_too_large_for_the_pool_is_reused_once_it_is_free(tiny_pool):
    first = tiny_pool.reverse()
    block, view = block_of(first), first.data[:2]
    del first
    held = tiny_pool.shift_left()
    assert block_of(held)() is not block()
    assert view.tolist() == [999999, 999998]
    del view
    again = tiny_pool.shift_right()
    assert block_of(again)() is block()
    assert np.array_equal(again.data[1:], tiny_pool.data[:-1])
    del again
    larger = tiny_pool.concat(tiny_pool)
    assert block() is None
    block = block_of(larger)
    del larger
    ragged.release_memory()
    assert block() is None


def test_a_block_too_large_for_the_pool_is_soon_given_back(tiny_pool, monkeypatch):
    monkeypatch.setattr(oversized, "KEPT_SECONDS", 0.01)
    block, deadline = block_of(tiny_pool.reverse()), time.monotonic() + 30
    while block() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert block() is None


def test_a_pool_limit_that_the_user_set_is_strict():
    code = """
        import tracemalloc, numpy, ragged
        a = ragged.RaggedArray(numpy.arange(10**6), [0, 10**6])
        tracemalloc.start()
        a.reverse()
        print(tracemalloc.get_traced_memory()[0] < 10**6)
        """
    assert run_python(code, RAGGED_HOST_POOL_MB="0", RAGGED_HOST_BACKEND="numpy") == "True\n"
