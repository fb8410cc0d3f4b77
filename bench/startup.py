"""What starting costs: whole scripts in new processes, and the first call of each operation."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import ragged

from .cases import OPERATIONS, Case, our_call
from .timing import progress

CORE = ("reverse", "concat", "shift_left", "last_valid", "to_padded")
BACK_ENDS = ("", "numpy", "numba")

# Operations, the share of tokens that they work on, and rounds. The rounds lie on both sides of
# where Numba begins to pay, with the cache full and with it empty.
SCRIPTS = {
    "The five core methods on 250,000 items": (CORE, 0.035, (1,)),
    "The five core methods": (CORE, 0.2, (15, 100, 400)),
    "take": (("take",), 0.2, (100, 400)),
    "sort": (("sort",), 0.2, (50, 250)),
}


def _child(cache: str, back_end: str, *arguments: object) -> tuple[float, Any]:
    settings = {**os.environ, "RAGGED_CACHE_DIR": cache, "RAGGED_HOST_BACKEND": back_end}
    start = time.perf_counter()
    said = subprocess.check_output(
        [sys.executable, "-m", __name__, json.dumps(arguments)], env=settings
    )
    return time.perf_counter() - start, json.loads(said)


def first_calls(device: str) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as cache:
        return {state: _child(cache, "numba", "first", device)[1] for state in ("cold", "warm")}


def _script_times(*script: object) -> dict[str, dict[str, float]]:
    """The whole process's time, by the state of the cache and the back end."""
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as full:
        caches = {"": ours, "numpy": ours, "numba": full}
        empty = {name: _child(caches[name], name, "script", *script)[0] for name in BACK_ENDS}
        later = {name: _child(full, name, "script", *script)[0] for name in ("", "numba")}
    return {"empty": empty, "full": later | {"numpy": empty["numpy"]}}


def run() -> dict[str, Any]:
    scripts = []
    for name, (operations, scale, counts) in SCRIPTS.items():
        for rounds in counts:
            scripts.append(
                {"name": name, "rounds": rounds} | _script_times(operations, scale, rounds)
            )
        progress(f"starting: {name}")
    with tempfile.TemporaryDirectory() as cache:
        workers = {size: _child(cache, "", "worker", size)[1] for size in ("batch", "tokens")}
    return {"scripts": scripts, "first_calls": first_calls("cpu"), "workers": workers}


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _first(device: str) -> dict[str, float]:
    case = Case("tokens", 0.1)
    return {name: _timed(our_call(name, case, device)) for name in OPERATIONS}


def _script(operations: list[str], scale: float, rounds: int) -> None:
    case = Case("tokens", scale)
    calls = [our_call(name, case) for name in operations]
    for _ in range(rounds):
        for call in calls:
            call()


def _worker(size: str) -> float | None:
    """The first batch in a forked worker, as the manual's recipe makes it: 32 rows or 4,096."""
    try:
        from torch.utils.data import DataLoader
    except ImportError:
        return None
    case = Case("tokens", 0.2)
    tokens = ragged.RaggedArray(case.data, case.offsets)
    ragged.warm_up([tokens.dtype])

    def collate(rows: list[int]) -> float:
        def work() -> object:
            batch = tokens.take(rows).concat(1)
            return batch.to_padded(), batch.to_mask(), batch.shift_left(fill=-100).to_padded()

        return _timed(work)

    rows = 32 if size == "batch" else 4096
    options = {"num_workers": 1, "collate_fn": collate, "multiprocessing_context": "fork"}
    return next(iter(DataLoader(range(case.rows), rows, shuffle=True, **options)))


if __name__ == "__main__":
    job, *arguments = json.loads(sys.argv[1])
    print(json.dumps({"first": _first, "script": _script, "worker": _worker}[job](*arguments)))
