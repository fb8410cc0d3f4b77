"""`ragged.torch.tensor`, which makes a `RaggedTensor` from lists, arrays or other tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..api.functions import array
from ..arrays.ragged_array import RaggedArray
from ..backends.dlpack import dtype_of_tensor
from ..core.nested import Nested
from ..interop import torch as exchange
from .dynamo import run_eagerly
from .ragged_tensor import RaggedTensor, dtype_for_torch


def _holds_tensors(rows: Any) -> bool:
    if not isinstance(rows, (list, tuple)) or set(map(type, rows)) == {np.ndarray}:
        return False
    return any(
        isinstance(row, (torch.Tensor, RaggedTensor))
        or (isinstance(row, (list, tuple)) and row and _holds_tensors(row[:1]))
        for row in rows
    )


def _from_tensors(rows: Any) -> RaggedTensor:
    """Join rows that are tensors, ragged tensors, or lists of such rows."""
    are_tensors = all(issubclass(kind, torch.Tensor) for kind in set(map(type, rows)))
    if are_tensors and all(shapes := [row.shape for row in rows]):
        pieces = list(rows)
        dtypes_differ = len({row.dtype for row in rows}) > 1
        if dtypes_differ or (max(map(len, shapes)) > 1 and len({x[1:] for x in shapes}) > 1):
            # Skip each `torch.tensor([])`: its dtype is only a default, and it has no item axes.
            pieces = [row for row in rows if row.shape != (0,) or row.dtype != torch.float32]
            with torch.no_grad():  # `array` promotes the dtypes, and raises if a value cannot fit
                dtype = dtype_for_torch(array(pieces).dtype)
            pieces = [row.to(dtype) for row in pieces]
        lengths = np.array([shape[0] for shape in shapes])
        return run_eagerly(RaggedTensor, RaggedArray.from_lengths, (torch.cat(pieces), lengths), {})
    if all(isinstance(row, RaggedTensor) for row in rows):
        return RaggedTensor.from_lengths(torch.cat(list(rows)), [len(row) for row in rows])
    inner = [x for row in rows for x in row]
    scalars = all(isinstance(x, torch.Tensor) and not x.ndim for x in inner)
    data = torch.stack(inner) if scalars else _from_tensors(inner)
    return RaggedTensor.from_lengths(data, [len(row) for row in rows])


@torch.compiler.disable  # type: ignore[untyped-decorator]
def tensor(
    x: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RaggedTensor:
    """A :class:`RaggedTensor` from a :class:`~ragged.RaggedArray`, with no copy, or from rows.

    A list of tensors, a jagged tensor and a ``PackedSequence`` keep their gradients. Python's
    floats take PyTorch's default dtype.

    >>> ragged.torch.tensor([[2.0, 7.0], []], requires_grad=True)
    RaggedTensor([[2., 7.], []], dtype=torch.float32, requires_grad=True)
    """
    dtype = None if dtype is None else dtype_for_torch(dtype)
    if isinstance(x, RaggedTensor):
        t = x
    elif isinstance(x, torch.nn.utils.rnn.PackedSequence) or getattr(x, "is_nested", False):
        t = _from_nested(x)
    elif isinstance(x, torch.Tensor):
        t = RaggedTensor.from_padded(x)
    elif _holds_tensors(x):
        t = _from_tensors(x)
    else:
        t = _from_values(x, dtype)
    if dtype is not None and dtype != t.dtype:
        # This raises if a value would wrap or overflow, which `Tensor.to` does not check.
        array(t.to_array(), dtype_of_tensor(torch.empty(0, dtype=dtype)))
    if device is not None or (dtype is not None and dtype != t.dtype):
        t = t.to(device=device, dtype=dtype)
    return t.requires_grad_() if requires_grad and not t.requires_grad else t


def _from_nested(x: Any) -> RaggedTensor:
    """Convert one of PyTorch's nested tensors, or a ``PackedSequence``."""
    if getattr(x, "layout", torch.jagged) != torch.jagged and x.is_nested:
        return _from_tensors(x.unbind())
    values = x.values() if torch.is_tensor(x) else x.data

    def read(data: Any) -> RaggedArray:
        return RaggedArray._of(exchange.from_parts(x, data))

    return run_eagerly(RaggedTensor, read, (values,), {})


def _from_values(x: Any, dtype: torch.dtype | None) -> RaggedTensor:
    """Convert anything that `ragged.array` accepts. Such input has no gradient to keep."""
    wanted = None if dtype is None else dtype_of_tensor(torch.empty(0, dtype=dtype))
    a = (
        x
        if isinstance(x, RaggedArray) and (wanted is None or wanted == x.dtype)
        else array(x, wanted)
    )
    if dtype is None and a.dtype == float and (a._nested.untyped or _holds_python_numbers(x)):
        data = array(a, dtype_of_tensor(torch.empty(0))).data
        a = RaggedArray._of(Nested(data, a._nested.levels, a._nested.untyped))
    return run_eagerly(RaggedTensor, lambda: a, (), {})


def _holds_python_numbers(rows: Any) -> bool:
    """Whether the first item is a Python number in nested lists, and so has no dtype."""
    if not isinstance(rows, (list, tuple)):
        return type(rows) in (int, float, bool)
    return _holds_python_numbers(
        next((row for row in rows if not isinstance(row, (list, tuple)) or row), 0)
    )
