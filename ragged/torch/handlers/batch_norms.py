"""Batch, group and instance normalisation of ragged tensors of shape ``(B, C, None)``.

The statistics come from the real items only, so no padding distorts them.
"""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .table import handles


def _channels(name: str, t: Any) -> int:
    """Check that axis 1 is a fixed axis, and return its size. It is axis 1 of the flat data too."""
    if len(t._offsets) != 1 or t._moved_by < 1:
        raise ValueError(
            f"{name} needs its channels on axis 1, as in shape (B, C, None), not {t.shape}. For "
            "(B, None, C), pass t.transpose(1, 2)."
        )
    return t._values.shape[1]


@handles(functional.batch_norm, moved=True)
def _batch_norm(input: Any, *arguments: Any, **options: Any) -> Any:
    _channels("batch_norm", input)
    return input._like(functional.batch_norm(input._values, *arguments, **options), input._moved_by)


def _by_own_statistics(
    t: Any, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise each row of `t` by its own mean and variance in each group of channels.

    Return the normalised flat data, in float32 or wider, and those means and variances.
    """
    if not t.dtype.is_floating_point:
        raise TypeError(f"Normalising needs floats, not {t.dtype}. Convert them with t.float().")
    shape = t._values.shape
    wide = t._values.to(torch.promote_types(t.dtype, torch.float32))
    x = t._like(wide.reshape(shape[0], groups, prod(shape[1:]) // groups))

    def mean_of(rows: Any) -> Tensor:
        return t._like(rows._values.mean(2)).mean(axis=1, fill=0)

    mean = mean_of(x)
    centred = x - mean[:, None, :, None]
    variance = mean_of(centred * centred)
    values = (centred * (variance + eps).rsqrt()[:, None, :, None])._values.reshape(shape)
    per_channel = (shape[1], *[1] * (len(shape) - 2))
    if weight is not None:
        values = values * weight.reshape(per_channel)
    if bias is not None:
        values = values + bias.reshape(per_channel)
    return values, mean, variance


@handles(functional.group_norm, moved=True)
def _group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    channels = _channels("group_norm", input)
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"num_groups must divide the {channels} channels, but is {num_groups}.")
    values = _by_own_statistics(input, num_groups, weight, bias, eps)[0]
    stays_wide = input.is_cuda and torch.is_autocast_enabled("cuda")  # as in PyTorch
    return input._like(values if stays_wide else values.to(input.dtype), input._moved_by)


@handles(functional.instance_norm, moved=True)
def _instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    channels = _channels("instance_norm", input)
    if not use_input_stats:
        return _batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    values, mean, variance = _by_own_statistics(input, channels, weight, bias, eps)
    if running_mean is not None or running_var is not None:
        sizes = input._offsets[0].diff()[:, None] * prod(values.shape[2:])
        _update(running_mean, mean.detach(), sizes > 1, momentum)
        _update(running_var, variance.detach() * sizes / (sizes - 1), sizes > 1, momentum)
    return input._like(values.to(input.dtype), input._moved_by)


def _update(running: Tensor | None, of_rows: Tensor, counted: Tensor, momentum: float) -> None:
    """Move `running` towards the mean of `of_rows` over the `counted` rows, if there are any."""
    if running is not None:
        changes = torch.where(counted, of_rows - running, 0)
        running.add_(momentum * changes.sum(0) / counted.sum().clamp_min(1))
