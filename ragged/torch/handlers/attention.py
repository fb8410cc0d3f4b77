"""Scaled dot-product attention on ragged tensors. A query sees only the keys of its own row.

Where PyTorch's variable-length kernel applies, nothing is padded. Otherwise rows of similar length
are padded together as a *length class*, and PyTorch's dense attention runs once for each class.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...core.nested import require_equal_levels
from ..length_classes import LengthClasses, length_classes
from ..varlen_attention import attend_unpadded
from ..wrap_arguments import Parts, share_offsets
from .axes import ragged_axis
from .table import handles


@handles(functional.scaled_dot_product_attention, moved=True, dense_input=True)
def _scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if attn_mask is not None:
        raise mask_refusal("attn_mask")
    options: Any = {"dropout_p": dropout_p, "scale": scale, "enable_gqa": enable_gqa}
    return attend(query, key, value, is_causal=is_causal, **options)


def mask_refusal(name: str) -> TypeError:
    return TypeError(
        f"Attention on a RaggedTensor takes no {name}. Ragged rows have no padding to hide, and "
        "is_causal=True needs no mask. For any other mask or bias, call the layer inside "
        "ragged.torch.map_padded, which gives it padded rows."
    )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def attend(
    query: Any,
    key: Any,
    value: Any,
    *,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    window: int | None = None,
) -> Any:
    """Attention on ``(B, H, None, d)``. The queries, or the keys and values, may be dense.

    With a `window`, query ``i`` sees only the keys ``j`` for which ``abs(i - j) < window``.
    """
    rows = _checked_rows(query, key, value)
    if window is not None and window < 1:
        raise ValueError(f"The attention window must be at least 1, not {window}.")
    options: Any = {"dropout_p": dropout_p, "scale": scale, "enable_gqa": enable_gqa}
    unpadded = attend_unpadded(query, key, value, is_causal=is_causal, window=window, **options)
    if unpadded is not None:
        return unpadded
    plan, last = length_classes(rows), len(rows) - 1
    groups = [_grouped(plan, x, i, rows[0]) for x, i in ((query, 0), (key, last), (value, last))]
    are_keys_ragged = isinstance(key, Parts)
    # In causal self-attention all padding comes after the real queries, which never see it.
    is_self_attention = isinstance(query, Parts) and last == 0
    is_padding_visible = are_keys_ragged and not (is_causal and is_self_attention)
    masks = plan.masks(last) if is_padding_visible else [None] * len(plan.counts)
    results = []
    for q, k, v, mask, longest in zip(*groups, masks, plan.longest, strict=True):
        if are_keys_ragged and not longest[last]:
            k, v, mask = k[..., :0, :], v[..., :0, :], None
        results.append(_attend_padded(q, k, v, mask, is_causal, window, options))
    if not isinstance(query, Parts):
        return plan.join_rows(results)
    return query._like(plan.unpad([x.movedim(-2, 1) for x in results]), query._moved_by)


def _checked_rows(query: Any, key: Any, value: Any) -> list[Any]:
    """Check the inputs, and return the ragged tensors whose lengths decide the length classes.

    That is ``[query, key]`` if both are ragged and do not share offsets, and otherwise a list of
    just the first ragged input.
    """
    ragged: list[Any] = [x for x in (query, key, value) if isinstance(x, Parts)]
    for x in ragged:
        if x._moved_by < 0 or ragged_axis(x) != x.ndim - 2:
            raise ValueError(
                f"Attention needs the ragged axis second from last, as in (B, H, None, d), but an "
                f"input has shape {x.shape}. For (B, None, H, d), pass t.transpose(1, 2)."
            )
    if isinstance(key, Parts) != isinstance(value, Parts):
        raise TypeError("The keys and the values must be both ragged or both dense.")
    first = ragged[0]
    if any([x.ndim != first.ndim or len(x._offsets) != len(first._offsets) for x in ragged]):
        shapes = ", ".join(str(x.shape) for x in ragged)
        raise ValueError(f"The ragged inputs of attention must have the same axes, not {shapes}.")
    if isinstance(key, Parts) and not share_offsets(key, value):
        require_equal_levels(key._rows(), value._rows(), "Attention, for its keys and values,")
    if len(ragged) < 3 or share_offsets(query, key):
        return [first]
    require_equal_levels(query._rows()[:-1], key._rows()[:-1], "Attention")
    return [query, key]


def _grouped(plan: LengthClasses, x: Any, operand: int, like: Any) -> Sequence[Tensor]:
    """Split `x` into one dense ``(rows, *heads, steps, d)`` tensor for each length class.

    `like` is one of the ragged inputs, against which a dense `x` is checked.
    """
    if isinstance(x, Parts):
        return [padded.movedim(1, -2) for padded in plan.pad(x._values, operand)]
    rows, ndim = sum(plan.counts), like._values.ndim + 1
    if x.ndim < ndim or (x.ndim == ndim and len(x) == 1):
        x = x[(None,) * (ndim - x.ndim)]
        return [x.expand(count, *x.shape[1:]) for count in plan.counts]
    if x.ndim == ndim == like.ndim and len(x) == rows:
        return plan.split_rows(x)
    raise ValueError(
        f"A dense input of attention must have one entry for each row of shape {like.shape}, or "
        f"one for all rows, but its shape is {tuple(x.shape)}."
    )


def _attend_padded(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    real_keys: Tensor | None,
    is_causal: bool,
    window: int | None,
    options: dict[str, Any],
) -> Tensor:
    if q.ndim == 3 and not options["enable_gqa"]:  # the fused kernels need an axis of heads
        q, k, v = q[:, None], k[:, None], v[:, None]
        return _attend_padded(q, k, v, real_keys, is_causal, window, options)[:, 0]
    shape = q.shape[-2], k.shape[-2]
    mask = None if real_keys is None else real_keys[(slice(None), *[None] * (q.ndim - 2))]
    if window is not None and window < max(shape):
        band = q.new_ones(shape, dtype=torch.bool).triu_(1 - window)
        band.tril_(0 if is_causal else window - 1)
        mask = band if mask is None else mask & band
    elif is_causal and mask is not None:
        mask = mask & q.new_ones(shape, dtype=torch.bool).tril_()
    return functional.scaled_dot_product_attention(
        q, k, v, mask, is_causal=is_causal and mask is None, **options
    )
