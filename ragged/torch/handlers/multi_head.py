"""Handles ``multi_head_attention_forward``, which PyTorch's attention layers call.

That function implements ``nn.MultiheadAttention``, and so PyTorch's transformer layers too. It
takes its inputs with the time axis first, as ``(None, B, E)``. A module with ``batch_first=True``
transposes them before the call, and transposes the result back.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..internals import mask_is_left_aligned
from ..wrap_arguments import Parts
from .attention import attend, mask_refusal
from .table import handles


@handles(functional.multi_head_attention_forward, moved=True, dense_input=True)
def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Any, None]:
    """The attention weights would have two ragged axes, so they are returned as None."""
    inputs = [_batch_first(x) for x in (query, key, value)]
    if key_padding_mask is not None or attn_mask is not None:
        raise mask_refusal("key_padding_mask" if attn_mask is None else "attn_mask")
    if static_k is not None or static_v is not None:
        raise TypeError(f"A RaggedTensor takes no static_k or static_v. {_USE_MAP_PADDED}")
    if is_causal and (bias_k is not None or add_zero_attn):
        raise TypeError(
            f"With add_bias_kv or add_zero_attn, is_causal needs a mask. {_USE_MAP_PADDED}"
        )
    if query.shape[-1] != embed_dim_to_check:
        raise ValueError(
            f"The layer takes items of size {embed_dim_to_check}, not {query.shape[-1]}."
        )

    separate = q_proj_weight, k_proj_weight, v_proj_weight
    weights = separate if use_separate_proj_weight else in_proj_weight.chunk(3)
    biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    q, k, v = [functional.linear(*each) for each in zip(inputs, weights, biases, strict=True)]
    if bias_k is not None and bias_v is not None:
        k, v = _appended(k, bias_k), _appended(v, bias_v)
    if add_zero_attn:
        zeros = out_proj_weight.new_zeros(1, 1, embed_dim_to_check)
        k, v = _appended(k, zeros), _appended(v, zeros)

    q, k, v = [x.unflatten(-1, (num_heads, -1)).transpose(1, 2) for x in (q, k, v)]
    mixed = attend(q, k, v, dropout_p=dropout_p if training else 0.0, is_causal=is_causal)
    result = functional.linear(mixed.transpose(1, 2).flatten(2), out_proj_weight, out_proj_bias)
    return result.transpose(0, 1), None


_USE_MAP_PADDED = "Call the layer inside ragged.torch.map_padded, which gives it padded rows."


def _batch_first(x: Any) -> Any:
    if x.ndim != 3 or (isinstance(x, Parts) and (len(x._offsets) > 1 or x._moved_by > 0)):
        raise ValueError(
            "Multi-head attention takes a RaggedTensor of shape (B, None, E), and beside it dense "
            f"tensors of shape (B, S, E), but it received shape {tuple(x.shape)}."
        )
    if isinstance(x, Parts) and not x._moved_by:
        raise ValueError(
            "This layer would read the rows of the RaggedTensor as time steps. Build it with "
            "batch_first=True, and give it shape (B, None, E)."
        )
    return x.transpose(0, 1)


def _appended(x: Any, item: Tensor) -> Any:
    """`x` with `item`, of shape (1, 1, E), at the end of every row."""
    return torch.cat([x, item.to(x.dtype).expand(x.shape[0], 1, -1)], dim=1)


@handles(mask_is_left_aligned, moved=True, dense_input=True)
def _check_padding_mask(*arguments: Any) -> None:
    """Refuse a padding mask. In eval mode, ``nn.TransformerEncoder`` checks its mask here first."""
    raise mask_refusal("src_key_padding_mask")
