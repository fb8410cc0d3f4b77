"""The connectionist temporal classification (CTC) loss, for ragged inputs or ragged targets.

Rows of similar length are padded together as a *length class*, and PyTorch's dense loss runs once
for each class.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..length_classes import Policy, length_classes
from ..wrap_arguments import Parts
from .table import handles

# PyTorch's kernels skip padding, so padding costs little time. The length classes can be wide, as
# they only have to limit memory use.
_POLICY = Policy(2, float("inf"), 1024)


@handles(functional.ctc_loss, moved=True, dense_input=True)
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Ragged `log_probs` have shape ``(B, None, C)``, or ``(None, B, C)`` like PyTorch's own."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}.")
    log_probs, targets = _as_ragged(log_probs, targets, input_lengths, target_lengths)
    plan = length_classes([log_probs, targets], _POLICY)
    labels = targets._values.to(log_probs.device, torch.int64)
    if len(log_probs):
        groups = zip(plan.pad(log_probs._values), plan.pad(labels, 1), plan.lengths, strict=True)
        options = blank, "none", zero_infinity
        parts = [
            functional.ctc_loss(x.transpose(0, 1), y, n[:, 0].tolist(), n[:, 1].tolist(), *options)
            for x, y, n in groups
        ]
        losses = plan.join_rows(parts)
    else:  # PyTorch refuses a batch with no rows
        losses = log_probs._values.sum(1)
    if reduction == "mean":
        return (losses / targets.lengths.to(losses.device).clamp_min(1)).mean()
    return losses.sum() if reduction == "sum" else losses


def _as_ragged(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any) -> Any:
    """Return `log_probs` and `targets` as ragged tensors, cut to the given lengths."""
    kind: Any = type(log_probs if isinstance(log_probs, Parts) else targets)
    if log_probs.ndim != 3 or log_probs.shape[2] is None:
        raise ValueError(f"ctc_loss needs log_probs of shape (B, None, C), not {log_probs.shape}.")
    if isinstance(log_probs, Parts):
        log_probs = _cut(log_probs._unmoved(), input_lengths, "input_lengths")
    else:
        log_probs = kind.from_padded(log_probs.transpose(0, 1), _given(input_lengths, "input"))
    if isinstance(targets, Parts):
        targets = _cut(targets, target_lengths, "target_lengths")
    else:
        make = kind.from_lengths if targets.ndim == 1 else kind.from_padded
        targets = make(targets, _given(target_lengths, "target"))
    if targets.ndim != 2 or (targets.dtype.is_floating_point and targets.numel()):
        raise ValueError(
            f"ctc_loss needs integer targets of shape (B, None), not {targets.dtype} of shape "
            f"{targets.shape}."
        )
    return log_probs, targets


def _given(lengths: Any, name: str) -> Any:
    if lengths is None:
        raise TypeError(f"ctc_loss needs {name}_lengths, because the {name}s are a dense tensor.")
    return lengths


def _cut(t: Any, lengths: Any, name: str) -> Any:
    if lengths is None:
        return t
    given, own = torch.as_tensor(lengths).cpu().numpy(), t._rows()[0].host_lengths()
    if given.shape != own.shape or (given < 0).any() or (given > own).any():
        raise ValueError(
            f"{name} must have one entry for each of the {len(own)} rows, from 0 to that row's "
            "length. Pass None to use the rows' own lengths."
        )
    return t if np.array_equal(given, own) else t.head(given)
