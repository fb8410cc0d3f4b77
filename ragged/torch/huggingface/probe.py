"""Tests whether a Hugging Face model can run on *packed* rows, joined into one sequence.

The probe runs three short rows of random tokens through the model, first packed and then each row
alone, and compares the results.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ragged_tensor import RaggedTensor
from .attention import PackingError
from .packing import IGNORED_LABEL, run_packed

_LENGTHS = [5, 7, 3]
_FLOAT32_TOLERANCE = 1e-3


class Findings(NamedTuple):
    """What the probe has learned about a model that can be packed."""

    per_token: list[str]  # the outputs that have an entry for each token
    takes_labels: bool  # whether its loss is a cross-entropy over tokens
    shifts_labels: bool  # whether each token predicts the label of the next


def probe(model: Any) -> Findings:
    """Raise `PackingError` unless the model can be packed. The model is left as it was."""
    _check_settings(model)
    device = next(model.parameters()).device
    vocabulary = model.config.get_text_config().vocab_size
    generator = torch.Generator().manual_seed(0)
    flat = torch.randint(vocabulary, (sum(_LENGTHS),), generator=generator, device="cpu")
    ids = RaggedTensor.from_lengths(flat.to(device), _LENGTHS)
    with _undisturbed(model, device):
        try:
            packed = run_packed(model, ids, {})
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError) as error:
            reason = f"it fails on packed rows with our attention ({type(error).__name__}: {error})"
            raise PackingError.because(reason) from error
        alone = [_alone(model, row) for row in ids.data.split(_LENGTHS)]
        names = [name for name in packed if _is_per_token(packed, alone, name)]
        if not names:
            raise PackingError(
                "padding_free cannot run this model: its head gives one result for a whole "
                "sequence, which would be that of all rows together. Wrap model.base_model, and "
                "apply the head to first_valid() or last_valid() of its last_hidden_state."
            )
        _check_for_leaks(model, ids, names)
        unplaced = run_packed(model, ids, {"position_ids": ids * 0})
        for name in names:
            # If zeroing position_ids changes nothing, the model may take its positions from
            # elsewhere. Use the strict float32 tolerance then, whatever its dtype.
            is_suspect = torch.equal(unplaced[name], packed[name])
            tolerance = _FLOAT32_TOLERANCE if is_suspect else _tolerance(packed[name])
            wanted = torch.cat([x[name] for x in alone], dim=1)
            _check_against_alone(name, packed[name], wanted, tolerance)
        # A model declares no support for "sdpa" when its attention has a feature that only its
        # eager implementation provides.
        if not model._supports_sdpa:
            raise PackingError.because("its attention is more than scaled dot-product attention")
        if "logits" not in names:
            return Findings(names, False, False)
        return Findings(names, *_probe_labels(model, ids, packed["logits"]))


def _check_settings(model: Any) -> None:
    """Refuse settings that take effect only on long sequences, which the short probe would miss."""
    if model.config.is_encoder_decoder or model.main_input_name != "input_ids":
        raise PackingError.because("its input is not one sequence of token ids")
    for module in model.modules():
        kinds = vars(module).get("rope_type", "")
        for kind in kinds.values() if isinstance(kinds, dict) else [kinds]:
            if "dynamic" in str(kind) or kind == "longrope":
                raise PackingError.because(
                    f"its rotary scaling ({kind}) depends on the longest row of the batch"
                )
        if vars(module).get("attn_temperature_tuning"):
            raise PackingError.because(
                "its attention temperature depends on a token's place in the packed sequence"
            )


@contextmanager
def _undisturbed(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Run in evaluation mode, and then restore the modes, the buffers and the random state."""
    modes = {module: module.training for module in model.modules()}
    buffers = [
        (module, name, x, x.to("cpu", copy=True))
        for module in modes
        for name, x in module.named_buffers(recurse=False)
    ]
    gpus = [device] if device.type == "cuda" else []
    with torch.no_grad(), torch.random.fork_rng(gpus), torch.autocast(device.type, enabled=False):
        try:
            for module in modes:
                module.training = False  # `eval` can do more, such as merging adapters
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode
            for module, name, x, before in buffers:
                setattr(module, name, x)
                if not torch.equal(x.cpu(), before):
                    x.copy_(before)


def _alone(model: nn.Module, row: Tensor, **inputs: Any) -> Any:
    ids = row[None]
    mask = torch.ones_like(ids)
    return model(input_ids=ids, attention_mask=mask, use_cache=False, return_dict=True, **inputs)


def _is_per_token(packed: Any, alone: list[Any], name: str) -> bool:
    return all(
        torch.is_tensor(x := output.get(name)) and x.shape[:2] == (1, length)
        for output, length in zip([packed, *alone], [sum(_LENGTHS), *_LENGTHS], strict=True)
    )


def _check_for_leaks(model: Any, ids: RaggedTensor, names: list[str]) -> None:
    """Raise if the first or last row affects the middle row's outputs.

    The embeddings of those two rows are set to NaN, which reveals even a leak that is smaller than
    rounding error.
    """
    middle = ids.row_ids().data == 1

    def spoil(module: nn.Module, args: Any, embedded: Tensor) -> Tensor:
        return embedded.masked_fill(~middle[:, None].to(embedded.device), torch.nan)

    with model.get_input_embeddings().register_forward_hook(spoil):
        output = run_packed(model, ids, {})
    if any(output[name][0, middle.to(output[name].device)].isnan().any() for name in names):
        raise PackingError.because(
            "it also mixes tokens outside attention, as a convolution or a recurrence does, so "
            "packed rows would leak into each other"
        )


def _tolerance(model_output: Tensor) -> float:
    """The relative error that rounding can explain. A GPU may use TF32, with a 10-bit mantissa."""
    least = _FLOAT32_TOLERANCE if model_output.device.type == "cpu" else 1e-2
    return max(torch.finfo(model_output.dtype).eps ** 0.5, least)


def _check_against_alone(name: str, packed: Tensor, alone: Tensor, tolerance: float) -> None:
    error = float((packed - alone).float().norm() / alone.float().norm().clamp(min=1e-30))
    if not error <= tolerance:
        raise PackingError.because(
            f"its output {name!r} differs by {error:.1%} between packed rows and each row alone, "
            "as happens when a model does not take its positions from position_ids"
        )


def _probe_labels(model: Any, ids: RaggedTensor, logits: Tensor) -> tuple[bool, bool]:
    """Whether the model's loss is a cross-entropy over tokens, and whether it shifts the labels."""
    if logits.ndim != 3:
        return False, False
    # Give the model a single label. The loss then shows whose logits were compared with that label:
    # those of the token at the same position, or those of the token before it.
    row, place = ids.data[: _LENGTHS[0]], 2
    scores = logits[0].float().log_softmax(1)
    label = int((scores[place] - scores[place - 1]).abs().argmax())
    labels = torch.full_like(row, IGNORED_LABEL)
    labels[place] = label
    has_router = getattr(model.config, "output_router_logits", False)  # which adds to the loss
    options = {"output_router_logits": False} if has_router else {}
    loss = _alone(model, row, labels=labels[None], **options).get("loss")
    if loss is None:
        return False, False
    own, shifted = (abs(float(loss) + float(scores[i, label])) for i in (place, place - 1))
    return min(own, shifted) <= _tolerance(logits) * max(float(loss), 1), shifted < own
