"""Vector and matrix norms, ``normalize`` and ``cosine_similarity`` on ragged tensors.

They reduce within each row, or over item axes.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, linalg
from torch.nn import functional

from .axes import data_axis
from .over_axes import (
    converted,
    fold,
    handles_dim,
    is_integral,
    on_data,
    power,
    reduced,
    widened,
)
from .reductions import IN_STAGES, extreme
from .table import ON_EACH_ROW


@handles_dim(linalg.vector_norm)
def _vector_norm(
    x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    def dense(data: Tensor, axes: list[int], keepdim: bool) -> Tensor:
        return linalg.vector_norm(data, ord, axes, keepdim, dtype=dtype)

    def along_rows(rows: Any, items: list[int]) -> Tensor:
        magnitudes = converted("norm", rows, dtype).abs()
        if ord in (torch.inf, -torch.inf):
            return extreme("max" if ord > 0 else "min", magnitudes, items)
        terms = widened(magnitudes._values)
        terms = terms.sign() if ord == 0 else terms**ord if ord >= 1 else power(terms, ord)
        totals = fold("sum", rows.with_data(terms), items)
        return (totals if ord in (0, 1) else power(totals, 1 / ord)).to(magnitudes.dtype)

    if is_integral(x):
        raise TypeError(f"A norm needs floats, not {x.dtype}. Convert them with t.float().")
    return reduced("norm", x, dim, keepdim, dense, along_rows)


@handles_dim(linalg.matrix_norm)
def _matrix_norm(
    input: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if isinstance(ord, str) and ord == "fro":
        return _vector_norm(input, 2, dim, keepdim, dtype=dtype)
    axes = [data_axis(input, each, "This matrix norm") for each in dim]
    return input.with_data(linalg.matrix_norm(input._values, ord, axes, keepdim, dtype=dtype))


@handles_dim(linalg.norm)
def _linalg_norm(
    input: Any, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if ord is None:
        return _vector_norm(input, 2, dim, keepdim, dtype=dtype)
    if dim is None:
        raise TypeError(
            "linalg.norm with ord and no dim is a matrix norm, which a RaggedTensor lacks. For the "
            f"norm of all its elements, use torch.linalg.vector_norm(t, ord). {ON_EACH_ROW}"
        )
    is_matrix = isinstance(dim, (tuple, list)) and len(dim) == 2
    return (_matrix_norm if is_matrix else _vector_norm)(input, ord, dim, keepdim, dtype=dtype)


@handles_dim(torch.norm, Tensor.norm)
def _norm(
    input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if isinstance(p, str) and p != "fro":
        return _matrix_norm(input, p, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    return _vector_norm(
        input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype
    )


# A float default would be symbolic under torch.compile, which would then trace everything twice.
@handles_dim(functional.normalize)
def _normalize(input: Any, p: float = 2, dim: Any = 1, eps: Any = None) -> Any:
    return input / _vector_norm(input, p, dim, True).clamp_min(1e-12 if eps is None else eps)


@handles_dim(functional.cosine_similarity, dense_input=True)
def _cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: Any = None) -> Any:
    def unit(t: Any) -> Any:
        length = _vector_norm(t, 2, dim, True)
        # As in PyTorch, the gradient ignores the clamping of the norm to `eps`.
        return t / (length + (length.clamp_min(eps) - length).detach())

    eps = 1e-8 if eps is None else eps
    zeros = torch.zeros_like(x1.detach() + x2.detach())  # broadcast before taking the norms
    a, b = [converted("cosine_similarity", x + zeros) for x in (x1, x2)]
    if on_data(a, dim) > 0:
        return a.with_data(functional.cosine_similarity(a._values, b._values, on_data(a, dim), eps))
    return IN_STAGES["sum"](unit(a) * unit(b), dim)
