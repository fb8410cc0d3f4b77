"""Temporarily replaces a Hugging Face model's attention with one that keeps packed rows apart.

The rows of a batch are *packed* end to end into one sequence, so a query must see only the keys of
its own row. A model's config names two functions: one builds the attention mask, and the other
computes attention. This module replaces both for the duration of a call.

The replacement mask is a `Pattern`, which describes the mask matrix without building it. The model
passes it to each layer, so a layer that gradient checkpointing runs again in the backward pass
still knows where the rows end.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from ..handlers.attention import attend
from ..ragged_tensor import RaggedTensor

# Keyword arguments that models pass to their attention function, and that are safe to ignore. That
# includes `is_causal` and `sliding_window`, because the mask decides which keys a query sees, as it
# does in the model's own attention.
_IRRELEVANT = frozenset(
    {
        *("is_causal", "sliding_window", "position_ids", "cache_position", "deterministic"),
        *("use_cache", "return_dict", "output_attentions", "output_hidden_states"),
        *("output_router_logits", "num_items_in_batch", "logits_to_keep"),
    }
)
_FEATURES = {
    "softcap": "soft-capping",
    "s_aux": "sinks",
    "position_bias": "a position bias",
}
_OWN_MIXING = (
    "it does not mix tokens through transformers' AttentionInterface, so packed rows would leak "
    "into each other"
)


class PackingError(ValueError):
    """Packing would change the model's results, compared with running each row alone."""

    @classmethod
    def because(cls, reason: str) -> PackingError:
        return cls(
            f"padding_free cannot run this model: {reason}. To run it with little padding, call "
            "it inside ragged.torch.map_padded, and pass the mask as its attention_mask."
        )


@dataclass
class PackedCall:
    """One call of a model on packed rows."""

    rows: RaggedTensor
    arguments: Collection[str]  # the names of the model's arguments, which it may pass on
    has_attended: bool = False


@dataclass(frozen=True)
class Pattern:
    """Replaces an attention mask, and says which keys each query sees.

    `window` is as in `attend`. `is_exact` is whether `is_causal` and `window` reproduce the model's
    own mask.
    """

    call: PackedCall
    is_causal: bool
    window: int | None
    is_exact: bool  # checked only on use, as a model may build a mask that no layer uses

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> Any:
        if _current.get() is not None:
            raise PackingError.because(_OWN_MIXING)
        raise RuntimeError(
            "A layer of a padding-free model was run again after the call, as by checkpointing "
            "from outside. Use the model's own gradient_checkpointing_enable() instead."
        )


_current: ContextVar[PackedCall | None] = ContextVar("packed_call", default=None)


def _transformers() -> Any:
    """Import transformers dynamically, so that type checkers do not spend minutes reading it."""
    return import_module("transformers")


def _pattern_of(call: PackedCall, sees: Callable[..., Tensor], size: int | None) -> Pattern:
    """Work out the `Pattern` of the transformers mask function `sees`.

    ``sees(batch, head, query, key)`` tells whether a query position may attend to a key position.
    `size` is the model's sliding window, or None.
    """
    zero, one = torch.arange(2, device="cpu")
    is_causal = not sees(zero, zero, zero, one)
    # In transformers, the size of a bidirectional window does not count the query itself.
    window = size if size is None or is_causal else size + 1

    # To take linear time, compare the pattern with `sees` only at the keys where a pattern can
    # change: beside the query, at the ends of its window, and at the ends of the sequence.
    length = max(call.rows.max_length, 2 * (window or 1)) + 2
    reach = window or length
    steps = [0, 1, reach - 1, reach, length]
    queries = torch.arange(length, device="cpu")[:, None]
    keys = (queries + queries.new_tensor([*steps, *[-x for x in steps]])).clamp(0, length - 1)
    wanted = (queries - keys).abs() < reach
    if is_causal:
        wanted &= keys <= queries
    is_exact = bool((sees(zero, zero, queries, keys) == wanted).all())
    return Pattern(call, is_causal, window, is_exact)


def _mask(own: str, **arguments: Any) -> Any:
    call = _current.get()
    if call is None:  # another thread is making a padded call
        build = _transformers().AttentionMaskInterface().get(own)
        return build and build(**arguments)
    if arguments.get("use_vmap"):
        raise PackingError.because("it adds a rule of its own to its attention mask")
    return _pattern_of(call, arguments["mask_function"], arguments.get("local_size"))


def _attention(own: str, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    mask = args[3] if len(args) > 3 else kwargs.get("attention_mask")
    if isinstance(mask, Pattern):
        return _packed_attention(*args, **kwargs), None
    if _current.get() is not None:
        raise PackingError.because("it builds its attention mask itself, or has none")
    # Another thread is making a padded call. Each model's file has its own eager attention.
    function = _transformers().AttentionInterface().get(own)
    function = function or sys.modules[type(module).__module__].eager_attention_forward
    return function(module, *args, **kwargs)


def _packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Pattern,
    dropout: float = 0.0,
    scaling: float | None = None,
    **others: Any,
) -> Tensor:
    """Attend within each row, from ``(1, heads, tokens, d)`` to ``(1, tokens, heads, d)``."""
    pattern, call = attention_mask, attention_mask.call
    if not pattern.is_exact:
        raise PackingError.because("its attention is not full, causal or a sliding window")
    for name, x in others.items():
        if x is not None and name not in _IRRELEVANT and name not in call.arguments:
            feature = _FEATURES.get(name, "an argument that is not known here")
            raise PackingError.because(f"its attention has {feature} ({name})")
    if any(x.shape[::2] != (1, len(call.rows.data)) for x in (query, key, value)):
        raise PackingError.because("it attends to other things than its tokens, such as a prefix")
    call.has_attended = True
    result = attend(
        *[call.rows._like(x.squeeze(0).transpose(0, 1), 1) for x in (query, key, value)],
        dropout_p=dropout,
        is_causal=pattern.is_causal,
        scale=scaling,
        enable_gqa=query.shape[1] != key.shape[1],
        window=pattern.window,
    )
    return result.data.unsqueeze(0).contiguous()


@cache
def _register(own: str | None) -> str:
    """Register `_attention` and `_mask` with transformers, and return their registered name.

    `own` names the model's original attention implementation, which calls that are not packed still
    use.
    """
    name = f"ragged_{own}"
    _transformers().AttentionInterface.register(name, partial(_attention, own or "eager"))
    _transformers().AttentionMaskInterface.register(name, partial(_mask, own or "eager"))
    return name


_lock = threading.Lock()
_originals: dict[tuple[int, str], tuple[Any, int]] = {}  # (original value, calls in progress)


@contextmanager
def _replaced(owner: Any, name: str, replace: Callable[[Any], Any]) -> Iterator[None]:
    """Replace an attribute until the last of any overlapping calls has ended."""
    key = id(owner), name
    with _lock:
        original, users = _originals.get(key, (getattr(owner, name), 0))
        if not users:
            setattr(owner, name, replace(original))
        _originals[key] = original, users + 1
    try:
        yield
    finally:
        with _lock:
            users = _originals.pop(key)[1] - 1
            if users:
                _originals[key] = original, users
            else:
                setattr(owner, name, original)


@contextmanager
def _our_attention(configs: Sequence[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for config in configs:
            # The public property would also overwrite the choices of nested configs.
            stack.enter_context(_replaced(config, "_attn_implementation_internal", _register))
        yield


def _checkpointing(configs: Sequence[Any], checkpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `checkpoint`, so that layers recomputed in the backward pass use packed attention too.

    The backward pass runs after `call_packed` has restored the model's own attention.
    """

    def with_our_attention(layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with _our_attention(configs):
            return layer(*args, **kwargs)

    return lambda layer, *args, **kwargs: checkpoint(
        partial(with_our_attention, layer), *args, **kwargs
    )


def call_packed(model: nn.Module, rows: RaggedTensor, arguments: dict[str, Any]) -> Any:
    """Call ``model(**arguments)``, whose single sequence consists of `rows` joined end to end."""
    modules = list(model.modules())
    found = {id(x): x for module in modules if (x := vars(module).get("config")) is not None}
    configs = [x for x in found.values() if isinstance(x, _transformers().PretrainedConfig)]
    call, hook = PackedCall(rows, set(arguments)), "_gradient_checkpointing_func"
    with ExitStack() as stack:
        stack.callback(_current.reset, _current.set(call))
        stack.enter_context(_our_attention(configs))
        for module in modules:
            if hook in vars(module):
                stack.enter_context(_replaced(module, hook, partial(_checkpointing, configs)))
        output = model(**arguments)
    # In training, LayerDrop may skip every layer.
    if not call.has_attended and not model.training:
        raise PackingError.because(_OWN_MIXING)
    return output
