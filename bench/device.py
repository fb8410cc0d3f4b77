"""The GPU contest: CUDA events and wall time, beside a device-to-device copy, PyTorch and CuPy."""

from __future__ import annotations

import ctypes
import importlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import ragged
from ragged.backends.cuda.runtime import driver_api
from ragged.backends.cuda.runtime.driver_api import LEGACY_STREAM

from . import startup
from .cases import OPERATIONS, Case, necessary_bytes, our_answer, our_call
from .contest import checked, race
from .timing import progress
from .workloads import LARGE, workload

_L2_CACHE_SIZE = 38  # CUdevice_attribute
_TIMES_L2 = 4
_QUEUED_SECONDS = 0.02  # of calls between two events
_MOST_FILLS = 400  # the driver's queue holds about a thousand launches, and then blocks


def refusal() -> str | None:
    """Why no GPU can be timed, or None if one can."""
    try:
        name = ragged.array([[1, 2]], device="cuda").reverse().data.runtime.name
    except ragged.DeviceError as error:
        return str(error).rstrip(".")
    return f"{name} is simulated, and its times mean nothing" if "simul" in name.lower() else None


class Gpu:
    """What timing needs from the current GPU. Its work goes to the default stream."""

    def __init__(self) -> None:
        self.runtime = ragged.to_device(np.zeros(1)).runtime
        self.wait = self.runtime.wait_until_idle
        self._events = [self.runtime.new_handle("cuEventCreate", 0) for _ in range(2)]

    def filler(self, size: int) -> Callable[[], None]:
        """A function that queues one fill of `size` bytes."""
        block = ragged.DeviceArray.empty((size,), np.dtype("u1"), self.runtime.device)
        return lambda: self.runtime.queue("cuMemsetD8Async", [block.owner], block.pointer, 0, size)

    def between_events(self, work: Callable[[], Any]) -> tuple[bool, float]:
        """Whether the GPU began `work` before all of it was queued, and its seconds there."""
        (before, after), call, milliseconds = self._events, self.runtime.call, ctypes.c_float()
        call("cuEventRecord", before, LEGACY_STREAM)
        work()
        call("cuEventRecord", after, LEGACY_STREAM)
        starved = not driver_api.function("cuEventQuery")(before)
        call("cuEventSynchronize", after)
        call("cuEventElapsedTime", ctypes.byref(milliseconds), before, after)
        return starved, milliseconds.value / 1e3


class Clock:
    """Times calls on the default stream, which the peers use too."""

    def __init__(self, repeats: int, ballast_bytes: int = 256 << 20) -> None:
        self.gpu, self.repeats = Gpu(), repeats
        self.wait, self.fill = self.gpu.wait, self.gpu.filler(ballast_bytes)

    def latency(self, call: Callable[[], Any]) -> dict[str, float]:
        """Medians, from an idle GPU: until a warm call returns, and until the GPU is idle again."""
        samples: list[tuple[float, float]] = []
        call()
        self.wait()
        deadline = time.perf_counter() + 0.5
        while not samples or (len(samples) < self.repeats and time.perf_counter() < deadline):
            start = time.perf_counter()
            call()
            returned = time.perf_counter()
            self.wait()
            samples.append((returned - start, time.perf_counter() - start))
        host, wall = map(statistics.median, zip(*samples, strict=True))
        return {"host": host, "wall": wall}

    def queued(self, call: Callable[[], Any], calls: int, host: float) -> dict[str, Any]:
        """The GPU's time for a call, from many between two events.

        They are queued while the GPU fills ballast, so that it never waits for Python. `starved`
        says that it did all the same, as it must where the call itself waits for the GPU.
        """

        def repeat(work: Callable[[], Any], times: int) -> None:
            for _ in range(times):
                work()

        def behind_fills(fills: int, work: Callable[[], Any], times: int) -> tuple[bool, float]:
            repeat(self.fill, fills)
            starved, seconds = self.gpu.between_events(lambda: repeat(work, times))
            return starved, seconds / times

        each_fill = behind_fills(2, self.fill, 4)[1]
        fills = min(_MOST_FILLS, 2 + math.ceil(3 * calls * host / each_fill))
        rounds = [behind_fills(fills, call, calls) for _ in range(3)]
        fed = [seconds for starved, seconds in rounds if not starved]
        events = statistics.median(fed or [seconds for _, seconds in rounds])
        return {"events": events, "calls": calls, "starved": not fed}

    def measure(self, call: Callable[[], Any]) -> dict[str, Any]:
        times = self.latency(call)
        calls = min(self.repeats, max(4, int(_QUEUED_SECONDS / times["wall"])))
        return times | self.queued(call, calls, times["host"])

    def __call__(self, call: Callable[[], Any]) -> float:
        return self.latency(call)["wall"]


def _peers() -> tuple[dict[str, Any], dict[str, str]]:
    found, missing = {}, {}
    for name, module in (("PyTorch", "torch_"), ("CuPy", "cupy_")):
        try:
            peer = importlib.import_module(f"{__package__}.peers.{module}")
            peer.idioms(Case("batch"), "cuda")
            found[name] = peer
        except Exception as error:  # absent, built without CUDA, or for another CUDA
            missing[name] = " ".join(f"{type(error).__name__}: {error}".split())
    return found, missing


def contest(case: Case, peers: dict[str, Any], clock: Clock) -> list[dict[str, Any]]:
    entries, idioms = [], {name: peer.idioms(case, "cuda") for name, peer in peers.items()}
    for operation in filter(case.has, OPERATIONS):
        wanted = our_answer(our_call(operation, case)())  # the host contest checks the host
        call = checked(operation, our_call(operation, case, "cuda"), wanted)
        moved = necessary_bytes(operation, case, *wanted)
        block = ragged.DeviceArray.empty((moved // 2,), np.dtype("u1"), "cuda:0")
        entry = {"workload": case.name, "operation": operation, "scale": case.scale, "bytes": moved}
        entry |= {"ours": clock.measure(call), "copy": clock.measure(block.copy)}
        entry["peers"] = race(operation, peers, idioms, wanted, clock, clock.wait)[0]
        entries.append(entry)
    ragged.release_memory()
    return entries


def run() -> Iterator[dict[str, Any]]:
    """The results so far, after each workload, so that a run cut short keeps them."""
    clock, (peers, missing) = Clock(30), _peers()
    runtime = clock.gpu.runtime
    # As under PyTorch, the context stays current, so that no timed call has to switch to it.
    driver_api.function("cuCtxSetCurrent")(runtime.context_handle)
    l2 = driver_api.device_attribute(runtime.ordinal, _L2_CACHE_SIZE)
    results = {"gpu": runtime.name, "l2_bytes": l2, "missing": missing}
    entries, names = [], ["batch", *LARGE]
    for done, name in enumerate(names, 1):
        scale = 1 if name == "batch" else max(1, -(-_TIMES_L2 * l2 // workload(name)[0].nbytes))
        entries = entries + contest(Case(name, scale), peers, clock)
        progress(f"GPU: {name} × {scale}")
        yield results | {"entries": entries, "unfinished": [*names[done:], "first calls"]}
    yield results | {"entries": entries, "unfinished": [], "startup": startup.first_calls("cuda")}
