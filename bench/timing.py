"""Timing a call, and describing the machine."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ragged

_STARTED = time.monotonic()
_PACKAGES = (
    "numpy", "numba", "polars", "awkward", "pyarrow", "tensorflow-cpu", "tensorflow", "torch",
    "fbgemm-gpu-cpu", "trl", "pycuda", "cupy-cuda12x", "cupy-cuda13x",
)  # fmt: skip


def seconds(call: Callable[[], Any], budget: float = 0.15) -> float:
    """The median of as many calls as fit the budget, and at least three."""
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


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
