"""Converting Python strings and bytes to NumPy's fixed-width strings without changing any.

Arguments named `label` name the column in error messages.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import DType
from ..basics.layouts import Cut, Grid

# NumPy pads every string to the longest, which suits keys and labels but not documents. A column is
# refused if it exceeds both of these limits.
_LONG_STRING, _MAX_PADDED_BYTES = 1000, 2**31
MANY_STRINGS = 1000  # from this many, padding their characters beats converting them one by one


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
    dtype = text_dtype(kind, max(map(len, strings), default=1), count, label)
    if kind == "U" and (array := from_short_strings(strings)) is not None:
        return array
    array = np.array(strings, dtype)
    require_same_text(strings, array, label)
    return array


def from_short_strings(items: Sequence[Any]) -> np.ndarray | None:
    """Convert many short ``str`` objects, such as ids, several times quicker than NumPy does.

    The result is None for any other items, and if a string holds a zero character.
    """
    if len(items) < MANY_STRINGS or type(items[0]) is not str:
        return None
    try:
        joined = "\0".join(items) + "\0"
    except TypeError:
        return None
    encoding, dtype = ("ascii", "u1") if joined.isascii() else ("utf-32-le", "<u4")
    characters = np.frombuffer(joined.encode(encoding, "surrogatepass"), dtype)
    offsets = np.concatenate([[0], np.flatnonzero(characters == 0) + 1])
    width = int(np.diff(offsets).max()) - 1
    if len(offsets) != len(items) + 1 or width > _LONG_STRING:
        return None
    return padded_text(characters, offsets, text_dtype("U", width, len(items), "The input"))


def padded_text(characters: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
    """Return each row of `characters` as one string of `dtype`, cut to the width of that dtype.

    The characters are unsigned integers: code points for "U", or bytes for "S".
    """
    unit = np.dtype(np.uint32 if dtype.kind == "U" else np.uint8)
    grid = Grid(len(offsets) - 1, dtype.itemsize // unit.itemsize)
    # Autograd would intercept `primitives.pad`, but a tensor cannot hold strings.
    size = primitives.size_class(grid.total)
    pad = primitives.bind("pad", primitives.CPU, characters.dtype, (), size, grid.time_major)
    padded = pad(characters, offsets, grid, np.zeros((), characters.dtype), Cut(grid.width))
    return padded.astype(unit, copy=False).view(dtype).reshape(grid.rows)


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
