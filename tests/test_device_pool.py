"""How much memory the GPU's pool holds, and how often it turns to the driver. Nothing is timed."""

import gc
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import EXAMPLE

import ragged
from ragged.backends.cuda.runtime import pool

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not pool.pooling, reason="needs the pool")]
MIB = 1 << 20


class Ledger:
    """What a runtime has taken from the driver, counted apart from the pool's own records."""

    def __init__(self, runtime, monkeypatch):
        self.sizes, self.most, self.calls = {}, 0, Counter()
        allocate, free, wait = runtime.allocate_block, runtime.free_block, runtime.wait_until_idle

        def allocate_block(size):
            self.calls["allocate"] += 1
            self.sizes[pointer := allocate(size)] = size
            self.most = max(self.most, sum(self.sizes.values()))
            return pointer

        def free_block(pointer):
            self.calls["free"] += 1
            self.sizes.pop(pointer, None)
            free(pointer)

        monkeypatch.setattr(runtime, "allocate_block", allocate_block)
        monkeypatch.setattr(runtime, "free_block", free_block)
        monkeypatch.setattr(
            runtime, "wait_until_idle", lambda: self.calls.update(["wait"]) or wait()
        )


@pytest.fixture
def ledger(gpu, monkeypatch):
    runtime = gpu([0]).runtime
    gc.collect()
    ragged.release_memory()
    monkeypatch.setattr(runtime, "pool", pool.Pool(runtime))  # without other tests' arrays
    yield Ledger(runtime, monkeypatch)
    ragged.release_memory()


def empty(size):
    return ragged.DeviceArray.empty((int(size),), np.dtype("u1"), "cuda:0")


def lines_run(work):
    """The number of lines of Python that `work` runs, where each turn of a loop counts."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize(
    "consumer", ["capsule", pytest.param("torch", marks=pytest.mark.torch_cuda)]
)
def test_a_loop_that_lends_each_result_takes_constant_work_and_memory(gpu, ledger, consumer):
    lend = pytest.importorskip("torch").from_dlpack if consumer == "torch" else None
    a = gpu.array(EXAMPLE)

    def steps():
        for _ in range(2 * pool._MOST_LENT_BLOCKS):
            (lend or ragged.DeviceArray.__dlpack__)(a.last_valid())

    steps()
    ledger.calls.clear()
    first, _, last = lines_run(steps), steps(), lines_run(steps)
    assert last <= 1.05 * first
    assert ledger.calls == {"wait": 6} and ledger.most < MIB


SIZES = {
    "uniform": lambda rng: rng.uniform(0.05, 1, 1000),
    "log-uniform": lambda rng: 0.001 ** rng.random(1000),
    "growing": lambda rng: np.linspace(0.01, 1, 1000),
    "shrinking": lambda rng: np.linspace(1, 0.01, 1000),
}


@pytest.mark.parametrize("largest", [MIB, 8 * MIB])
@pytest.mark.parametrize("sizes", SIZES)
def test_batches_of_varying_size(ledger, sizes, largest):
    peak, kept = 0, []
    for step, size in enumerate(largest * SIZES[sizes](np.random.default_rng(0))):
        batch = [empty(size * factor) for factor in (1, 1, 2, 0.1)]
        if step % 100 == 0:
            kept.append(empty(size / 50))
        peak = max(peak, sum(x.nbytes for x in batch + kept))
        assert ledger.most <= max(3 * peak, 64 * MIB)
        del batch
    assert ledger.calls["allocate"] <= 250  # of 4,010: the limit is not kept by giving up reuse


def test_lent_blocks_count_towards_the_limit(ledger):
    for _ in range(30):
        empty(10 * MIB).__dlpack__()
    assert ledger.most <= 64 * MIB and ledger.calls["allocate"] == 6


def test_at_the_limit_another_streams_block_is_taken_in_order(gpu, ledger, driver):
    a, streams = gpu.array([[2, 7] * 500]), [driver.Stream(1) for _ in range(2)]
    seen = driver.pagelocked_zeros(1000, "i8")
    with ragged.stream(streams[0]):
        first = a.reverse().data
        first.runtime.queue(
            "cuMemcpyDtoHAsync_v2", [first.owner], seen.ctypes.data, first.pointer, first.nbytes
        )
    pointer, first.runtime.pool.limit = first.pointer, 0
    del first
    with ragged.stream(streams[1]):
        second = a.shift_left()
        assert second.data.pointer == pointer and second.tolist() == [[7, 2] * 499 + [7, 0]]
    ragged.synchronize()
    assert seen.tolist() == [7, 2] * 500
