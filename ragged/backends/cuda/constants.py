"""Putting host values in a CUDA graph.

A captured upload would read the host's memory at each replay, long after that memory was freed. A
kernel's arguments are stored in the graph itself, so the values travel as those.
"""

from __future__ import annotations

import struct

import numpy as np

from .buffer import DeviceBuffer
from .runtime.launch import Kernel, launch

CONSTANT = Kernel("constant.cu", "write_constant")
_WORDS = struct.Struct("256q")  # as in constant.cu


def write_constant(out: DeviceBuffer, array: np.ndarray) -> None:
    values = array.tobytes()
    for start in range(0, len(values), _WORDS.size):
        piece = values[start : start + _WORDS.size]
        words = _WORDS.unpack(piece.ljust(_WORDS.size, b"\0"))
        launch(out.runtime, CONSTANT, (), 1, out._view(start, ()), len(piece), *words)
