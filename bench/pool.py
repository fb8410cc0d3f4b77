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

import ragged

from . import contest, goals
from .cases import Case
from .peers import BY_HAND, numpy_
from .timing import progress
from .workloads import LARGE

_KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def measure(name: str, scale: float) -> float:
    """The geometric mean of the speed-ups over NumPy by hand, on the operations that move data."""
    entries = contest.measure("pool", Case(name, scale), {BY_HAND: numpy_}, (*goals.MOVES, "take"))
    return geometric_mean(map(goals.speedup, entries))


def run(scale: float) -> dict[str, Any]:
    entries = []
    for name in LARGE:
        command = [sys.executable, "-m", __name__, name, str(scale)]
        usual, kept = (
            json.loads(subprocess.check_output(command, env=os.environ | settings))
            for settings in ({}, _KEEP_PAGES)
        )
        entries.append({"workload": name, "usual": usual, "kept": kept})
        progress(f"pool: {name}")
    return {"backend": ragged.host_backend(), "entries": entries}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], float(sys.argv[2]))))
