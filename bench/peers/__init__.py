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
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        os.environ[name] = str(threads)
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
