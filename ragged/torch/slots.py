"""*Slots*: ragged tensors of a fixed size whose memory takes one batch after another.

A slot's `Level` is live, so nothing about its lengths is remembered (see ``core/level.py``).
"""

from __future__ import annotations

from typing import Any
from weakref import ref

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import primitives
from ..arrays.ragged_array import RaggedArray
from ..backends.cuda.runtime.capture import refusal
from ..core.level import Level
from ..core.nested import Nested
from ..ops.capacity import require_fit
from ..ops.fills import fill_values
from . import refills
from .tensor_buffer import is_traced
from .wrap_arguments import Parts, moved_error, run

_slots = WeakIdKeyDictionary()  # for the data of each slot, a reference to its level, and its fill


def _slot_and_fill(a: RaggedArray, rows: int, items: int, fill: Any) -> tuple[RaggedArray, Any]:
    made = a.with_capacity(rows, items, fill)._nested
    data = made.data
    level = Level(made.levels[0].on(data.device), data.shape[0], live=True)
    item = primitives.full((1, *data.shape[1:]), fill_values(fill, data, None), data.device)
    return RaggedArray._of(Nested(data, (level,))), item


@torch.compiler.disable  # type: ignore[untyped-decorator]
def with_capacity(t: Parts, rows: int, items: int, fill: Any) -> Any:
    slot, item = run(type(t), _slot_and_fill, (t, rows, items, fill), {})
    _slots[slot._values] = ref(slot._rows()[0]), item.detach()
    return slot


def _snapshot(a: RaggedArray) -> RaggedArray:
    return RaggedArray._of(Nested(a._nested.data, a._nested.levels_for_copy(a.device)))


def with_own_rows(t: Parts) -> Any:
    """`t`, with a copy of any offsets that a refill or a replay could overwrite."""
    if torch.compiler.is_compiling() or is_traced(t._values):
        return t
    if not any([level.live for level in t._rows()]):
        return t
    return run(type(t), _snapshot, (t._unmoved(),), {})._like(t._values, t._moved_by)


def _require_like(data: torch.Tensor, batch: torch.Tensor) -> None:
    if (batch.dtype, batch.shape[1:]) != (data.dtype, data.shape[1:]):
        raise ValueError(
            f"The slot holds {data.dtype} items of shape {tuple(data.shape[1:])}, and the batch "
            f"has {batch.dtype} items of shape {tuple(batch.shape[1:])}. Convert the batch first."
        )
    if data.grad_fn is not None or (batch.requires_grad and torch.is_grad_enabled()):
        raise RuntimeError(
            "refill_ passes no gradient back to a batch. Call detach() on each batch, including "
            "the one given to with_capacity. For the slot's own gradient, use requires_grad_()."
        )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def refill_(slot: Parts, batch: Any) -> None:
    data, (level, *_) = slot._values, slot._rows()
    own_level, fill = _slots.get(data, (None, None))
    if own_level is None or own_level() is not level:
        raise TypeError("refill_ works only on a RaggedTensor that with_capacity returned.")
    if not isinstance(batch, Parts):
        raise TypeError(
            f"refill_ takes a RaggedTensor, not {type(batch).__name__}. Convert it with "
            "ragged.torch.tensor."
        )
    if batch._moved_by:
        raise moved_error(batch)
    given = require_fit(batch._rows(), level.count - 1, level.total, "refill_")
    values, rows, items = batch._values, given.count, given.total
    if batch._untyped:
        values = data.new_empty((0, *data.shape[1:]))
    _require_like(data, values)
    if values.device != data.device and primitives.is_capturing(level.home):
        raise refusal("copies from another device", "Call it before each replay.")
    if values.untyped_storage().data_ptr() == data.untyped_storage().data_ptr():
        values = values.clone()
    # The data is an argument so that an upload goes to PyTorch's stream on the slot's GPU.
    starts = run(Parts, lambda _: given.on(level.home), (data,), {})
    refills.record(level)
    with torch.inference_mode():  # which may write to any tensor, even one that requires grad
        offsets = slot._offsets[0]
        data[:items].copy_(values, non_blocking=data.is_cuda)
        data[items:].copy_(fill)
        offsets[: rows + 1].copy_(starts)
        offsets[rows + 1 : -1].fill_(items)
