"""The functions that take other libraries' arrays, and hand dense ones back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.lod import LoD
from ..arrays.ragged_array import RaggedArray
from ..core.level import Level
from ..core.nested import Nested
from ..interop import awkward, columns, fields, structs, torch
from ..ops.inputs import as_data
from ..typing import Nulls

if TYPE_CHECKING:

    class RaggedOrFields(RaggedArray, dict[str, Any]):  # type: ignore[misc]
        """An array or a dict of them, as the input decides. It has the members of both."""

else:
    RaggedOrFields = RaggedArray | dict


def public_fields(x: fields.Fields) -> Any:
    """Arrays with equal rows get one `LoD`."""
    lods: dict[tuple[Level, ...], LoD] = {}

    def public(a: Nested) -> Any:
        if not a.levels:
            return a.data
        return RaggedArray._of(a, lods.setdefault(a.levels, LoD._of(a.levels)))

    return fields.mapped(public, fields.sharing_levels(x))


def from_arrow(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedOrFields:
    """A column of lists, or a table, from pyarrow, Polars, pandas or Hugging Face datasets.

    It may be sliced or chunked; one chunk of numbers without nulls is not copied. Fixed-size lists
    inside the last ragged one become item axes. Strings become NumPy's, dictionaries their values,
    and decimals float64. A table or a struct, in lists or not, gives a dict, whose arrays share a
    ``LoD`` where their rows are equal; one with no lists of varying length is a NumPy array.

    Null rows need ``nulls="empty"``. A null float is NaN and a null time NaT, unless there is a
    ``fill``, which other null items need. It may be a dict by column or field.

    >>> import pyarrow as pa
    >>> ragged.from_arrow(pa.array([[2, None], None, [5]]), nulls="empty", fill=-1)
    RaggedArray([[2, -1], [], [5]], dtype=int64)
    >>> hits = pa.array([[{"x": None, "n": None}, {"x": 0.5, "n": 3}], []])
    >>> ragged.from_arrow(hits, fill={"n": 0})["x"]
    RaggedArray([[nan, 0.5], []], dtype=float64)
    """
    if (table := columns.as_table(x)) is None:
        return public_fields(structs.from_column(*columns.as_chunks(x), nulls, fill))
    fields.require_known_fills(fill, list(structs.field_names(table.schema)))
    return public_fields(structs.from_table(table, None, nulls, fill))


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


def from_awkward(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedOrFields:
    """An Awkward array of lists, or of records, which give a dict. Contiguous lists are not copied.

    Fields, strings, ``nulls`` and ``fill`` are as in :func:`from_arrow`.

    >>> import awkward as ak
    >>> ragged.from_awkward(ak.Array([[2, 7], []]))
    RaggedArray([[2, 7], []], dtype=int64)
    >>> ragged.from_awkward(ak.Array([[{"pt": 1.5}, {"pt": None}], []]))
    {'pt': RaggedArray([[1.5, nan], []], dtype=float64)}
    """
    return public_fields(awkward.from_fields(x, nulls, fill))
