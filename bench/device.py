"""The GPU contest: CUDA events and wall time, beside a device-to-device copy, PyTorch and CuPy."""

from __future__ import annotations

import importlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import ragged

from . import startup
from .cases import OPERATIONS, Case, necessary_bytes, our_answer, our_call
from .contest import checked, race
from .timing import progress
from .workloads import LARGE, workload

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


class Clock:
    """Times calls on the default stream, which the peers use too."""

    def __init__(self, repeats: int, ballast_bytes: int = 256 << 20) -> None:
        self.runtime = ragged.to_device(np.zeros(1)).runtime
        self.repeats, self.ballast_bytes = repeats, ballast_bytes

    def wait(self) -> None:
        with self.runtime as driver:
            driver.Context.synchronize()

    def latency(self, call: Callable[[], Any]) -> dict[str, float]:
        """Medians, from an idle GPU: until a warm call returns, and until the GPU is idle again."""
        samples: list[tuple[float, float]] = []
        with self.runtime as driver:
            call()
            driver.Context.synchronize()
            deadline = time.perf_counter() + 0.5
            while not samples or (len(samples) < self.repeats and time.perf_counter() < deadline):
                start = time.perf_counter()
                call()
                returned = time.perf_counter()
                driver.Context.synchronize()
                samples.append((returned - start, time.perf_counter() - start))
        host, wall = map(statistics.median, zip(*samples, strict=True))
        return {"host": host, "wall": wall}

    def queued(self, call: Callable[[], Any], calls: int, host: float) -> dict[str, Any]:
        """The GPU's time for a call, from many between two events.

        They are queued while the GPU fills ballast, so that it never waits for Python. `starved`
        says that it did all the same, as it must where the call itself waits for the GPU.
        """
        with self.runtime as driver:
            ballast = driver.mem_alloc(self.ballast_bytes)
            before, after = driver.Event(), driver.Event()

            def fill(times: int) -> None:
                for _ in range(times):
                    driver.memset_d8_async(ballast, 0, self.ballast_bytes)

            def between_events(fills: int, work: Callable[[], Any], n: int) -> tuple[bool, float]:
                fill(fills)
                before.record()
                for _ in range(n):
                    work()
                after.record()
                starved = before.query()
                after.synchronize()
                return starved, after.time_since(before) / 1e3 / n

            try:
                each_fill = between_events(2, lambda: fill(1), 4)[1]
                fills = min(_MOST_FILLS, 2 + math.ceil(3 * calls * host / each_fill))
                rounds = [between_events(fills, call, calls) for _ in range(3)]
            finally:
                ballast.free()
                before = after = None  # events are destroyed in their context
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
    with clock.runtime as driver:
        l2 = driver.Context.get_device().get_attribute(driver.device_attribute.L2_CACHE_SIZE)
    results = {"gpu": clock.runtime.name, "l2_bytes": l2, "missing": missing}
    entries, names = [], ["batch", *LARGE]
    for done, name in enumerate(names, 1):
        scale = 1 if name == "batch" else max(1, -(-_TIMES_L2 * l2 // workload(name)[0].nbytes))
        entries = entries + contest(Case(name, scale), peers, clock)
        progress(f"GPU: {name} × {scale}")
        yield results | {"entries": entries, "unfinished": [*names[done:], "first calls"]}
    yield results | {"entries": entries, "unfinished": [], "startup": startup.first_calls("cuda")}
