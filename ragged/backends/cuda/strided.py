"""Dense arrays on the device: strided copies and basic indexing."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..dlpack import array_at
from .buffer import D, DeviceBuffer
from .runtime.launch import THREADS, Kernel, blocks_for, divisor, launch, loading, preload

STRIDED = Kernel("dense.cu", "copy_strided", ("WORD",), {"WORD": (1, 2, 4, 8, 16)})
_MOST_AXES = 8
_PER_BLOCK = 4 * THREADS
_FAKE_ADDRESS = 1 << 40


def word_size(*multiples: int) -> int:
    """The widest access, up to 16 bytes, that divides all these sizes and addresses."""
    bits = 16
    for multiple in multiples:
        bits |= multiple
    return bits & -bits


def layout_of(array: DeviceBuffer) -> np.ndarray:
    """Return a NumPy array with the shape and dtype of `array`, for computing views and strides.

    Its address is fake, so reading its values would crash the process.
    """
    return np.ndarray(
        array.shape, array.dtype, array_at(None, _FAKE_ADDRESS, (array.nbytes,), "u1")
    )


def copy_strided(out: DeviceBuffer, source: DeviceBuffer, strides: Sequence[int]) -> None:
    """Fill `out` by reading from the address of `source` with these `strides`, in bytes."""
    if loading:  # with other sizes, a copy that is contiguous now may be strided
        preload(out.runtime, STRIDED, (1,))
    if not out.nbytes:
        return
    axes = [(out.dtype.itemsize, 1)]  # size and stride, innermost first, merged where possible
    for size, stride in reversed(list(zip(out.shape, strides, strict=True))):
        if stride == prod(axes[-1]):
            axes[-1] = (size * axes[-1][0], axes[-1][1])
        elif size > 1:
            axes.append((size, stride))
    if len(axes) == 1:
        memories = [out.owner, source.owner]
        out.runtime.queue("cuMemcpyDtoDAsync_v2", memories, out.pointer, source.pointer, out.nbytes)
        return
    if len(axes) > _MOST_AXES:
        raise ValueError(
            f"A strided device array may have at most {_MOST_AXES - 1} separate axes, not "
            f"{len(axes) - 1}. Make it contiguous first."
        )
    word = word_size(out.pointer, source.pointer, axes[0][0], *(stride for _, stride in axes[1:]))
    axes[0] = (axes[0][0] // word, word)
    table = [n for size, stride in axes for n in (*divisor(size), stride)]
    table += [0] * 3 * (_MOST_AXES - len(axes))
    words = out.nbytes // word
    blocks = blocks_for(words, _PER_BLOCK)
    launch(out.runtime, STRIDED, (word,), blocks, out, source, words, len(axes), *table)


def assign(out: DeviceBuffer, source: DeviceBuffer) -> None:
    """Copy `source` into `out`, broadcasting it if necessary."""
    if out.nbytes:
        copy_strided(out, source, np.broadcast_to(layout_of(source), out.shape).strides)


def basic_index(array: D, key: Any) -> D:
    """``array[key]``: a view if the selection is contiguous, and otherwise a copy."""
    key = key if isinstance(key, tuple) else (key,)
    for part in key:
        basic = part is None or part is ... or isinstance(part, (slice, int, np.integer))
        if not basic or isinstance(part, bool):
            raise TypeError(
                "A DeviceArray takes integers, slices, None and ... as indices, not "
                f"{type(part).__name__}. For rows by index, use ragged.take."
            )
    # The Ellipsis makes NumPy return a view of a single element instead of reading it.
    view = layout_of(array)[key if any(part is ... for part in key) else (*key, ...)]
    pointer = array.pointer + view.ctypes.data - _FAKE_ADDRESS if view.nbytes else 0
    start = type(array)(array.runtime, pointer, view.shape, array.dtype, array.owner)
    if view.flags.c_contiguous:
        return start
    out = array._new(view.shape)
    copy_strided(out, start, view.strides)
    return out


def printed_part(array: DeviceBuffer) -> np.ndarray:
    """Download only the items that NumPy prints, which are at both ends of each axis.

    Each long axis keeps one extra item, which NumPy replaces with ``...``.
    """
    options = np.get_printoptions()
    if array.size <= options["threshold"]:
        return array.to_host()
    edge = options["edgeitems"]

    def edges(part: DeviceBuffer, axis: int) -> np.ndarray:
        if axis == part.ndim:
            return part.to_host()
        if part.shape[axis] <= 2 * edge + 1:
            return edges(part, axis + 1)
        cuts = (slice(edge + 1), slice(part.shape[axis] - edge, None))
        halves = [
            edges(basic_index(part, (slice(None),) * axis + (cut,)), axis + 1) for cut in cuts
        ]
        return np.concatenate(halves, axis)

    return edges(array, 0)
