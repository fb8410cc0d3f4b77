"""Turns a dataset's examples into a batch, and a batch into a language model's arguments."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import default_collate

from ..arrays.ragged_array import RaggedArray
from .dynamo import run_eagerly
from .from_rows import tensor
from .ragged_tensor import RaggedTensor

_IGNORED_LABEL = -100  # PyTorch's cross-entropy skips this label by default


def _is_text(rows: Any) -> bool:
    if isinstance(rows, (list, tuple)):
        return any(_is_text(row[:1] if isinstance(row, list) else row) for row in rows)
    return isinstance(rows, (str, bytes))


def _collate_field(name: Any, column: Any) -> Any:
    try:
        return collate(column)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"The field {name!r} cannot be collated: {error}") from error


def collate(examples: Sequence[Any] | Mapping[Any, Any]) -> Any:
    """A ``collate_fn``: sequences become a :class:`RaggedTensor`, and scalars a tensor.

    Dicts and tuples are collated field by field, and strings stay in a list. ``examples`` may also
    be a whole batch, such as the dict of columns that indexing a dataset with a list returns.

    >>> ragged.torch.collate([{"ids": [2, 7], "label": 1}, {"ids": [5], "label": 0}])
    {'ids': RaggedTensor([[2, 7], [5]], dtype=torch.int64), 'label': tensor([1, 0])}
    """
    if isinstance(examples, (RaggedArray, RaggedTensor)):
        return tensor(examples)
    if isinstance(examples, Mapping):  # a whole batch, which a dataset read in one call
        return {name: _collate_field(name, column) for name, column in examples.items()}
    examples = list(examples)
    first = examples[0] if examples else []
    if isinstance(first, Mapping):
        return {name: _collate_field(name, [x[name] for x in examples]) for name in first}
    if isinstance(first, tuple):
        fields = [collate(field) for field in zip(*examples, strict=True)]
        return getattr(type(first), "_make", tuple)(fields)
    if isinstance(first, (str, bytes)) or (not hasattr(first, "shape") and _is_text(examples)):
        return examples
    is_sequence = isinstance(first, Sequence) or bool(getattr(first, "shape", ()))
    return tensor(examples) if is_sequence else default_collate(examples)


def _packed_fields(ids: RaggedArray, targets: RaggedArray) -> tuple[Any, Any, Any, int]:
    """The labels and positions as batches of one, the int32 offsets, and the longest length."""
    _, offsets, longest = ids.varlen()
    labels = targets.shift_left().shift_right(fill=_IGNORED_LABEL)
    return labels._nested.data[None], ids.positions()._nested.data[None], offsets, longest


def _warn_if_transformers_ignores_packing() -> None:
    version = getattr(sys.modules.get("transformers"), "__version__", None)
    if version is not None and tuple(map(int, version.split(".")[:2])) < (4, 53):
        warnings.warn(
            f"transformers {version} lets packed examples attend to each other, unless the model "
            "uses FlashAttention. Upgrade to transformers 4.53 or later.",
            stacklevel=3,
        )


def packed_inputs(tokens: Any, labels: Any = None) -> dict[str, Any]:
    """The keyword arguments of a Hugging Face causal model, for one batch with no padding.

    Each innermost row is one example. ``labels`` default to the tokens. They are not shifted,
    because the model does that, and the first label of each example is replaced by -100.

    The examples stay separate only if the model mixes tokens by attention alone, counts positions
    from 0 and reads them from ``position_ids``, as Llama and GPT-2 do. RoBERTa, Bloom and Mamba
    do not. Unless the model uses FlashAttention, it also takes transformers 4.53 or later.
    :func:`padding_free` checks the model for you, serves encoders too, and builds no mask over
    all pairs of tokens, so prefer it unless a trainer must call the model itself.

    >>> inputs = ragged.torch.packed_inputs(ragged.torch.tensor([[2, 7], [5, 1, 8]]))
    >>> inputs["labels"], inputs["position_ids"]
    (tensor([[-100,    7, -100,    1,    8]]), tensor([[0, 1, 0, 1, 2]]))
    """
    _warn_if_transformers_ignores_packing()
    ids = tensor(tokens, torch.int64)
    targets = ids if labels is None else tensor(labels, torch.int64, device=ids.device)
    if ids.data.ndim > 1 or (
        targets is not ids and (targets.ndim, targets.lod) != (ids.ndim, ids.lod)
    ):
        raise ValueError("tokens and labels must be scalars, in rows of the same lengths.")
    masked_labels, positions, offsets, longest = run_eagerly(
        RaggedTensor, _packed_fields, (ids, targets), {}
    )
    return {
        "input_ids": ids.data.unsqueeze(0),
        "labels": masked_labels,
        "position_ids": positions,
        "cu_seq_lens_q": offsets,
        "cu_seq_lens_k": offsets,
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": False,
    }
