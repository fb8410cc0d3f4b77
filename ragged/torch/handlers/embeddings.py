"""Handlers for ragged integer ids: ``embedding``, ``embedding_bag`` and ``one_hot``.

As on a dense batch, ``scale_grad_by_freq`` counts the ids of the whole batch, and ``one_hot``
infers its number of classes from the whole batch.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from .pointwise import expanded_operand
from .table import handles


def _flat_ids(ids: Any) -> torch.Tensor:
    return ids._values.long() if ids._untyped else ids._values


@handles(functional.embedding, moved=True)
def _embedding(input: Any, weight: Any, *arguments: Any, **options: Any) -> Any:
    vectors = functional.embedding(_flat_ids(input), weight, *arguments, **options)
    return input._like(vectors, input._moved_by)


@handles(functional.one_hot, moved=True)
def _one_hot(input: Any, num_classes: int = -1) -> Any:
    return input._like(functional.one_hot(_flat_ids(input), num_classes), input._moved_by)


@handles(functional.embedding_bag)
def _embedding_bag(
    input: Any, weight: Any, offsets: Any = None, max_norm: float | None = None,
    norm_type: float = 2, scale_grad_by_freq: bool = False, mode: str = "mean",
    sparse: bool = False, per_sample_weights: Any = None, include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:  # fmt: skip
    """Each innermost row is a bag. As for dense 2-D ids, `include_last_offset` has no effect."""
    if offsets is not None:
        raise ValueError("The rows of ragged ids are the bags, so leave out offsets.")
    if input._values.ndim > 1:
        raise ValueError(
            f"embedding_bag needs ids whose last axis is ragged, not shape {input.shape}. Call "
            "embedding, and reduce its result along the axis of the bags."
        )
    if per_sample_weights is not None:
        per_sample_weights = expanded_operand(per_sample_weights, input)
    bags = functional.embedding_bag(
        _flat_ids(input), weight, input._offsets[-1], max_norm, norm_type, scale_grad_by_freq, mode,
        sparse, per_sample_weights, include_last_offset=True, padding_idx=padding_idx,
    )  # fmt: skip
    return input._of(bags, input._offsets[:-1]) if len(input._offsets) > 1 else bags
