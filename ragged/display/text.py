"""Formats arrays as text for ``repr``, abbreviating them as NumPy's print options say."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.nested import Nested
from ..primitives import CPU, Buffer
from .abridge import abridge


def _entries_to_show(x: Nested) -> list[Any]:
    options = np.get_printoptions()
    size = max(x.data.size, len(x.data), *(level.count for level in x.levels))
    return abridge(x, options["edgeitems"] if size > options["threshold"] else None)


def format_scalar(value: Any) -> str:
    return "..." if value is ... else np.array2string(np.asarray(value))


def _one_line(entry: Any) -> str:
    if isinstance(entry, list):
        return f"[{', '.join(map(_one_line, entry))}]"
    return format_scalar(entry)


def _wrap_lines(entry: Any, indent: int, width: int) -> str:
    """Format a scalar or nested list that starts at column `indent`, wrapping at `width`."""
    text = _one_line(entry)
    if indent + len(text) <= width or not isinstance(entry, list):
        return text
    separator = ",\n" + " " * (indent + 1)
    if any(isinstance(each, list) for each in entry):
        return f"[{separator.join(_wrap_lines(each, indent + 1, width) for each in entry)}]"
    words = list(map(format_scalar, entry))
    per_line = max(1, (width - indent) // (max(map(len, words), default=0) + 2))
    lines = [", ".join(words[i : i + per_line]) for i in range(0, len(words), per_line)]
    return f"[{separator.join(lines)}]"


def format_dense(data: Buffer) -> str:
    return _one_line(_entries_to_show(Nested(data)))


def format_array(x: Nested) -> str:
    name, device = "RaggedArray(", x.data.device
    rows = _wrap_lines(_entries_to_show(x), len(name), np.get_printoptions()["linewidth"])
    place = "" if device == CPU else f", device='{device}'"
    return f"{name}{rows}, dtype={x.data.dtype}{place})"
