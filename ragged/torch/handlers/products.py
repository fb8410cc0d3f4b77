"""``matmul``, ``bmm`` and ``@`` on ragged tensors. All but the simplest cases call ``einsum``."""

from __future__ import annotations

from string import ascii_uppercase
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..internals import reflect_compiled_matmul
from ..pooled_products import product
from ..row_products import times_own_matrix
from ..wrap_arguments import Parts
from .axes import is_item_axis, ragged_axis, require_item_axes
from .einsum import TWO_RAGGED_AXES, einsum, row_letters
from .pointwise import OPERATORS
from .table import HANDLERS, ON_EACH_ROW, handles


@handles(torch.matmul, moved=True, dense_input=True)
def matmul(input: Any, other: Any) -> Any:
    is_ragged_times_dense = isinstance(input, Parts) and isinstance(other, Tensor)
    if is_ragged_times_dense and not input._moved_by:
        require_item_axes("matmul", input, 1)
        if other.ndim <= 2 or other.ndim < input._values.ndim:  # it spans only item axes
            return input.with_data(product(input.data, other))
        rows, width = input._offsets[0].shape[0] - 1, input._values.shape[-1]
        if input.ndim == other.ndim == 3 and other.shape[:2] == (rows, width):
            # A fast path for the commonest case, one matrix for each row, which skips building and
            # parsing an einsum equation.
            return input._like(times_own_matrix(input, ("k", input._values), ("kn", other), "n"))
    return _as_einsum(input, other)


def _as_einsum(input: Any, other: Any) -> Any:
    if not all([isinstance(x, (Parts, Tensor)) and x.ndim for x in (input, other)]):  # type: ignore[union-attr]
        raise TypeError("matmul takes tensors with one or more axes. For a scalar, use *.")
    left = _batch_letters(input) + ("mk" if input.ndim > 1 else "k")
    right = _batch_letters(other) + ("kn" if other.ndim > 1 else "k")
    output = _batch_letters(input if input.ndim > other.ndim else other)
    output += ("m" if input.ndim > 1 else "") + ("n" if other.ndim > 1 else "")
    terms = [(left, input), (right, other)]
    rows = [row_letters(letters, x) for letters, x in terms if isinstance(x, Parts)]
    shapes = f"matmul cannot multiply shapes {tuple(input.shape)} and {tuple(other.shape)}"
    if rows[0][-1] == "m" and rows[-1][-1] == "n":
        raise TypeError(f"{shapes}: the result would have two ragged axes. {TWO_RAGGED_AXES}")
    if rows[0] != rows[-1] or "k" in (rows[0] if len(rows) == 1 else rows[0][:-1]):
        raise TypeError(f"{shapes}: a ragged or batch axis meets another kind. {ON_EACH_ROW}")
    if input.shape[-1] != other.shape[right.index("k")]:  # einsum would broadcast a size of 1
        raise ValueError(f"{shapes}: the axes that it sums over differ in size.")
    for letters, x in terms:
        sizes = [size for c, size in zip(letters, x.shape, strict=True) if c in rows[0][1:]]
        if isinstance(x, Tensor) and any([size != 1 for size in sizes]):
            raise ValueError(
                f"{shapes}: a dense axis meets a ragged one. Give the dense tensor an axis of size "
                "1 there, as in w[:, None], or name the axes with torch.einsum."
            )
    return einsum(f"{left},{right}->{output}", input, other)


def _batch_letters(x: Any) -> str:
    """Letters for all but the last two axes, which line up from the right."""
    return ascii_uppercase[: max(x.ndim - 2, 0)][::-1]


@handles(torch.bmm, Tensor.bmm, moved=True, dense_input=True)
def _bmm(input: Any, mat2: Any) -> Any:
    if input.ndim != 3 or mat2.ndim != 3 or input.shape[0] != mat2.shape[0]:
        raise ValueError(
            f"bmm takes two tensors of three axes with equally many rows, not shapes "
            f"{tuple(input.shape)} and {tuple(mat2.shape)}. To broadcast, use torch.matmul."
        )
    return matmul(input, mat2)


def _reflected_matmul(input: Any, other: Any) -> Any:
    return HANDLERS[torch.matmul](other, input)


OPERATORS["__rmatmul__"] = _reflected_matmul
_MATMUL_IS_REFLECTED = reflect_compiled_matmul()


@handles(Tensor.matmul, Tensor.__matmul__, moved=True, dense_input=True)
def _matmul_operator(input: Any, other: Any) -> Any:
    if not _MATMUL_IS_REFLECTED and is_dynamo_compiling() and isinstance(input, Tensor):
        return _in_the_order_that_fits(input, other)
    return matmul(input, other)


def _in_the_order_that_fits(w: Tensor, t: Any) -> Any:
    """Multiply in whichever order the shapes allow, and raise if they allow both.

    Some versions of ``torch.compile`` dispatch both ``t @ w`` and ``w @ t`` as ``w @ t``.
    """
    if ragged_axis(t) == t.ndim - 1:
        return matmul(w, t)
    if not is_item_axis(t, -2) or t.shape[-2] != w.shape[-1]:
        return matmul(t, w)
    if t.shape[-1] != w.shape[max(w.ndim - 2, 0)]:
        return matmul(w, t)
    raise TypeError("This version of torch.compile cannot tell t @ w from w @ t. Use torch.matmul.")
