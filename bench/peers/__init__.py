"""Each peer's best idioms, with its input already in its own format.

A peer is a module with ``idioms(case)``, which maps operations to the calls worth trying, and
``answer(result)``. The quickest call that gives the right answer is the peer's time.
``others(case)``, if it has one, does the same for `bench.operations`.
"""

from __future__ import annotations

import importlib
import os
from types import ModuleType

BY_HAND = "NumPy by hand"
ONE_THREAD, ALL_THREADS = LOOPS = "Numba loop", "Numba prange"  # in numba_.py; not libraries
NAMES = {
    BY_HAND: "numpy_",
    "Polars": "polars_",
    "Awkward": "awkward_",
    "pyarrow": "pyarrow_",
    "TensorFlow": "tensorflow_",
    "PyTorch": "torch_",
    "FBGEMM": "fbgemm_",
}


def limit_threads(threads: int) -> None:
    """Give every peer as many threads as we have. Call it before any is imported."""
    for name in ("POLARS_MAX", "OMP_NUM", "NUMBA_NUM", "TF_NUM_INTRAOP"):
        os.environ[f"{name}_THREADS"] = str(threads)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"


def load() -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The peers that are installed, and why the others are not."""
    found, missing = {}, {}
    for name, module in NAMES.items():
        try:
            found[name] = importlib.import_module(f"{__name__}.{module}")
        except (ImportError, OSError) as error:
            missing[name] = str(error)
    return found, missing
