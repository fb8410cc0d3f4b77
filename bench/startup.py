"""What a first call costs: compiling with an empty cache, and loading from a full one."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time

from .cases import OPERATIONS, Case, our_call


def run(device: str) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as cache:
        settings = {**os.environ, "NUMBA_CACHE_DIR": cache, "RAGGED_CACHE_DIR": cache}
        command = [sys.executable, "-m", __name__, device]
        return {
            state: json.loads(subprocess.check_output(command, env=settings))
            for state in ("cold", "warm")
        }


if __name__ == "__main__":
    case, times = Case("tokens", 0.1), {}
    for operation in OPERATIONS:
        call = our_call(operation, case, sys.argv[1])
        start = time.perf_counter()
        call()
        times[operation] = time.perf_counter() - start
    print(json.dumps(times))
