"""The functions that take other libraries' arrays, and hand dense ones back."""

from __future__ import annotations

from typing import Any

from .interop import arrow, awkward, columns, torch
from .ops.inputs import as_data
from .ragged_array import RaggedArray
from .typing import Nulls


def from_arrow(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedArray:
    """A column of lists from pyarrow, Polars, pandas or Hugging Face datasets.

    It may be sliced or chunked; one chunk without nulls is not copied. Fixed-size lists inside
    the last ragged one become item axes. Null rows need ``nulls="empty"``, and null items a
    ``fill``; without one, a null time is NaT.

    >>> import pyarrow as pa
    >>> ragged.from_arrow(pa.array([[2, None], None, [5]]), nulls="empty", fill=-1)
    RaggedArray([[2, -1], [], [5]], dtype=int64)
    """
    column = columns.as_chunks(x, fill is not None)
    return RaggedArray._of(arrow.from_column(*column, nulls, fill, dense=False))


def from_torch(x: Any) -> RaggedArray:
    """A nested tensor, a ``PackedSequence`` or a list of tensors, on the device where it is.

    A jagged tensor without holes is not copied.

    >>> import torch
    >>> ragged.from_torch([torch.tensor([2, 7]), torch.tensor([5])])
    RaggedArray([[2, 7], [5]], dtype=int64)
    """
    return RaggedArray._of(torch.from_torch(x))


def to_torch(x: Any) -> Any:
    """A dense array as a tensor on the same memory, or a ragged one as a jagged nested tensor.

    Unlike ``torch.from_numpy``, it takes bfloat16 and a :class:`DeviceArray`. Read-only data is
    copied.

    >>> ragged.to_torch(ragged.array([[2, 7], []]).to_padded())
    tensor([[2, 7],
            [0, 0]])
    """
    return x.to_torch() if isinstance(x, RaggedArray) else torch.as_tensor(as_data(x, 0))


def from_awkward(x: Any) -> RaggedArray:
    """An Awkward array of lists of numbers. Contiguous lists are not copied.

    >>> import awkward as ak
    >>> ragged.from_awkward(ak.Array([[2, 7], []]))
    RaggedArray([[2, 7], []], dtype=int64)
    """
    return RaggedArray._of(awkward.from_awkward(x))
