"""Checks the ragged inputs of a Hugging Face model, and runs the model on them *packed*.

Packing joins all the rows end to end, as a batch of one sequence. The position ids restart at each
row, and attention.py keeps attention within each row.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from ..from_rows import tensor
from ..ragged_tensor import RaggedTensor
from .attention import call_packed

IGNORED_LABEL = -100
_REFUSED = {
    "output_attentions": "attention weights are never formed",
    "use_cache": "it keeps no cache",
    "past_key_values": "it keeps no cache",
    "cache": "it keeps no cache",
    "logits_to_keep": "that would count from the end of the last row only",
}


def token_ids(model: nn.Module, input_ids: Any) -> RaggedTensor:
    """`input_ids` as int64 rows. Lists and arrays go to the model's device."""
    is_tensor = isinstance(input_ids, (RaggedTensor, torch.Tensor))
    ids = tensor(input_ids, device=None if is_tensor else next(model.parameters()).device)
    if ids.data.ndim > 1 or (ids.dtype.is_floating_point and len(ids.data)):
        raise TypeError(
            f"input_ids must be rows of integers, not {ids.dtype} of shape {ids.shape}."
        )
    return tensor(ids, torch.int64)


def checked_inputs(ids: RaggedTensor, inputs: dict[str, Any]) -> dict[str, Any]:
    """Check the inputs other than `ids`, and convert per-token inputs to ragged tensors."""
    checked = {}
    for name, x in inputs.items():
        if x is None or (name in _REFUSED and isinstance(x, int) and not x):
            continue
        if name in _REFUSED:
            raise TypeError(
                f"A padding-free model takes no {name}, because {_REFUSED[name]}. Call the "
                "model itself for that."
            )
        is_rows = isinstance(x, (list, tuple)) or getattr(x, "ndim", 0) > 0
        checked[name] = _per_token(ids, name, x) if is_rows else x
    mask = checked.pop("attention_mask", None)  # a tokenizer gives one even when it does not pad
    if mask is not None and not mask.data.all():
        raise ValueError(
            "attention_mask hides some tokens, but a padding-free model attends to all of them. "
            "Tokenize without padding, or remove the hidden tokens from every input."
        )
    return checked


def _per_token(ids: RaggedTensor, name: str, x: Any) -> RaggedTensor:
    message = f"{name} must have one value for each token, in rows as long as those of input_ids."
    try:
        rows = tensor(x, device=ids.device)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if rows._moved_by or rows.lod != ids.lod:
        raise ValueError(message)
    is_integer = not (rows.dtype.is_floating_point or rows.dtype == torch.bool)
    return tensor(rows, torch.int64) if is_integer or not len(rows.data) else rows


def _positions(model: nn.Module, ids: RaggedTensor) -> RaggedTensor:
    """The position ids that the model would give to each row alone."""
    for module in model.modules():
        if hasattr(type(module), "create_position_ids_from_input_ids"):
            # RoBERTa and similar models number the positions from `padding_idx + 1`, and do not
            # count padding tokens.
            padding: Any = module.padding_idx
            counted = (ids != padding).long()
            return counted.cumsum(dim=-1) * counted + padding
    return ids.positions()


def run_packed(
    model: nn.Module, ids: RaggedTensor, inputs: dict[str, Any], shifts_labels: bool = False
) -> Any:
    """Run the model on all rows joined into one sequence, and return its output unchanged.

    If the rows have no tokens at all, the model runs on one placeholder token.
    """
    if shifts_labels and "labels" in inputs:
        # Ignore each row's first label. Otherwise the last token of a row would be trained to
        # predict the first token of the next row.
        labels = inputs["labels"].shift_left().shift_right(fill=IGNORED_LABEL)
        inputs = inputs | {"labels": labels}
    if not len(ids.data):  # a model needs at least one token, so pass one with an ignored label
        ids = tensor([[0]], device=ids.device)
        inputs = {
            name: ids + IGNORED_LABEL if name.endswith("labels") else x
            for name, x in inputs.items()
            if name.endswith("labels") or not isinstance(x, RaggedTensor)
        }
    inputs = {"input_ids": ids, "position_ids": _positions(model, ids), **inputs}
    arguments = {
        name: x.data.contiguous().unsqueeze(0) if isinstance(x, RaggedTensor) else x
        for name, x in inputs.items()
    }
    # Without a mask, transformers would guess the rows' ends from the positions.
    arguments["attention_mask"] = torch.ones_like(arguments["input_ids"])
    return call_packed(model, ids, arguments | {"use_cache": False, "return_dict": True})
