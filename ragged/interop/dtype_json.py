"""Encodes any fixed-size dtype as JSON, for the file format in docs/storage.md.

Unlike a pickle, JSON can be read without running code from the file.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import DType
from ..errors import import_extra

_ML_DTYPES = "ml_dtypes."


def encode(dtype: DType) -> Any:
    """Return a dict for a structured dtype, a list for a subarray dtype, and else a string."""
    if dtype.names is not None and dtype.fields is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        return {
            "names": list(dtype.names),
            "formats": [encode(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [(*field, None)[2] for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
        }
    if dtype.subdtype is not None:
        return [encode(dtype.subdtype[0]), list(dtype.subdtype[1])]
    if dtype.type.__module__ == "ml_dtypes":
        return _ML_DTYPES + dtype.name
    if np.dtype(dtype.str) != dtype:
        raise TypeError(f"{dtype} cannot be saved. View it as a NumPy dtype first.")
    return dtype.str


def decode(text: Any) -> DType:
    if isinstance(text, dict):
        fields: Any = {**text, "formats": [decode(each) for each in text["formats"]]}
        return np.dtype(fields)
    if isinstance(text, list):
        return np.dtype((decode(text[0]), tuple(text[1])))
    if text.startswith(_ML_DTYPES):
        return np.dtype(getattr(import_extra("ml_dtypes", "bfloat16"), text[len(_ML_DTYPES) :]))
    return np.dtype(text)
