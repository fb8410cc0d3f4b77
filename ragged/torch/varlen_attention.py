"""Runs attention on a GPU with no padding, through PyTorch's variable-length kernels."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ..core.level import Level
from .memory import from_host
from .wrap_arguments import Parts

_LARGEST_HEAD = 128  # larger heads work in the backward pass on only some GPUs
_MOST_ROWS = 65535  # the rows are one axis of the kernel's grid
_NO_LIMIT = -1


def has_kernels(device: torch.device) -> bool:
    """Whether ``varlen_attn`` runs on `device`. Before PyTorch 2.13 its arguments were changing."""
    return (
        device.type == "cuda"
        and torch.__version__ >= "2.13"
        and torch.version.hip is None
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def attend_unpadded(
    query: Any,
    key: Any,
    value: Any,
    *,
    is_causal: bool,
    window: int | None,
    dropout_p: float,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    """The result of attention on checked inputs, or None if the kernels cannot compute it."""
    if not (
        has_kernels(query.device)
        and torch.backends.cuda.flash_sdp_enabled()  # which sdpa_kernel can turn off
        and not torch.are_deterministic_algorithms_enabled()
        and not dropout_p
        and all([isinstance(x, Parts) and x._values.ndim == 3 for x in (query, key, value)])
    ):
        return None
    q, k, v = query._values, key._values, value._values
    dtype = _half_dtype(q, k, v)
    if dtype is None or not _shapes_fit(q, k, v, enable_gqa):
        return None
    reach = _NO_LIMIT if window is None else window - 1
    window_size = reach, 0 if is_causal else reach
    query_rows, key_rows = query._rows()[-1], key._rows()[-1]
    if not _rows_fit(query_rows, key_rows, is_masked=window_size != (_NO_LIMIT, _NO_LIMIT)):
        return None

    from torch.nn.attention.varlen import varlen_attn

    q, k, v = [x.to(dtype).contiguous() for x in (q, k, v)]
    result: Any = varlen_attn(
        q,
        k,
        v,
        _offsets_of_filled_rows(query),
        _offsets_of_filled_rows(key),
        query_rows.longest,
        key_rows.longest,
        scale=scale,
        window_size=window_size,
        enable_gqa=q.shape[1] != k.shape[1],
    )
    return query._like(result, query._moved_by)


def _half_dtype(*tensors: Tensor) -> torch.dtype | None:
    """The 16-bit dtype in which attention would run, if any. ``varlen_attn`` ignores autocast."""
    dtypes, device = {x.dtype for x in tensors}, tensors[0].device.type
    halves = {torch.float16, torch.bfloat16}
    if torch.is_autocast_enabled(device) and dtypes <= {torch.float32, *halves}:
        dtypes = {torch.get_autocast_dtype(device)}
    return dtypes.pop() if len(dtypes) == 1 and dtypes <= halves else None


def _shapes_fit(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> bool:
    (_, heads, size), key_heads = q.shape, k.shape[1]
    return (
        all([0 < x.numel() < 2**31 for x in (q, k)])
        and k.shape == v.shape
        and size == k.shape[2] <= _LARGEST_HEAD
        and size % 8 == 0
        and (heads % key_heads == 0 if enable_gqa else heads == key_heads)
    )


def _rows_fit(queries: Level, keys: Level, is_masked: bool) -> bool:
    if queries.count > _MOST_ROWS:
        return False
    if is_masked:  # the kernels align the last query with the last key, and PyTorch the first two
        return queries.equals(keys)
    if queries is keys or (queries.shortest and keys.shortest):
        return True
    return np.array_equal(queries.host_lengths() > 0, keys.host_lengths() > 0)


_offsets: WeakKeyDictionary[Level, dict[torch.device, Tensor]] = WeakKeyDictionary()


def _offsets_of_filled_rows(t: Any) -> Tensor:
    """The int32 offsets without the empty rows, which some of the kernels mishandle."""
    level = t._rows()[-1]
    known = _offsets.setdefault(level, {}) if level.may_remember(str(t.device)) else {}
    if t.device not in known:
        with torch.inference_mode(False):  # autograd could not save an inference tensor later
            offsets = t._offsets[-1]
            if not level.shortest:
                offsets = from_host(np.unique(level.on_host()), t.device)
            known[t.device] = offsets.to(t.device, torch.int32)
    return known[t.device]
