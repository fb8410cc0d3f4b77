"""Calls on a batch of 32 rows, beside NumPy by hand: the first call, and one in a long loop."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ragged

from . import cases, operations
from .cases import Case, disagreement, our_answer
from .peers import BY_HAND, numpy_
from .timing import in_turns, once, progress, settle

FROM_LISTS = "Lists to a truncated, padded batch with start and end tokens"
_START, _END, _LONGEST = 101, 102, 64

Call = Callable[[], Any]


def _from_lists(case: Case) -> tuple[Call, list[Call]]:
    rows = [row.tolist() for row in np.split(case.data, case.offsets[1:-1])]

    def ours() -> Any:
        tokens = ragged.array(rows).head(_LONGEST - 2)
        return ragged.concatenate([_START, tokens, _END], axis=1).to_padded()

    def framed() -> tuple[list[list[int]], int]:
        lists = [[_START, *row[: _LONGEST - 2], _END] for row in rows]
        return lists, max(map(len, lists))

    def row_by_row() -> np.ndarray:
        lists, width = framed()
        padded = np.zeros((len(lists), width), np.int64)
        for i, row in enumerate(lists):
            padded[i, : len(row)] = row
        return padded

    def at_once() -> np.ndarray:
        lists, width = framed()
        return np.array([row + [0] * (width - len(row)) for row in lists], np.int64)

    return ours, [row_by_row, at_once]


def _contestants(case: Case) -> dict[str, tuple[Call, list[Call], Callable[[Any], Any]]]:
    """For each job that can be done by hand: our call, those idioms, and our result's answer."""
    found = {FROM_LISTS: (*_from_lists(case), our_answer)}
    idioms = numpy_.idioms(case) | numpy_.others(case)
    for name in cases.OPERATIONS:
        found[name] = cases.our_call(name, case), idioms[name], our_answer
    for name, operation in operations.OPERATIONS.items():
        if name in idioms:
            call = partial(operation.call, *operation.given(operations.input_of(operation, case)))
            found[name] = call, idioms[name], lambda x, o=operation: our_answer(o.answer(x))
    return found


@np.errstate(all="ignore")
def measure(budget: float) -> list[dict[str, Any]]:
    jobs = _contestants(Case("batch"))
    # No result is kept, since a plan lasts as long as its result and would then be reused.
    firsts = {name: once(call)[0] for name, (call, _, _) in jobs.items()}
    settle(lambda: [call() is None for call, _, _ in jobs.values()])
    entries = []
    for name, (call, idioms, answer) in jobs.items():
        settle(call)
        for idiom in idioms:
            if problem := disagreement(name, numpy_.answer(idiom()), answer(call())):
                raise AssertionError(f"ragged's {name} and NumPy's differ: {problem}")
        ours, *theirs = in_turns(call, *idioms, budget=budget)
        entry = {"workload": "batch", "operation": name, "first": firsts[name], "ours": ours}
        entries.append(entry | {"peers": {BY_HAND: min(theirs)}})
    return entries


def run(scale: float) -> dict[str, Any]:
    """In a new process with an empty kernel cache, and with no call of ``warm_up``."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {**os.environ, "RAGGED_HOST_BACKEND": "", "RAGGED_CACHE_DIR": cache}
        command = [sys.executable, "-m", __name__, str(0.5 * min(1, scale))]
        entries = json.loads(subprocess.check_output(command, env=settings))
    progress("small batches")
    return {"backend": ragged.host_backend(), "entries": entries}


if __name__ == "__main__":
    print(json.dumps(measure(float(sys.argv[1]))))
