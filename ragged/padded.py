"""Operators on batches that are already padded. They take and return dense arrays.

They run on the host or a GPU. By default the time axis comes before the batch axis, as in ONNX,
except in ``last_valid``. Below, ``T`` is the padded length, and ``L`` is ``lengths[b]``, the length
of sequence ``b``, which must be from 0 to ``T``. ``lengths`` may be a one-level
:class:`~ragged.LoD`. In an RNN's output, ``D`` is the number of directions and ``B`` is the batch
size.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from . import primitives
from .arrays.base import unwrap
from .basics.layouts import Grid, Move
from .core.nested import axis_index
from .ops.inputs import as_buffer, as_data
from .ops.make_levels import padded_lengths
from .ops.move import last_steps
from .primitives import Buffer
from .typing import Dense

__all__ = ["last_output", "last_valid", "reverse_sequence", "shift_output", "shift_sequence"]


def _offsets(lengths: Any, rows: int, steps: int, device: str) -> Buffer:
    """Check that there are `rows` lengths of at most `steps`, and return them as offsets."""
    return padded_lengths(unwrap(lengths), rows, steps, device).on(device)


def _grid(x: Buffer, batch_axis: int, time_axis: int) -> Grid:
    axes = axis_index(batch_axis, x.ndim), axis_index(time_axis, x.ndim)
    if sorted(axes) != [0, 1]:
        raise ValueError(
            f"batch_axis and time_axis must be 0 and 1, in either order, not {batch_axis} and "
            f"{time_axis}. Transpose the input first."
        )
    return Grid(x.shape[axes[0]], x.shape[axes[1]], time_major=axes[1] == 0)


def _realign(x: Any, lengths: Any, batch_axis: int, time_axis: int, move: Move) -> Any:
    """Check the arguments, and move each sequence within its padded slot as `move` says."""
    if isinstance(x, np.ndarray) and x.dtype.hasobject and move == "reverse" and x.ndim >= 2:
        # ONNX passes strings as object arrays, which the kernels cannot copy. So reverse an array
        # of their indices instead, and index the strings with the result.
        places = np.arange(x.shape[0] * x.shape[1]).reshape(x.shape[:2])
        order = _realign(places, lengths, batch_axis, time_axis, move)
        return x.reshape(places.size, *x.shape[2:])[order]
    x = as_data(x, 2)
    grid = _grid(x, batch_axis, time_axis)
    return primitives.realign(x, grid, _offsets(lengths, grid.rows, grid.width, x.device), [move])


def _backward_flags(directions: int, reverse: bool) -> list[bool]:
    """Return, for each direction of an RNN, whether it runs backward in time."""
    return [bool(reverse) or d == 1 for d in range(directions)]


def reverse_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Dense:
    """Reverse the first ``L`` steps of each sequence, and leave its padding unchanged.

    This is ONNX's ``ReverseSequence``.

    >>> ragged.padded.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], batch_axis=0, time_axis=1)
    array([[2, 1, 3],
           [6, 5, 4]])
    """
    return _realign(x, lengths, batch_axis, time_axis, "reverse")


def shift_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Dense:
    """Move each sequence to the end of the time axis, and fill the steps before it with zeros.

    This is MIGraphX's ``rnn_var_sl_shift_sequence``: ``out[t, b] = x[t - (T - L), b]`` for
    ``t >= T - L``.

    >>> ragged.padded.shift_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], batch_axis=0, time_axis=1)
    array([[0, 1, 2],
           [4, 5, 6]])
    """
    return _realign(x, lengths, batch_axis, time_axis, "to_end")


def shift_output(y: Any, lengths: Any, *, reverse: bool = False) -> Dense:
    """Make every sequence in an RNN's output ``y[T, D, B, ...]`` start at step 0.

    This is MIGraphX's ``rnn_var_sl_shift_output``. Direction ``d`` is *backward* if ``reverse`` or
    ``d == 1``, so a bidirectional RNN needs no flag.
    ``out[t, d, b] = y[t + (T - L if backward else 0), d, b]`` for ``t < L``, else 0.

    >>> y = np.array([[1, 4], [2, 5], [3, 6]]).reshape(3, 2, 1)
    >>> ragged.padded.shift_output(y, [2])[:, :, 0]
    array([[1, 5],
           [2, 6],
           [0, 0]])
    """
    y = as_data(y, 3)
    steps, directions, rows = y.shape[:3]
    grid = Grid(directions * rows, steps, time_major=True)
    moves: list[Move] = ["to_start" if b else "stay" for b in _backward_flags(directions, reverse)]
    offsets, merged = _offsets(lengths, rows, steps, y.device), y.reshape(grid.shape + y.shape[3:])
    return cast(Dense, primitives.realign(merged, grid, offsets, moves).reshape(y.shape))


def last_output(y: Any, lengths: Any, *, reverse: bool = False) -> Dense:
    """The final states in an RNN's output ``y[T, D, B, ...]``, whose sequences start at step 0.

    This is MIGraphX's ``rnn_var_sl_last_output``:
    ``out[d, b] = y[0 if backward else L - 1, d, b]``, and 0 where ``L == 0``. :func:`shift_output`
    says which directions are backward.

    >>> y = np.array([[1, 5], [2, 6], [0, 0]]).reshape(3, 2, 1)
    >>> ragged.padded.last_output(y, [2])
    array([[2],
           [5]])
    """
    y = as_data(y, 3)
    steps, directions, rows = y.shape[:3]
    lasts = [not backward for backward in _backward_flags(directions, reverse)]
    return cast(Dense, primitives.end_steps(y, _offsets(lengths, rows, steps, y.device), lasts))


def last_valid(
    x: Any, lengths: Any, *, batch_axis: int = 0, time_axis: int = 1, fill: Any = 0
) -> Dense:
    """The last real step of each sequence: ``x[b, L - 1]``, or ``fill`` where ``L == 0``.

    The other steps are not copied.

    >>> ragged.padded.last_valid([[1, 2, 0], [0, 0, 0], [4, 5, 6]], [2, 0, 3], fill=-1)
    array([ 2, -1,  6])
    """
    x = as_buffer(x)
    grid = _grid(x, batch_axis, time_axis)
    level = padded_lengths(unwrap(lengths), grid.rows, grid.width, x.device)
    return cast(Dense, last_steps(x, grid, level, fill))
