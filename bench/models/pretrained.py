"""Hugging Face models on skewed lengths: MiniLM inference and a distilgpt2 fine-tuning step.

Below a scale of 0.1 the models are tiny and random, so that nothing is downloaded. Neither model
takes a jagged tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ragged.torch import RaggedTensor, padding_free

Contestants = dict[str, Callable[[], object]]
_PRETRAINED_FROM = 0.1
_TINY: Any = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def _model(loader: Any, name: str, tiny: Any, scale: float) -> Any:
    """The model in evaluation mode, since with dropout the contestants could not agree."""
    torch.manual_seed(0)
    model = loader.from_pretrained(name) if scale >= _PRETRAINED_FROM else loader.from_config(tiny)
    return model.eval()


def _batch(model: Any, rows: int, median: int, scale: float) -> tuple[Tensor, Tensor]:
    """Flat token ids, and the lengths of their rows."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(median), 0.7, max(round(rows * scale), 3))
    lengths = lengths.round().clip(2, 256).astype(np.int64)
    ids = rng.integers(model.config.vocab_size, size=lengths.sum())
    return torch.from_numpy(ids), torch.from_numpy(lengths)


def _padded(ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    padded = pad_sequence(list(ids.split(lengths.tolist())), batch_first=True)
    return padded, torch.arange(padded.shape[1]) < lengths[:, None]


def _share(lengths: Tensor) -> float:
    return float(lengths.double().mean() / lengths.max())


def _minilm(scale: float) -> Contestants:
    tiny = transformers.BertConfig(**_TINY, intermediate_size=32)
    model = _model(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2", tiny, scale)
    wrapped = padding_free(model)
    ids, lengths = _batch(model, 64, 24, scale)

    @torch.inference_mode()
    def ragged() -> Tensor:
        return wrapped(RaggedTensor.from_lengths(ids, lengths)).last_hidden_state.mean(dim=1)

    @torch.inference_mode()
    def padded() -> Tensor:
        rows, mask = _padded(ids, lengths)
        hidden = model(input_ids=rows, attention_mask=mask).last_hidden_state
        return (mask[:, None].to(hidden.dtype) @ hidden)[:, 0] / lengths[:, None]

    @torch.inference_mode()
    def loop() -> Tensor:
        rows = ids[None].split(lengths.tolist(), dim=1)
        return torch.cat([model(input_ids=row).last_hidden_state.mean(dim=1) for row in rows])

    return {"ragged": ragged, "padded": padded, "loop": loop, "share": lambda: _share(lengths)}


def _distilgpt2(scale: float) -> Contestants:
    tiny = transformers.GPT2Config(**_TINY, bos_token_id=0, eos_token_id=0)
    model = _model(transformers.AutoModelForCausalLM, "distilbert/distilgpt2", tiny, scale)
    wrapped = padding_free(model)
    ids, lengths = _batch(model, 8, 32, scale)

    def backward(loss: Tensor) -> Tensor:
        torch.autograd.grad(loss, list(model.parameters()))
        return loss.detach()

    def ragged() -> Tensor:
        rows = RaggedTensor.from_lengths(ids, lengths)
        return backward(wrapped(rows, labels=rows).loss)

    def padded() -> Tensor:
        rows, mask = _padded(ids, lengths)
        labels = rows.where(mask, -100)  # a causal model needs no mask for padding on the right
        return backward(model(input_ids=rows, labels=labels, use_cache=False).loss)

    def loop() -> Tensor:
        options = {"num_items_in_batch": len(ids) - len(lengths), "use_cache": False}
        rows = ids[None].split(lengths.tolist(), dim=1)
        losses = [model(input_ids=row, labels=row, **options).loss for row in rows]
        return backward(torch.stack(losses).sum())

    return {"ragged": ragged, "padded": padded, "loop": loop, "share": lambda: _share(lengths)}


CASES: dict[str, Callable[[float], Contestants]] = {
    "MiniLM inference, 64 rows": _minilm,
    "distilgpt2 fine-tuning, 8 rows": _distilgpt2,
}
