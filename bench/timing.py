"""Timing a call, and describing the machine."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import ragged
from ragged.primitives import numba_policy

_STARTED = time.monotonic()
_pages = np.ones((2, 0), np.uint8)
_PACKAGES = (
    "numpy", "numba", "polars", "awkward", "pyarrow", "tensorflow-cpu", "tensorflow", "torch",
    "fbgemm-gpu-cpu", "trl", "pycuda", "cupy-cuda12x", "cupy-cuda13x",
)  # fmt: skip


def seconds(call: Callable[[], Any], budget: float = 0.05) -> float:
    """The median of as many calls as fit the budget, and at least three."""
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def settle(call: Callable[[], Any]) -> None:
    """Repeat the call, as a long loop would, until ragged has stopped waiting for kernels."""
    give_up, before = time.perf_counter() + 60, None
    while before != numba_policy.seconds_on_numpy and time.perf_counter() < give_up:
        before = numba_policy.seconds_on_numpy
        seconds(call, 0.1)


def in_turns(*calls: Callable[[], Any], budget: float) -> list[float]:
    """Each call's best time, over rounds in which they take turns until the budget is spent.

    A turn is the median of the calls that fit 4 ms, or one longer call.
    """

    def turn(call: Callable[[], Any]) -> float:
        times = [once(call)[0]]
        deadline = time.perf_counter() + 0.004 - times[0]
        while time.perf_counter() < deadline:
            times.append(once(call)[0])
        return statistics.median(times)

    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while not rounds or time.perf_counter() < deadline:
        order = np.roll(np.arange(len(calls)), len(rounds)).tolist()  # the first finds cold cores
        times = {i: turn(calls[i]) for i in order}
        rounds.append([times[i] for i in range(len(calls))])
        time.sleep(0.01)  # for the last call's threads to stop spinning
    return [min(times) for times in zip(*rounds, strict=True)]


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(ragged.get_num_threads())


def _warm_pages(size: int) -> np.ndarray:
    global _pages
    if _pages.shape[1] < size:
        _pages = np.ones((2, size), np.uint8)
    return _pages[:, :size]


def floor(necessary: int, budget: float) -> float:
    """The time of a copy that reads and writes so many bytes in all, into warm pages.

    It uses every thread, or one where that is quicker.
    """
    size, threads = necessary // 2, ragged.get_num_threads()
    source, target = _warm_pages(size)
    mine, *theirs = zip(*(np.array_split(x, threads) for x in (target, source)), strict=True)

    def threaded() -> None:
        copies = [_helpers().submit(np.copyto, *part) for part in theirs]
        np.copyto(*mine)
        for copy in copies:
            copy.result()

    return min(in_turns(threaded, lambda: np.copyto(target, source), budget=budget))


def peak_bytes(call: Callable[[], Any]) -> int:
    ragged.release_memory()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def uncached(*calls: Callable[[], Any]) -> list[float]:
    """Each call's best time of five, after other data has filled the CPU's caches."""
    other = np.ones(256 << 20, np.uint8)

    def cold(call: Callable[[], Any]) -> float:
        other.max()
        return once(call)[0]

    rounds = [[cold(call) for call in calls] for _ in range(5)]
    return [min(times) for times in zip(*rounds, strict=True)]


def side_by_side(*calls: Callable[[], Any], most_rounds: int = 7) -> list[float]:
    """Each call's best `seconds` over rounds in which they take turns.

    A shared machine changes speed from one second to the next, and this way all see the same.
    """
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + 0.2 * most_rounds
    while not rounds or (len(rounds) < most_rounds and time.perf_counter() < deadline):
        time.sleep(0.03)  # for the last call's threads to stop spinning
        rounds.append([seconds(call, 0.02) for call in calls])
    return [min(times) for times in zip(*rounds, strict=True)]


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def measure_each(
    titles: Iterable[str], measure: Callable[[str, float], dict[str, Any]], scale: float
) -> dict[str, Any]:
    """The results of a section that has one entry for each title."""
    entries = []
    for title in titles:
        entries.append(measure(title, scale))
        progress(f"{title}: {duration(entries[-1]['ours'])}")
    return {"backend": ragged.host_backend(), "entries": entries}


def best_of_each_peer(idioms: Iterable[tuple[str, Any]], times: list[float]) -> dict[str, float]:
    """The least time of each peer's idioms. An idiom is a peer's name and a call."""
    slowest_first = sorted(zip(times, (peer for peer, _ in idioms), strict=True), reverse=True)
    return {peer: time for time, peer in slowest_first}


def duration(value: float) -> str:
    if value >= 1:
        return f"{value:.1f} s"
    return f"{value * 1e6:.1f} µs" if value < 1e-3 else f"{value * 1e3:.1f} ms"


def machine() -> dict[str, Any]:
    cpu = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next(line for line in lines if line.startswith("model name")).split(": ")[1]
    versions = {"python": platform.python_version(), "ragged": ragged.__version__}
    for name in _PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {
        "cpu": cpu,
        "cores": os.cpu_count(),
        "threads": ragged.get_num_threads(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }
