"""`padding_free`, which wraps a Hugging Face model to take ragged token ids without padding."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from ..ragged_tensor import RaggedTensor
from .packing import checked_inputs, run_packed, token_ids
from .probe import probe

_LOSSES = ("loss", "aux_loss")


class PaddingFree(nn.Module):
    """A Hugging Face model that takes ragged token ids. See `padding_free`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._findings = probe(model)
        self.model = model
        self.training = model.training

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if not hasattr(self.__dict__.get("_modules", {}).get("model"), name) or name[0] == "_":
                raise
        raise AttributeError(
            f"The wrapper from padding_free has no {name!r}. The original model is its attribute "
            f"'model', so use .model.{name}."
        )

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(
        self, input_ids: Any, labels: Any = None, *, return_dict: bool = True, **inputs: Any
    ) -> Any:
        if labels is not None and not self._findings.takes_labels:
            raise TypeError(
                "This model takes no labels here, because it has no cross-entropy loss over its "
                "tokens. Compute the loss from its ragged outputs."
            )
        ids = token_ids(self.model, input_ids)
        inputs = checked_inputs(ids, {"labels": labels, **inputs})
        packed = run_packed(self.model, ids, inputs, self._findings.shifts_labels)

        # Any other output, such as `pooler_output`, would treat all the rows as one sequence, so it
        # is dropped.
        names = [*_LOSSES, *self._findings.per_token, "hidden_states"]
        output = type(packed)(**{name: packed[name] for name in packed if name in names})
        for name in self._findings.per_token:
            output[name] = _unpacked(ids, packed[name])
        if "hidden_states" in packed:
            output["hidden_states"] = tuple(_unpacked(ids, x) for x in packed["hidden_states"])
        return output if return_dict else output.to_tuple()


def _unpacked(ids: RaggedTensor, packed: Tensor) -> RaggedTensor:
    # Unlike indexing, `squeeze` makes no copy of the logits in the backward pass.
    values = packed.squeeze(0) if len(ids.data) else packed[0, :0]
    return ids.to(values.device).with_data(values)


def padding_free(model: nn.Module) -> PaddingFree:
    """Wrap a Hugging Face text model as a module that takes ragged token ids, and pads nothing.

    Call the module with ``input_ids``, and optionally ``labels`` and other inputs that have a value
    for each token, such as ``token_type_ids``. Each may be a :class:`RaggedTensor`, an array or a
    tokenizer's lists, and each innermost row is one example. As usual in transformers, pass the
    labels unshifted.

    The result is the model's usual output, in which ``last_hidden_state``, ``logits`` and
    ``hidden_states`` are ragged, and ``loss`` equals the loss that the padded batch would give.
    Outputs for a whole sequence, such as ``pooler_output``, are left out.

    The wrapper keeps the original model in its ``model`` attribute, and shares its parameters.
    Calling the original model, its ``generate`` and its gradient checkpointing all work as before.
    ``padding_free`` needs transformers 5.

    The wrapper *packs* the rows, which means joining them into one sequence. To test that,
    ``padding_free`` runs a few short rows through the model, both packed and one at a time. It
    raises a ``ValueError``, which gives the reason, for a model whose results packing would change:

    - one that mixes tokens outside transformers' ``AttentionInterface``, as Bloom and Mamba do;
    - one whose attention has soft-capping, sinks, a position bias or chunks;
    - one whose rotary scaling depends on the length (``dynamic`` and ``longrope``);
    - an encoder-decoder, or a head that classifies whole sequences. Wrap the ``base_model`` of
      such a classifier, and apply the head yourself.

    >>> import transformers
    >>> config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8)
    >>> model = ragged.torch.padding_free(transformers.GPT2LMHeadModel(config))
    >>> ids = ragged.torch.tensor([[2, 7], [], [5, 1, 8]])
    >>> output = model(ids, labels=ids)
    >>> output.logits.shape, output.loss.shape
    ((3, None, 50257), torch.Size([]))
    """
    if not isinstance(model, nn.Module) or not hasattr(model, "main_input_name"):
        raise TypeError(
            f"padding_free takes a model from transformers, not a {type(model).__name__}. If the "
            "model is inside another module, such as DistributedDataParallel, wrap the model first."
        )
    return PaddingFree(model)
