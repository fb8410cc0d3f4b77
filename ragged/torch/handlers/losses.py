"""PyTorch's loss functions on ragged tensors.

Each runs on the flat data, so ``reduction="mean"`` averages over all the real items of the batch.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..internals import l1_loss_weight
from ..wrap_arguments import Parts, moved_error
from .axes import ragged_axis
from .pointwise import expanded_operand
from .table import handles

_ELEMENTWISE_LOSSES = (
    functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits,
    functional.gaussian_nll_loss, functional.hinge_embedding_loss, functional.huber_loss,
    functional.kl_div, functional.l1_loss, functional.margin_ranking_loss, functional.mse_loss,
    functional.poisson_nll_loss, functional.smooth_l1_loss, functional.soft_margin_loss,
)  # fmt: skip


def _elementwise_loss(function: Callable[..., Any]) -> Callable[..., Any]:
    """A handler for a loss that compares each element with its own target."""
    parameters = tuple(inspect.signature(function).parameters)
    loses_weight = function is functional.l1_loss and "weight" in parameters

    def handler(*arguments: Any, **options: Any) -> Any:
        named = {**{parameters[i]: x for i, x in enumerate(arguments)}, **options}
        if loses_weight and "weight" not in named and not torch.compiler.is_dynamo_compiling():
            named["weight"] = l1_loss_weight()
        like: Any = None
        for x in named.values():
            if isinstance(x, Parts) and (like is None or len(x._offsets) > len(like._offsets)):
                like = x
        flat = {
            name: expanded_operand(x, like) if isinstance(x, (Parts, Tensor)) else x
            for name, x in named.items()
        }
        if function is functional.kl_div and flat.get("reduction") == "batchmean":
            return function(**{**flat, "reduction": "sum"}) / len(like)
        loss = _l1_loss(**flat) if loses_weight else function(**flat)
        return like.with_data(loss) if loss.ndim else loss

    return handler


def _l1_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, **options: Any) -> Tensor:
    """Compute ``l1_loss`` and apply `weight` here, because PyTorch drops it when compiling."""
    if weight is None:
        return functional.l1_loss(input, target, **options)
    if options.get("size_average") is not None or options.get("reduce") is not None:
        raise TypeError("With a weight, give l1_loss reduction= instead of size_average or reduce.")
    errors = functional.l1_loss(input, target, reduction="none") * weight
    reduction = options.get("reduction", "mean")
    if reduction == "mean":
        return errors.sum() / weight.expand_as(errors).sum()
    if reduction not in ("none", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}.")
    return errors.sum() if reduction == "sum" else errors


def _class_loss(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a handler for a classification loss: ``cross_entropy`` or ``nll_loss``.

    The classes are the last axis, as in (B, None, C). If a transpose has moved the ragged axis
    after them, the classes are axis 1, where PyTorch expects them, as in (B, C, None).
    """
    name = function.__name__

    def handler(input: Any, target: Any, weight: Any = None, *rest: Any, **options: Any) -> Any:
        moved_by = ragged_axis(input) - len(input._offsets)
        if moved_by < 0:
            raise moved_error(input)
        _check_class_arguments(name, input, target, weight)
        class_axis = 1 if moved_by else -1
        without_classes = input._like(input._values.select(class_axis, 0), max(moved_by - 1, 0))
        if target.ndim == input.ndim:  # probabilities
            targets = expanded_operand(target, input).movedim(class_axis, 1)
        else:
            targets = expanded_operand(target, without_classes)
            if isinstance(target, Parts) and target._untyped:
                targets = targets.long()
        loss = function(input._values.movedim(class_axis, 1), targets, weight, *rest, **options)
        return without_classes.with_data(loss) if loss.ndim else loss

    return handler


def _check_class_arguments(name: str, input: Any, target: Any, weight: Any) -> None:
    if input._values.ndim == 1:
        raise ValueError(
            f"{name} needs a fixed axis of classes, and shape {input.shape} has none. If the items "
            "of a row are its classes, the losses are -log_probabilities.pick(target), where "
            "log_probabilities is logits.log_softmax(-1)."
        )
    if target.ndim not in (input.ndim - 1, input.ndim):
        raise ValueError(
            f"For an input of shape {input.shape}, {name} needs class indices with "
            f"{input.ndim - 1} axes or probabilities with {input.ndim}, not shape "
            f"{tuple(target.shape)}. For flat targets, use input.with_data(targets)."
        )
    if isinstance(weight, Parts):
        raise TypeError(
            f"The weight of {name} is dense, with one number for each class. To weight the items, "
            "pass reduction='none' and multiply the result."
        )


for _function in _ELEMENTWISE_LOSSES:
    handles(_function, moved=True, dense_input=True)(_elementwise_loss(_function))
for _over_classes in (functional.cross_entropy, functional.nll_loss):
    handles(_over_classes, moved=True)(_class_loss(_over_classes))
