"""The GPU contest: CUDA events and wall time, beside a device-to-device copy, PyTorch and CuPy."""

from __future__ import annotations

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ragged

from . import startup
from .cases import OPERATIONS, Case, our_answer, our_call
from .contest import checked, race
from .timing import progress
from .workloads import NAMES, workload

_TIMES_L2 = 4


def refusal() -> str | None:
    """Why no GPU can be timed, or None if one can."""
    if not ragged.cuda_available():
        return "no GPU was found"
    name = ragged.to_device(np.zeros(1)).runtime.name
    return f"{name} is simulated, and its times mean nothing" if "simul" in name.lower() else None


class Clock:
    def __init__(self, repeats: int) -> None:
        self.runtime, self.repeats = ragged.to_device(np.zeros(1)).runtime, repeats

    def measure(self, call: Callable[[], Any]) -> dict[str, float]:
        """Medians: between CUDA events, until the call returns, and until the GPU is idle."""
        samples = []
        with self.runtime as driver:
            before, after = driver.Event(), driver.Event()
            deadline = time.perf_counter() + 0.5
            while len(samples) < 2 or (
                len(samples) <= self.repeats and time.perf_counter() < deadline
            ):
                driver.Context.synchronize()
                before.record()
                start = time.perf_counter()
                call()
                returned = time.perf_counter()
                after.record().synchronize()
                samples.append(
                    (after.time_since(before) / 1e3, returned - start, time.perf_counter() - start)
                )
            del before, after
        medians = map(statistics.median, zip(*samples[1:], strict=True))
        return dict(zip(("events", "host", "wall"), medians, strict=True))

    def __call__(self, call: Callable[[], Any]) -> float:
        return self.measure(call)["wall"]


def _peers() -> tuple[dict[str, Any], dict[str, str]]:
    found, missing = {}, {}
    for name, module in (("PyTorch", "torch_"), ("CuPy", "cupy_")):
        try:
            peer = importlib.import_module(f"{__package__}.peers.{module}")
            peer.idioms(Case("batch"), "cuda")
            found[name] = peer
        except (ImportError, AssertionError, RuntimeError) as error:  # or built without CUDA
            missing[name] = str(error)
    return found, missing


def necessary_bytes(operation: str, case: Case, data: np.ndarray, offsets: Any) -> int:
    """Every input read once and every output written once."""
    read = data.nbytes if operation == "last_valid" else case.data.nbytes
    read = (read + case.offsets.nbytes) * (2 if operation == "concat" else 1)
    new_offsets = offsets.nbytes if operation in ("concat", "take", "from_padded") else 0
    return read + data.nbytes + new_offsets + (case.shuffle.nbytes if operation == "take" else 0)


def contest(case: Case, peers: dict[str, Any], clock: Clock) -> list[dict[str, Any]]:
    entries, idioms = [], {name: peer.idioms(case, "cuda") for name, peer in peers.items()}
    for operation in filter(case.has, OPERATIONS):
        wanted = our_answer(our_call(operation, case)())  # the host contest checks the host
        call = checked(operation, our_call(operation, case, "cuda"), wanted)
        moved = necessary_bytes(operation, case, *wanted)
        block = ragged.DeviceArray.empty((moved // 2,), np.dtype("u1"), "cuda:0")
        entry = {"workload": case.name, "operation": operation, "scale": case.scale, "bytes": moved}
        entry |= {"ours": clock.measure(call), "copy": clock.measure(block.copy)}
        entry["peers"] = race(operation, peers, idioms, wanted, clock)[0]
        entries.append(entry)
    ragged.release_memory()
    return entries


def run() -> dict[str, Any]:
    clock, (peers, missing) = Clock(30), _peers()
    with clock.runtime as driver:
        l2 = driver.Context.get_device().get_attribute(driver.device_attribute.L2_CACHE_SIZE)
    entries = []
    for name in NAMES:
        scale = 1 if name == "batch" else max(1, -(-_TIMES_L2 * l2 // workload(name)[0].nbytes))
        entries += contest(Case(name, scale), peers, clock)
        progress(f"GPU: {name} × {scale}")
    return {
        "gpu": clock.runtime.name,
        "l2_bytes": l2,
        "missing": missing,
        "entries": entries,
        "startup": startup.first_calls("cuda"),
    }
