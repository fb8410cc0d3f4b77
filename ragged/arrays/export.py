"""The methods that hand an array to another library, or another process."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..core.nested import Nested
from ..interop import arrow, awkward, torch
from ..ops.inputs import as_data
from ..ops.make_levels import from_offset_lists
from ..ops.varlen import cumulative_lengths
from ..primitives import to_host, transfer
from ..typing import Dense
from .base import Base, D, E, Self


class Varlen(NamedTuple):
    """The arguments of variable-length attention, which :meth:`RaggedArray.varlen` returns.

    >>> ragged.array([[2, 7], [5]]).varlen().max_seqlen
    2
    """

    data: Dense
    """The flat items."""
    cu_seqlens: Dense
    """The int32 offsets of the sequences."""
    max_seqlen: int
    """The longest sequence's length."""


class Exporting(Base[D, E]):
    __slots__ = ()

    def varlen(self, max_rows: int | None = None) -> Varlen:
        """The innermost rows in the form that FlashAttention's variable-length functions take.

        With ``max_rows``, empty rows are appended until there are that many rows.

        >>> ragged.array([[2, 7], [5]]).varlen(max_rows=3)
        Varlen(data=array([2, 7, 5]), cu_seqlens=array([0, 2, 3, 3], dtype=int32), max_seqlen=2)
        """
        data, levels = self._nested.data, self._nested.levels
        offsets = cumulative_lengths(levels[-1], max_rows, data.device)
        return Varlen._make([self._data(), self._dense(offsets), levels[-1].longest])

    def to_arrow(self) -> Any:
        """A ``pyarrow.LargeListArray`` that shares this array's memory.

        Item axes become fixed-size lists.

        >>> ragged.array([[2, 7], []]).to_arrow().type
        LargeListType(large_list<item: int64>)
        """
        return arrow.to_arrow(self._nested)

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_array__(requested_schema)

    def to_torch(self) -> Any:
        """A jagged nested tensor that shares this array's memory. Read-only data is copied.

        >>> ragged.array([[2, 7], [5]]).to_torch().unbind()
        (tensor([2, 7]), tensor([5]))
        """
        return torch.to_torch(self._nested)

    def to_packed_sequence(self) -> Any:
        """A ``PackedSequence`` for PyTorch's RNNs. No row may be empty.

        >>> ragged.array([[5], [2, 7]]).to_packed_sequence().data
        tensor([2, 5, 7])
        """
        return torch.to_packed_sequence(self._nested)

    def to_awkward(self) -> Any:
        """An Awkward array that shares this array's memory.

        >>> ragged.array([[2, 7], []]).to_awkward()
        <Array [[2, 7], []] type='2 * var * int64'>
        """
        return awkward.to_awkward(self._nested)

    def __reduce__(self) -> Any:
        data, levels = to_host(self._nested.data), self._nested.levels
        # The data is pickled as bytes, because NumPy supports pickle's zero-copy (out-of-band)
        # buffers only for dtypes that Python's buffer protocol can describe.
        raw = data.reshape(-1).view(np.uint8) if data.nbytes else np.empty(0, np.uint8)
        offsets = [level.on_host().copy() for level in levels]
        arguments = (raw, data.dtype, data.shape, offsets, self._nested.data.device)
        return self._restore, (*arguments, True) if self._nested.untyped else arguments

    @classmethod
    def _restore(
        cls: type[Self],
        raw: Any,
        dtype: Any,
        shape: Any,
        offsets: Any,
        device: str,
        untyped: bool = False,
    ) -> Self:
        """Rebuild a pickled array. Stored pickles rely on this method's name and arguments."""
        data = as_data(np.ndarray(shape, dtype, raw))
        levels = from_offset_lists(offsets, len(data), None)
        return cls._of(Nested(transfer(data, device), levels, untyped))
