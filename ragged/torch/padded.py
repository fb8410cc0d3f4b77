"""The operators of :mod:`ragged.padded` on tensors, with gradients."""

from __future__ import annotations

from typing import Any

import torch

from .. import padded
from .dynamo import run_eagerly
from .wrap_arguments import Parts

__all__ = ["last_output", "last_valid", "reverse_sequence", "shift_output", "shift_sequence"]


def reverse_sequence(
    x: torch.Tensor, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0
) -> torch.Tensor:
    """The same as :func:`ragged.padded.reverse_sequence`.

    >>> import torch
    >>> ragged.torch.padded.reverse_sequence(torch.tensor([[1], [2], [3]]), [2]).tolist()
    [[2], [1], [3]]
    """
    axes = {"batch_axis": batch_axis, "time_axis": time_axis}
    return run_eagerly(Parts, padded.reverse_sequence, (x, lengths), axes)


def shift_sequence(
    x: torch.Tensor, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0
) -> torch.Tensor:
    """The same as :func:`ragged.padded.shift_sequence`.

    >>> import torch
    >>> ragged.torch.padded.shift_sequence(torch.tensor([[1], [2], [3]]), [2]).tolist()
    [[0], [1], [2]]
    """
    axes = {"batch_axis": batch_axis, "time_axis": time_axis}
    return run_eagerly(Parts, padded.shift_sequence, (x, lengths), axes)


def shift_output(y: torch.Tensor, lengths: Any, *, reverse: bool = False) -> torch.Tensor:
    """The same as :func:`ragged.padded.shift_output`.

    >>> import torch
    >>> y = torch.tensor([1, 2, 3]).reshape(3, 1, 1)
    >>> ragged.torch.padded.shift_output(y, [2], reverse=True).flatten()
    tensor([2, 3, 0])
    """
    return run_eagerly(Parts, padded.shift_output, (y, lengths), {"reverse": reverse})


def last_output(y: torch.Tensor, lengths: Any, *, reverse: bool = False) -> torch.Tensor:
    """The same as :func:`ragged.padded.last_output`.

    >>> import torch
    >>> ragged.torch.padded.last_output(torch.tensor([1, 2, 3]).reshape(3, 1, 1), [2])
    tensor([[2]])
    """
    return run_eagerly(Parts, padded.last_output, (y, lengths), {"reverse": reverse})


def last_valid(
    x: torch.Tensor, lengths: Any, *, batch_axis: int = 0, time_axis: int = 1, fill: Any = 0
) -> torch.Tensor:
    """The same as :func:`ragged.padded.last_valid`.

    >>> import torch
    >>> ragged.torch.padded.last_valid(torch.tensor([[1, 2, 0], [4, 5, 6]]), [2, 3])
    tensor([2, 6])
    """
    options = {"batch_axis": batch_axis, "time_axis": time_axis, "fill": fill}
    return run_eagerly(Parts, padded.last_valid, (x, lengths), options)
