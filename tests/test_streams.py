"""Work goes to the caller's stream and GPU, in order, without waits.

The simulator runs work as late as CUDA's rules allow, so a missing event gives a wrong result.
"""

import ctypes
import gc
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import EXAMPLE

import ragged
from ragged.backends.cuda.runtime import driver_api, pool
from ragged.backends.cuda.runtime.context import Gpu
from ragged.backends.cuda.runtime.work_queue import using

pytestmark = pytest.mark.cuda
NON_BLOCKING = 1  # such a stream is not ordered with the legacy one
PER_THREAD = 2  # the handle that names each thread's own default stream
FLIPPED = [[7, 2], [], [8, 1, 5]]
UNSEEN = itertools.count(1000, 10)  # for values that no reused memory holds by chance

FORMS = {
    "PyCUDA": lambda s: s,
    "handle": lambda s: s.handle,
    "pointer": lambda s: ctypes.c_void_p(s.handle),
    "protocol": lambda s: SimpleNamespace(__cuda_stream__=lambda: (0, s.handle)),
    "older CuPy": lambda s: SimpleNamespace(ptr=s.handle),
}


@pytest.fixture
def calls(monkeypatch):
    """Each call of the driver, with its arguments."""
    made, call = [], Gpu.call
    monkeypatch.setattr(Gpu, "call", lambda gpu, *job: (made.append(job), call(gpu, *job))[1])
    return made


def streams_of(calls):
    launches = {job[9] for job in calls if job[0] == "cuLaunchKernel"}
    return launches | {job[-1] for job in calls if job[0].startswith("cuMemcpy")}


@pytest.mark.parametrize("form", FORMS)
def test_launches_and_copies_go_to_the_stream(gpu, driver, calls, form):
    outer, inner = driver.Stream(NON_BLOCKING), driver.Stream(NON_BLOCKING)
    with ragged.stream(FORMS[form](outer)):
        a = gpu.array(EXAMPLE).copy()
        with ragged.stream(FORMS[form](inner)):
            calls.clear()
            b = a.concat(a)
            assert streams_of(calls) == {inner.handle}
        calls.clear()
        assert b[b > 5].tolist() == [[7, 7], [], [8, 8]] and streams_of(calls) == {outer.handle}
    calls.clear()
    a.reverse()
    assert streams_of(calls) == {driver_api.LEGACY_STREAM}


def test_a_block_is_for_its_own_thread(gpu, driver, calls):
    a = gpu.array(EXAMPLE)
    with ragged.stream(driver.Stream()), ThreadPoolExecutor(1) as other:
        calls.clear()
        other.submit(a.reverse).result()
    assert streams_of(calls) == {driver_api.LEGACY_STREAM}


@pytest.mark.parametrize("form", ["PyCUDA", "handle"])
def test_data_and_offsets_are_ordered_between_streams(gpu, driver, calls, form):
    first, second = driver.Stream(NON_BLOCKING), driver.Stream(NON_BLOCKING)
    uploaded = gpu.array(EXAMPLE)
    with ragged.stream(FORMS[form](first)):
        flipped, computed = uploaded.reverse(), uploaded.concat(9)  # which uploads the offsets
    with ragged.stream(FORMS[form](second)):
        results = [uploaded.reverse(), flipped.shift_left(), computed.reverse()]
    assert not any("Synchronize" in job[0] or "DtoH" in job[0] for job in calls)
    assert [x.tolist() for x in results] == [
        FLIPPED,
        [[2, 0], [], [1, 5, 0]],
        [[9, 7, 2], [9], [9, 8, 1, 5]],
    ]


def test_memory_is_not_reused_while_another_stream_reads_it(gpu, driver):
    a, side = gpu.array(EXAMPLE), driver.Stream(NON_BLOCKING)
    temporary = a.reverse()
    with ragged.stream(side):
        result = temporary.reverse()
    del temporary
    others = [a.shift_left() for _ in range(50)]  # enough to take every idle block of that size
    assert others[-1].tolist() == [[7, 0], [], [1, 8, 0]] and result.tolist() == EXAMPLE


@pytest.mark.parametrize("form", ["PyCUDA", "handle"])
def test_the_stream_may_be_destroyed_after_its_block(gpu, driver, form):
    results = []
    for _ in range(40):
        with ragged.stream(FORMS[form](side := driver.Stream(NON_BLOCKING))):
            results.append(gpu.array(EXAMPLE).reverse().reverse())
        del side
    gc.collect()
    assert [x.reverse().tolist() for x in results] == [FLIPPED] * 40


def test_a_warm_call_adds_no_wait_allocation_or_event(gpu, driver, calls):
    a, sides = gpu.array(EXAMPLE), [driver.Stream(NON_BLOCKING) for _ in range(2)]
    for _ in range(2):
        blocks = set(a.data.runtime.pool.blocks)
        calls.clear()
        for side in sides:
            with ragged.stream(side):
                a.concat(a).reverse().softmax()
    assert {job[0] for job in calls} - {"cuStreamIsCapturing"} == {"cuLaunchKernel"}
    assert set(a.data.runtime.pool.blocks) == blocks or not pool.pooling


