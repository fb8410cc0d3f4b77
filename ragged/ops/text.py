"""Converting Python strings and bytes to NumPy's fixed-width strings without changing any.

Arguments named `label` name the column in error messages.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import DType

# NumPy pads every string to the longest, which suits keys and labels but not documents. A column is
# refused if it exceeds both of these limits.
_LONG_STRING, _MAX_PADDED_BYTES = 1000, 2**31


def text_dtype(kind: str, width: int, count: int, label: str) -> DType:
    """Return the "U" or "S" dtype of `width`, or raise if `count` such strings are too large."""
    dtype = np.dtype(f"{kind}{max(width, 1)}")
    if width > _LONG_STRING and count * dtype.itemsize > _MAX_PADDED_BYTES:
        raise ValueError(
            f"{label} has {count} strings of up to {width} characters, which would take "
            f"{count * dtype.itemsize / 2**30:.1f} GiB as NumPy's. Leave it out of the columns, "
            "or tokenise it first."
        )
    return dtype


def as_text(strings: list[Any], kind: str, count: int, label: str) -> np.ndarray:
    """Convert Python strings or bytes to an array whose dtype kind is `kind`, "U" or "S".

    `count` is the length of the column that will be built from them, for the memory check. It
    exceeds ``len(strings)`` if these are only the distinct values.
    """
    array = np.array(strings, text_dtype(kind, max(map(len, strings), default=1), count, label))
    require_same_text(strings, array, label)
    return array


def require_same_text(given: list[Any], text: np.ndarray, label: str = "The input") -> None:
    """Raise unless the strings in `text` equal the flat list of values that NumPy made them from.

    NumPy converts numbers in a list of strings to text, decodes bytes, and drops trailing zero
    bytes.
    """
    read = text.ravel().tolist()
    if read == given:
        return
    value, result = next(pair for pair in zip(given, read, strict=True) if pair[0] != pair[1])
    if isinstance(value, type(result)) and value[-1:] in ("\0", b"\0"):
        raise ValueError(
            f"{label} has a string that ends in a zero byte, which NumPy would drop. Leave it out "
            "of the columns, or encode it first, for example as hexadecimal."
        )
    raise TypeError(
        f"{label} has {value!r} among strings, and NumPy would change it to {result!r}. Convert "
        "the values to one type first."
    )
