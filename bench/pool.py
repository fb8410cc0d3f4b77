"""How much of the lead over NumPy comes from reusing memory, and not from the kernels.

ragged keeps freed blocks. NumPy returns large ones to the system, and pays for new pages on its
next call. Two of glibc's settings make NumPy keep its pages too, so this needs Linux.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from statistics import geometric_mean
from typing import Any

import numpy as np

import ragged

from . import contest, goals
from .cases import Case
from .peers import BY_HAND, numpy_
from .timing import progress
from .workloads import LARGE

_KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def measure(name: str, scale: float) -> list[tuple[float, float]]:
    """ragged's time and NumPy's, for each operation that moves data."""
    entries = contest.measure("pool", Case(name, scale), {BY_HAND: numpy_}, (*goals.MOVES, "take"))
    return [(e["ours"], e["peers"][BY_HAND]) for e in entries]


def _in_a_new_process(name: str, scale: float, settings: dict[str, str]) -> Any:
    command = [sys.executable, "-m", __name__, name, str(scale)]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def run(scale: float) -> dict[str, Any]:
    """The two settings take turns, and each operation keeps its best time under each."""
    entries = []
    for name in LARGE:
        rounds = [[_in_a_new_process(name, scale, x) for x in ({}, _KEEP_PAGES)] for _ in range(3)]
        (ours, usual), (_, kept) = np.min(rounds, axis=0).transpose(0, 2, 1)
        means = {"usual": geometric_mean(usual / ours), "kept": geometric_mean(kept / ours)}
        entries.append({"workload": name} | means)
        progress(f"pool: {name}")
    return {"backend": ragged.host_backend(), "entries": entries}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], float(sys.argv[2]))))
