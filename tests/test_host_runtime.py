"""Threads and memory on the host."""

import _thread
import contextlib
import gc
import os
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import run_python

import ragged
from ragged.backends import cpus, host_pool, threads

DEFAULTS = {"RAGGED_NUM_THREADS": "", "OMP_NUM_THREADS": ""}


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"OMP_NUM_THREADS": "5"}, 5),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "5", "RAGGED_NUM_THREADS": "4"}, 4),
        ({"OMP_NUM_THREADS": "lots"}, cpus.usable_cpus()),
    ],
)
def test_the_default_number_of_threads(monkeypatch, settings, wanted):
    for name, value in (DEFAULTS | settings).items():
        monkeypatch.setenv(name, value)
    assert ragged.get_num_threads() == wanted


@pytest.mark.parametrize(
    ("membership", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, (2,)),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, (1,)),
        (
            "4:cpu,cpuacct:/outside",
            {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"},
            (3,),
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, ()),
        ("nonsense", {}, ()),
    ],
)
def test_a_containers_quota(tmp_path, monkeypatch, membership, files, wanted):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.quotas(tmp_path / "membership", tmp_path) == wanted
    for name, value in DEFAULTS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpus, "quotas", lambda *_: wanted)
    assert ragged.get_num_threads() == min([64, *wanted])


def test_bad_settings(monkeypatch, force_host_backend):
    force_host_backend("jax")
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


def test_calls_that_ask_for_kernels_at_exit():
    code = """
        import atexit, time, numpy, ragged
        a = ragged.RaggedArray(numpy.arange(10**6), [0, 10**6])

        @atexit.register
        def work():
            end = time.monotonic() + 0.5  # long enough for a loop to ask for its kernel
            while time.monotonic() < end:
                a.reverse()
            print(a.reverse().data[0])
        """
    assert run_python(code, RAGGED_HOST_BACKEND="") == "999999\n"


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
    monkeypatch.setattr(host_pool, "_MOST_IDLE_BYTES", 0)
    monkeypatch.setattr(host_pool, "_KEEPS_OVERSIZED", True)
    monkeypatch.setattr(host_pool, "_start_keeper", lambda: True)
    # A keeper that is already running must not take blocks while the test looks at them.
    monkeypatch.setattr(host_pool, "_trim", ignoring_the_keeper(host_pool._trim))
    monkeypatch.setattr(host_pool, "_offer_oversized_pages", lambda: False)
    ragged.release_memory()
    return ragged.RaggedArray(np.arange(10**6), [0, 10**6])


def ignoring_the_keeper(function):
    test_thread = threading.current_thread()
    return lambda **options: threading.current_thread() is test_thread and function(**options)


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


@pytest.mark.parametrize("megabytes", [0, 20])
def test_the_keeper_soon_frees_what_exceeds_the_limit(monkeypatch, megabytes):
    monkeypatch.setattr(host_pool, "_MOST_IDLE_BYTES", megabytes << 20)
    monkeypatch.setattr(host_pool, "KEPT_SECONDS", 0.01)
    a = ragged.RaggedArray(np.arange(10**6), [0, 10**6])
    blocks = [block_of(result) for result in [a.reverse() for _ in range(4)]]
    deadline = time.monotonic() + 30

    def kept():
        return sum(block() is not None for block in blocks)

    while kept() > megabytes // 8 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert kept() == megabytes // 8


def python_calls_in(action):
    """The Python functions that `action` runs. A Ctrl-C is lost if it arrives in a finalizer."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return names


def test_freeing_a_result_runs_no_python(on):
    if os.environ.get("RAGGED_DEVICE_POOL") == "0" and on.device != "cpu":
        pytest.skip("without its pool, a GPU's memory is returned to the driver at once")
    results = [on.rows(np.arange(2**17), [2**17]).reverse()]
    assert python_calls_in(results.clear) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")
def test_the_pool_is_emptied_before_an_allocation_is_refused():
    code = """
        import resource
        from ragged.backends.host_memory import empty
        import numpy
        byte = numpy.dtype("u1")
        empty((2**20,), byte)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 1500 * 2**20,) * 2)
        empty((800 * 2**20,), byte)
        print(empty((1200 * 2**20,), byte).size >> 20)
        """
    assert run_python(code) == "1200\n"


def test_a_call_runs_on_the_threads_that_exist_if_no_more_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_requested", len(threads._workers) + 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    threads.run(done.append, range(100))
    assert sorted(done) == list(range(100))


def test_later_calls_work_after_an_interrupt_while_the_compiler_is_imported():
    code = """
        import signal, sys, numpy, ragged
        signal.signal(signal.SIGINT, signal.default_int_handler)

        class InterruptOnce:
            def find_spec(self, name, *_):
                if name == "llvmlite.binding.targets":
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)

        sys.meta_path.insert(0, InterruptOnce())
        a = ragged.RaggedArray(numpy.ones(10**6, "f4"), [0, 10**6])
        try:
            a.sum(axis=1)
        except KeyboardInterrupt:
            print("interrupted")
        print(a.sum(axis=1).tolist())
        """
    assert run_python(code, RAGGED_HOST_BACKEND="") == "interrupted\n[1000000.0]\n"


def test_freeing_a_block_starts_no_thread(tiny_pool, monkeypatch):
    result, started = tiny_pool.reverse(), []
    block = block_of(result)
    monkeypatch.setattr(threading.Thread, "start", started.append)
    monkeypatch.setattr(_thread, "start_new_thread", lambda *job: started.append(job))
    del result
    assert block() is not None and not started


def test_a_pool_limit_that_the_user_set_is_strict():
    code = """
        import tracemalloc, numpy, ragged
        a = ragged.RaggedArray(numpy.arange(10**6), [0, 10**6])
        tracemalloc.start()
        a.reverse()
        print(tracemalloc.get_traced_memory()[0] < 10**6)
        """
    assert run_python(code, RAGGED_HOST_POOL_MB="0", RAGGED_HOST_BACKEND="numpy") == "True\n"


@pytest.mark.parametrize("threads_used", [1, 3])
def test_an_interrupt_frees_the_result_without_a_collection(monkeypatch, threads_used):
    monkeypatch.setattr(threads, "_requested", threads_used)

    def call():
        out = np.zeros(9)
        results.append(weakref.ref(out))
        threads.run(lambda n: out.fill(n) if n else signal.raise_signal(signal.SIGINT), range(6))

    results = []
    gc.disable()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        for _ in range(10):
            with contextlib.suppress(KeyboardInterrupt):
                call()
                for _ in range(3000):  # a helper thread raised the signal, which is on its way
                    time.sleep(0.01)
        deadline = time.monotonic() + 30
        while any(alive() is not None for alive in results) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert [alive() for alive in results] == [None] * 10
    finally:
        signal.signal(signal.SIGINT, handler)
        gc.enable()
