"""The functions that read other libraries' arrays."""

from __future__ import annotations

from typing import Any

from .interop import arrow, awkward, torch
from .ragged_array import RaggedArray
from .typing import Nulls


def from_arrow(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedArray:
    """A column of lists from pyarrow, Polars, pandas or Hugging Face datasets.

    It may be sliced or chunked; one chunk without nulls is not copied. Fixed-size lists inside
    the last ragged one become item axes. Null rows need ``nulls="empty"``, and null items a
    ``fill``.

    >>> import pyarrow as pa
    >>> ragged.from_arrow(pa.array([[2, None], None, [5]]), nulls="empty", fill=-1)
    RaggedArray([[2, -1], [], [5]], dtype=int64)
    """
    return RaggedArray._of(arrow.from_column(*arrow.as_chunks(x), nulls, fill, dense=False))


def from_torch(x: Any) -> RaggedArray:
    """A nested tensor, a ``PackedSequence`` or a list of tensors, on the device where it is.

    A jagged tensor without holes is not copied.

    >>> import torch
    >>> ragged.from_torch([torch.tensor([2, 7]), torch.tensor([5])])
    RaggedArray([[2, 7], [5]], dtype=int64)
    """
    return RaggedArray._of(torch.from_torch(x))


def from_awkward(x: Any) -> RaggedArray:
    """An Awkward array of lists of numbers. Contiguous lists are not copied.

    >>> import awkward as ak
    >>> ragged.from_awkward(ak.Array([[2, 7], []]))
    RaggedArray([[2, 7], []], dtype=int64)
    """
    return RaggedArray._of(awkward.from_awkward(x))
