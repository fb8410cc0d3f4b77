"""The public functions that convert from Arrow, PyTorch and Awkward, and to PyTorch.

They are thin wrappers around the modules of `ragged.interop`.
"""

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
        """An array or a dict of arrays, depending on the input. Type checkers see both."""

else:
    RaggedOrFields = RaggedArray | dict


def public_fields(x: fields.Fields) -> Any:
    """Convert an internal `Nested` array, or a dict of them, to what the user receives.

    An array with a ragged axis becomes a `RaggedArray`, and any other becomes its dense data.
    Arrays with equal row lengths share one `LoD` object.
    """
    lods: dict[tuple[Level, ...], LoD] = {}

    def public(a: Nested) -> Any:
        if not a.levels:
            return a.data
        return RaggedArray._of(a, lods.setdefault(a.levels, LoD._of(a.levels)))

    return fields.mapped(public, fields.sharing_levels(x))


def from_arrow(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedOrFields:
    """Convert a column of lists, or a table, from pyarrow, Polars, pandas or Hugging Face datasets.

    The input may be sliced or chunked. A single chunk of numbers without nulls is not copied.
    Fixed-size lists inside the innermost variable-length list become item axes. Strings become
    NumPy strings, dictionary columns are decoded, and decimals become float64, unless that would
    change a whole number. A time of day becomes a duration since midnight.

    A table, a struct column or a column of lists of structs gives a dict of arrays, which share a
    ``LoD`` where their row lengths are equal. A column or field that has no variable-length lists
    becomes a NumPy array. A map gives a dict of two ragged arrays, ``"key"`` and ``"value"``.

    Null rows raise an error unless ``nulls="empty"``. Null items are replaced by ``fill``, which
    may be a dict by column or field. Without a ``fill``, a null float becomes NaN, a null time
    becomes NaT, and any other null item raises an error.

    >>> import pyarrow as pa
    >>> ragged.from_arrow(pa.array([[2, None], None, [5]]), nulls="empty", fill=-1)
    RaggedArray([[2, -1], [], [5]], dtype=int64)
    >>> hits = pa.array([[{"x": None, "n": None}, {"x": 0.5, "n": 3}], []])
    >>> ragged.from_arrow(hits, fill={"n": 0})["x"]
    RaggedArray([[nan, 0.5], []], dtype=float64)
    >>> ragged.from_arrow(pa.array([{2: 0.5, 7: 1.5}, {}], pa.map_(pa.int8(), pa.float32())))
    {'key': RaggedArray([[2, 7], []], dtype=int8),
     'value': RaggedArray([[0.5, 1.5], []], dtype=float32)}
    """
    if (table := columns.as_table(x)) is None:
        return public_fields(structs.from_column(*columns.as_chunks(x), nulls, fill))
    fields.require_known_fills(fill, list(structs.field_names(table.schema)))
    return public_fields(structs.from_table(table, None, nulls, fill))


def from_torch(x: Any) -> RaggedArray:
    """Convert a nested tensor, a ``PackedSequence`` or a list of tensors, keeping its device.

    A jagged tensor is not copied unless it has gaps between its rows.

    >>> import torch
    >>> ragged.from_torch([torch.tensor([2, 7]), torch.tensor([5])])
    RaggedArray([[2, 7], [5]], dtype=int64)
    """
    return RaggedArray._of(torch.from_torch(x))


def to_torch(x: Any) -> Any:
    """Convert a dense array to a tensor, or a ragged array to a jagged nested tensor.

    The tensor shares the array's memory, unless that is read-only, in which case it is copied.
    Unlike ``torch.from_numpy``, this function accepts bfloat16 and a :class:`DeviceArray`.

    >>> ragged.to_torch(ragged.array([[2, 7], []]).to_padded())
    tensor([[2, 7],
            [0, 0]])
    """
    return x.to_torch() if isinstance(x, RaggedArray) else torch.as_tensor(as_data(x, 0))


def from_awkward(x: Any, *, nulls: Nulls = "raise", fill: Any = None) -> RaggedOrFields:
    """Convert an Awkward array of lists to a ragged array, or one of records to a dict of arrays.

    Contiguous lists are not copied. Fields, strings, ``nulls`` and ``fill`` are treated as in
    :func:`from_arrow`.

    >>> import awkward as ak
    >>> ragged.from_awkward(ak.Array([[2, 7], []]))
    RaggedArray([[2, 7], []], dtype=int64)
    >>> ragged.from_awkward(ak.Array([[{"pt": 1.5}, {"pt": None}], []]))
    {'pt': RaggedArray([[1.5, nan], []], dtype=float64)}
    """
    return public_fields(awkward.from_fields(x, nulls, fill))
