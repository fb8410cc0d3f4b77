"""Splits a ragged tensor into its rows, for iteration and ``unbind(0)``.

Most of this file keeps ``dense[t]`` working. PyTorch iterates over an index that looks like a short
sequence, and would treat each row of `t` as the index for one axis. See `iterate`.
"""

from __future__ import annotations

import dis
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..internals import caller_outside, pytree

# PyTorch reads an index that is a sequence of fewer members than this as a tuple of indices.
_SHORT_SEQUENCE = 32


@torch.compiler.disable  # type: ignore[untyped-decorator]
def each_row(t: Any) -> tuple[Any, ...]:
    """The rows, as views. One ``split`` makes them all, so the backward pass is also one step."""
    levels = t._array()._nested.levels
    bounds = levels[0].on_host()
    for level in levels[1:]:
        bounds = level.on_host()[bounds]
    pieces = t._values.split(np.diff(bounds).tolist()) if len(t) else ()
    if len(levels) == 1:
        return pieces
    detached = t.detach()
    rows = tuple([detached[i] for i in range(len(t))])
    for row, piece in zip(rows, pieces, strict=True):
        row._values = piece
    return rows


@cache
def _passes_the_original_key() -> bool:
    """Whether ``dense[key]`` passes `key` itself to ``__torch_function__``.

    Older PyTorch releases pass ``tuple(key)`` instead.
    """

    class Probe(Tensor):
        @classmethod
        def __torch_function__(
            cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return type(args[1]) is list

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such a key is deprecated
        return bool(torch.empty(1)[[torch.empty(1).as_subclass(Probe)]])


class _IndexRow(Tensor):
    """A row that acts as a plain tensor, but makes PyTorch look for a ``__torch_function__``."""

    row_count: int  # of the ragged tensor that it came from

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not all([issubclass(kind, Tensor) for kind in types]):
            return NotImplemented
        key = args[1] if function is Tensor.__getitem__ else None
        has_every_row = (
            type(key) is tuple and key and type(key[0]) is cls and len(key) == key[0].row_count
        )
        # `iterate` has already dealt with dense[t] if it was written with brackets.
        if has_every_row and not _passes_the_original_key() and not _caller_is_indexing():
            raise IndexError(
                "In a call of __getitem__, this release of PyTorch cannot tell t from tuple(t). "
                "Write dense[t] or dense[tuple(t)] with brackets."
            )
        args, kwargs = pytree.tree_map_only(
            cls, lambda row: row.as_subclass(Tensor), (args, kwargs or {})
        )
        return function(*args, **kwargs)


def _caller_is_indexing() -> bool:
    """Whether the code that called into this file is in the middle of evaluating ``x[key]``."""
    frame = caller_outside(sys._getframe(), __name__, "ragged.torch.ragged_tensor")
    return frame is not None and dis.opname[frame.f_code.co_code[frame.f_lasti]] == "BINARY_SUBSCR"


@torch.compiler.disable  # type: ignore[untyped-decorator]
def iterate(t: Any) -> Iterator[Any]:
    """An iterator over the rows.

    If `t` has few rows, PyTorch evaluates ``dense[t]`` as ``dense[tuple(t)]``, unless a member of
    that tuple overrides ``__torch_function__``. So if `t` could be an index, its first row is
    yielded as an `_IndexRow`, which has that override. Older PyTorch releases pass the tuple
    instead of `t` even then. On those releases, when the caller is indexing, the iterator yields
    only `t` itself.
    """
    if not _passes_the_original_key() and _caller_is_indexing():
        return iter([t])
    rows = each_row(t)
    may_be_index = t._untyped or not (t.dtype.is_floating_point or t.dtype.is_complex)
    if may_be_index and len(t._offsets) == 1 and 0 < len(rows) < _SHORT_SEQUENCE:
        first = rows[0].as_subclass(_IndexRow)
        first.row_count, rows = len(rows), (first, *rows[1:])
    return iter(rows)
