"""Converts between `Nested` and PyTorch's jagged nested tensors and packed sequences.

A `Nested` is the internal form of a ragged array: flat data under a `Level` of offsets for each
ragged axis. A ``PackedSequence`` is time-major: it stores item 0 of every row, then item 1 of every
row that has one, and so on, with the rows sorted from longest to shortest.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..backends import dlpack
from ..basics.wrapped import Wrapped
from ..core.level import Level
from ..core.nested import Nested
from ..errors import DeviceError, import_extra
from ..ops.indexing.selection import gather, spread
from ..ops.inputs import as_data
from ..ops.lists import from_lists
from ..ops.make_levels import checked_lengths, from_lengths, from_offsets, from_spans
from ..ops.positions import positions
from ..primitives import CPU, Buffer, transfer
from ..primitives.devices import require_no_grad

# PyTorch treats two ragged axes as equal only if they use the same offsets tensor object. So one
# tensor is cached for each level and device, with its version counter to detect in-place writes.
_offset_tensors: WeakKeyDictionary[Level, dict[str, tuple[Any, int | None]]] = WeakKeyDictionary()


def _torch() -> Any:
    return import_extra("torch", "torch")


def as_tensor(data: Buffer) -> Any:
    """Return a tensor that shares the memory of `data`. Read-only data is copied."""
    torch = _torch()
    if isinstance(data, Wrapped):
        return data.tensor  # type: ignore[attr-defined]
    if data.device != CPU and not torch.cuda.is_available():
        raise DeviceError(
            f"The data is on {data.device}, but PyTorch {torch.__version__} has no GPU. Install a "
            "CUDA build of it, or call to_host() first."
        )
    try:
        if not isinstance(data, np.ndarray):
            with torch.cuda.device(data.device):
                return torch.from_dlpack(data)
        data = data if data.flags.writeable else data.copy()  # PyTorch has no read-only tensors
        return torch.from_dlpack(dlpack.export(data, data.ctypes.data, (dlpack.CPU, 0)))
    except BufferError:
        raise ValueError(f"PyTorch cannot hold {data.dtype}. Convert with astype first.") from None


def from_torch(x: Any) -> Nested:
    torch = _torch()
    if isinstance(x, torch.nn.utils.rnn.PackedSequence):
        return from_parts(x, as_data(x.data))
    if isinstance(x, (list, tuple)):
        return from_lists(x, None, 1)
    if not getattr(x, "is_nested", False):
        raise TypeError(
            "from_torch takes a nested tensor, a PackedSequence or a list of tensors, not "
            f"{type(x).__name__}. For a padded tensor, use RaggedArray.from_padded."
        )
    require_no_grad(x)
    if x.layout != torch.jagged:
        return from_lists(x.unbind(), None, 1)
    return from_parts(x, as_data(x.values()))


def from_parts(x: Any, data: Buffer) -> Nested:
    """Convert a jagged tensor or a packed sequence `x`, whose flat values are given as `data`."""
    if not _torch().is_tensor(x):
        return _from_packed(x, data)
    if isinstance(x.shape[1], int):
        raise ValueError(
            f"The ragged axis must be axis 1, but the shape is {x.shape}. Transpose it."
        )
    offsets = x.offsets()
    if x.lengths() is not None:  # there are holes between the rows
        return from_spans(Nested(data), offsets[:-1], offsets[:-1] + x.lengths())
    first, last = offsets[[0, -1]].tolist()
    level = from_offsets(offsets - first, last - first, data.device)
    if (first, last) != (0, len(data)):
        data = data[first:last]
    else:
        _cache_offsets(level, data.device, offsets)
    return Nested(data, (from_lengths(level, len(data), data.device),))


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _cache_offsets(level: Level, device: str, offsets: Any) -> None:
    if level.may_remember(device):
        _offset_tensors.setdefault(level, {})[device] = offsets, _version(offsets)


def offsets_tensor(level: Level, device: str) -> Any:
    """Return the level's cached offsets tensor, or a new one if it is missing or was modified."""
    offsets, version = _offset_tensors.get(level, {}).get(device, (None, None))
    if offsets is None or _version(offsets) != version:
        with _torch().inference_mode(False):
            _cache_offsets(level, device, offsets := as_tensor(level.on(device).copy()))
    return offsets


def _packed_order(level: Level, steps: np.ndarray, ranks: np.ndarray, device: str) -> Buffer:
    """Return the index in a packed sequence of each item, taking the items row by row.

    `steps[t]` is the number of rows that have an item at time `t`, and `ranks[r]` is the place of
    row `r` when the rows are sorted from longest to shortest.
    """
    times = positions(Nested(transfer(steps, device), (level,)), None).data
    return gather(transfer(steps.cumsum() - steps, device), times) + spread(
        transfer(ranks, device), level
    )


def _from_packed(x: Any, data: Buffer) -> Nested:
    steps = x.batch_sizes.numpy()
    ranks = np.arange(steps[0]) if x.unsorted_indices is None else x.unsorted_indices.cpu().numpy()
    level = checked_lengths((-steps).searchsorted(-ranks), None)
    if level.total != len(data) or (np.diff(steps) > 0).any():
        raise ValueError(f"The PackedSequence's batch_sizes do not describe its {len(data)} items.")
    return Nested(gather(data, _packed_order(level, steps, ranks, data.device), True), (level,))


def _only_level(x: Nested) -> Level:
    if len(x.levels) != 1:
        raise ValueError(
            f"PyTorch holds one ragged axis, but the shape is {x.shape}. Merge axes with flatten, "
            "or use to_padded."
        )
    return x.levels[0]


def to_torch(x: Nested) -> Any:
    level = _only_level(x)
    values, offsets = as_tensor(x.data), offsets_tensor(level, x.data.device)
    # Without these bounds, PyTorch pads to the total length, or waits for the GPU to compute them.
    lengths = {"min_seqlen": level.shortest, "max_seqlen": level.longest}
    return _torch().nested.nested_tensor_from_jagged(values, offsets, **lengths)


def to_packed_sequence(x: Nested) -> Any:
    level, device = _only_level(x), x.data.device
    lengths = level.host_lengths()
    if not level.shortest:
        raise ValueError(
            f"A PackedSequence cannot hold empty rows, and row {lengths.argmin()} is empty. Use "
            "a[a.lengths > 0]."
            if level.total
            else "A PackedSequence cannot hold a batch with no items. Skip this one."
        )
    order = (-lengths).argsort(kind="stable")
    steps = np.bincount(lengths)[:0:-1].cumsum()[::-1].copy()
    by_step = checked_lengths(steps, None)
    first_items = gather(
        transfer(level.on(CPU)[order], device), positions(Nested(x.data, (by_step,)), None).data
    )
    times = spread(transfer(np.arange(len(steps)), device), by_step)
    data = gather(x.data, first_items + times, distinct=True)
    indices = [as_tensor(transfer(each, device)) for each in (order, order.argsort())]
    return _torch().nn.utils.rnn.PackedSequence(as_tensor(data), as_tensor(steps), *indices)