def test_threads_with_streams_of_their_own_pass_arrays_round(gpu, driver):
    sides, shared = [driver.Stream(NON_BLOCKING) for _ in range(3)], [gpu.array(EXAMPLE)] * 3
    together = threading.Barrier(3)

    def work(i):
        together.wait()
        for _ in range(40):
            with ragged.stream(sides[i].handle if i else sides[i]):
                shared[i] = shared[i - 1].reverse().concat(0).slice(0, -1).reverse()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    assert [x.tolist() for x in shared] == [EXAMPLE] * 3


@pytest.mark.parametrize("block_is_open", [True, False])
@pytest.mark.parametrize("reader", ["per-thread", "non-blocking", "DLPack"])
def test_a_result_of_the_per_thread_stream_is_ordered_on_another_thread(
    gpu, driver, reader, block_is_open
):
    n, seen, side = next(UNSEEN), driver.pagelocked_zeros(2, "i8"), driver.Stream(NON_BLOCKING)
    a = gpu.array([[n, n + 1], []])

    def read(data):
        if reader != "DLPack":
            with ragged.stream(PER_THREAD if reader == "per-thread" else side):
                return data.tolist()
        data.__dlpack__(stream=PER_THREAD)
        data.runtime.call("cuMemcpyDtoHAsync_v2", seen.ctypes.data, data.pointer, 16, PER_THREAD)
        data.runtime.call("cuStreamSynchronize", PER_THREAD)
        return seen.tolist()

    with ThreadPoolExecutor(1) as other, ExitStack() as block:
        block.enter_context(ragged.stream(PER_THREAD))
        flipped = a.reverse()
        if not block_is_open:
            block.close()
        assert other.submit(read, flipped.data).result() == [n + 1, n]


def test_an_export_waits_for_the_stream_that_wrote_it(gpu, driver):
    writer, reader = driver.Stream(NON_BLOCKING), driver.Stream(NON_BLOCKING)
    seen = driver.pagelocked_zeros((2, 5), "i8")
    with ragged.stream(writer):
        results = [gpu.array(EXAMPLE).reverse().data for _ in range(2)]
    results[0].__dlpack__(stream=reader.handle)
    driver.memcpy_dtoh_async(seen[0], results[0].pointer, reader)
    reader.synchronize()
    with ragged.stream(writer):
        results[1] = results[1] + 0
    driver.memcpy_dtoh(seen[1], results[1].__cuda_array_interface__["data"][0])
    assert seen.tolist() == [[7, 2, 8, 1, 5]] * 2


def test_another_librarys_allocator(gpu, driver):
    from ragged.backends.cuda.runtime.streams import Memory

    a, given = gpu.array(EXAMPLE), []
    a.reverse()

    def allocate(shape, dtype, stream):
        given.append(driver.mem_alloc(dtype.itemsize * int(np.prod(shape))))
        return int(given[-1]), Memory(stream)

    with using(a.data.runtime, a.data.runtime.legacy, allocate):
        flipped = a.reverse()
    assert [flipped.data.pointer] == list(map(int, given)) and flipped.tolist() == FLIPPED
    assert a.reverse().data.pointer not in map(int, given)


@pytest.mark.parametrize("wrong", [None, "cuda", 1.5, -1, True])
def test_what_is_not_a_stream(wrong):
    with pytest.raises(TypeError, match="__cuda_stream__"), ragged.stream(wrong):
        pass


def test_cuda_means_the_threads_current_gpu(gpu, second_gpu):
    pytest.importorskip("pycuda.driver")
    with ragged.to_device([0], second_gpu).runtime as driver:
        a = ragged.array(EXAMPLE, device="cuda")
        empty = SimpleNamespace(__cuda_array_interface__=a.data[:0].__cuda_array_interface__)
        assert a.device == ragged.to_device(empty).device == second_gpu
        assert gpu.array(EXAMPLE).reverse().tolist() == FLIPPED
        assert driver.Context.get_device() == driver.Device(1)
        ragged.synchronize()
    assert ragged.array(EXAMPLE, device="cuda").device == gpu.device


def test_a_stream_chooses_only_for_its_own_gpu(gpu, second_gpu, calls):
    pytest.importorskip("pycuda.driver")
    there = ragged.array(EXAMPLE, device=second_gpu)
    with there.data.runtime as driver:
        side = driver.Stream(NON_BLOCKING)
        with ragged.stream(side):
            for a, handle in ((there, side.handle), (gpu.array(EXAMPLE), 1)):
                calls.clear()
                result = a.reverse()
                assert streams_of(calls) == {handle} and result.tolist() == FLIPPED
        ragged.release_memory()
        del side


def test_a_copy_between_gpus_stays_off_the_host(gpu, second_gpu, driver, calls):
    a = gpu.array(EXAMPLE)
    with ragged.stream(driver.Stream(NON_BLOCKING)):
        temporary = a.concat(9)
        calls.clear()
        moved = temporary.to_device(second_gpu).reverse()
        assert {job[0] for job in calls if "Memcpy" in job[0]} == {"cuMemcpyPeerAsync"}
        del temporary
        [a.shift_left() for _ in range(50)][-1].tolist()
    assert (moved.device, moved.tolist()) == (second_gpu, [[9, 7, 2], [9], [9, 8, 1, 5]])
