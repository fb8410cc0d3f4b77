"""``python -m ragged``: the five core methods on each back end that this machine has."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import ragged

METHODS: dict[str, Callable[[ragged.RaggedArray], Any]] = {
    "a.reverse()": lambda a: a.reverse(),
    "a.concat(a)": lambda a: a.concat(a),
    "a.to_padded()": lambda a: a.to_padded(),
    "a.shift_left()": lambda a: a.shift_left(),
    "a.last_valid()": lambda a: a.last_valid(),
}


def _values(result: Any) -> np.ndarray:
    flat = result.data if isinstance(result, ragged.RaggedArray) else result
    return flat if isinstance(flat, np.ndarray) else flat.to_host()


def _seconds(method: Callable[[ragged.RaggedArray], Any], a: ragged.RaggedArray) -> float:
    start = time.perf_counter()
    method(a)
    return time.perf_counter() - start


def main() -> int:
    small = ragged.array([[2, 7], [], [5, 1, 8]])
    print(f"a = {small.tolist()}")
    for name, method in METHODS.items():
        print(f"  {name:15} {method(small).tolist()}")

    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 256, 20_000)
    large = ragged.RaggedArray.from_lengths(
        rng.integers(0, 50_000, lengths.sum(), np.int32), lengths
    )
    backend = ragged.host_backend()
    hint = " (the 'fast' extra adds Numba)" if backend == "numpy" else ""
    print(f"\nHost back end: {backend}{hint}, {ragged.get_num_threads()} threads")
    if backend == "numba":
        print("Loading the tuned kernels. The first run compiles them, which takes some seconds.")
        ragged.warm_up(["int32"])
    print(f"{len(large):,} rows, {len(large.data):,} int32 items")
    for name, method in METHODS.items():
        print(f"  {name:15} {1e3 * min(_seconds(method, large) for _ in range(5)):6.2f} ms")

    try:
        on_gpu = large.to_device()
        on_gpu.reverse()  # raises if there is no compiler
        print(f"\nGPU back end: cuda, on {on_gpu.data.runtime.name}")
        ragged.cuda_available(verbose=True)
        for name, method in METHODS.items():
            same = np.array_equal(_values(method(on_gpu)), _values(method(large)))
            print(f"  {name:15} {'same answer as the host' if same else 'DIFFERS from the host'}")
            if not same:
                return 1
    except ragged.DeviceError as error:
        print(f"\nGPU back end: none. {error}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
