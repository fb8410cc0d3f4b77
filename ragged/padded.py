"""Operators on batches that are already padded: dense in, dense out, on the host or a GPU.

Batches are time-major by default, as in ONNX. Below, ``T`` is the padded length and ``L`` is
``lengths[b]``, which must be from 0 to ``T``. ``lengths`` may be a one-level :class:`~ragged.LoD`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .backends import empty
from .backends.rows import KEEP, LAST, START, First, Rows, grid
from .methods.base import unwrap
from .ops.inputs import as_data
from .ops.nested import axis_index
from .ops.pad import merged
from .ops.structure import padded_lengths
from .ops.take import remap

__all__ = ["last_output", "reverse_sequence", "shift_output", "shift_sequence"]


def _sequences(x: Any, lengths: Any, batch_axis: int, time_axis: int) -> tuple[Any, Rows, Rows]:
    """An empty result, its rows and the input's."""
    x = as_data(x, 2)
    axes = axis_index(batch_axis, x.ndim), axis_index(time_axis, x.ndim)
    if sorted(axes) != [0, 1]:
        raise ValueError(
            f"batch_axis and time_axis must be 0 and 1, in either order, not {batch_axis} and "
            f"{time_axis}. Transpose the input first."
        )
    layout = x.shape[axes[0]], x.shape[axes[1]], axes[1] == 0
    source = grid(merged(x), *layout)
    source.offsets = padded_lengths(unwrap(lengths), *layout[:2], x.device).on(x.device)
    out = empty(x.shape, x.dtype, x.device)
    return out, grid(merged(out), *layout), source


def reverse_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    """Reverse the first ``L`` steps of each sequence and leave the rest: ONNX's ReverseSequence.

    >>> ragged.padded.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], batch_axis=0, time_axis=1)
    array([[2, 1, 3],
           [6, 5, 4]])
    """
    out, rows, source = _sequences(x, lengths, batch_axis, time_axis)
    remap(rows, source, LAST, -1, KEEP)
    return out


def shift_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    """Move each sequence to the end, with zeros before: MIGraphX's ``rnn_var_sl_shift_sequence``.

    ``out[t, b] = x[t - (T - L), b]`` for ``t >= T - L``.

    >>> ragged.padded.shift_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], batch_axis=0, time_axis=1)
    array([[0, 1, 2],
           [4, 5, 6]])
    """
    out, rows, source = _sequences(x, lengths, batch_axis, time_axis)
    remap(rows, source, First(1, -source.width), 1, np.zeros((), out.dtype))
    return out


def _directions(y: Any, lengths: Any) -> list[Rows]:
    """The sequences of each direction of ``y[T, D, B, ...]``."""
    steps, directions, rows = y.shape[:3]
    offsets = padded_lengths(unwrap(lengths), rows, steps, y.device).on(y.device)
    data, stride = merged(merged(y)), directions * rows
    return [Rows(data, rows, offsets, steps, 1, stride, d * rows) for d in range(directions)]


def shift_output(y: Any, lengths: Any, *, reverse: bool = False) -> Any:
    """Align an RNN's ``y[T, D, B, ...]`` to the start: MIGraphX's ``rnn_var_sl_shift_output``.

    Direction ``d`` is *backward* if ``reverse`` or ``d == 1``, so a bidirectional RNN needs no
    flag. ``out[t, d, b] = y[t + (T - L if backward else 0), d, b]`` for ``t < L``, else 0.

    >>> y = np.array([[1, 4], [2, 5], [3, 6]]).reshape(3, 2, 1)
    >>> ragged.padded.shift_output(y, [2])[:, :, 0]
    array([[1, 5],
           [2, 6],
           [0, 0]])
    """
    y = as_data(y, 3)
    sources, out = _directions(y, lengths), empty(y.shape, y.dtype, y.device)
    for d, source in enumerate(sources):
        source.at_end = bool(reverse) or d == 1
        rows = Rows(
            merged(merged(out)), source.count, None, source.width, 1, source.stride, source.origin
        )
        remap(rows, source, START, 1, np.zeros((), y.dtype))
    return out


def last_output(y: Any, lengths: Any, *, reverse: bool = False) -> Any:
    """The final states in an aligned ``y[T, D, B, ...]``: MIGraphX's ``rnn_var_sl_last_output``.

    ``out[d, b] = y[0 if backward else L - 1, d, b]``, and 0 where ``L == 0``.

    >>> y = np.array([[1, 5], [2, 6], [0, 0]]).reshape(3, 2, 1)
    >>> ragged.padded.last_output(y, [2])
    array([[2],
           [5]])
    """
    y = as_data(y, 3)
    sources, out = _directions(y, lengths), empty(y.shape[1:], y.dtype, y.device)
    for d, source in enumerate(sources):
        first = START if reverse or d == 1 else LAST
        remap(grid(out[d], source.count, 1), source, first, 1, np.zeros((), y.dtype))
    return out
