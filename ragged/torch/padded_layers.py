"""`map_padded`, which runs any layer that takes padded batches on ragged tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .length_classes import LengthClasses, length_classes
from .wrap_arguments import Parts, moved_error


@torch.compiler.disable  # type: ignore[untyped-decorator]
def map_padded(function: Callable[..., Any], *tensors: Any, per_row: bool = False) -> Any:
    """Run a layer that takes a padded batch and its mask, with almost no padding.

    Rows of similar length are padded together with zeros, and ``function(*padded, mask)`` is called
    for each such group. ``mask`` has shape ``(rows, width)``, and is true at the real items of the
    first tensor, which must be ragged. Other ragged tensors may have other lengths. Dense tensors
    must have one entry for each row, and are grouped too. The function must not change its
    arguments in place.

    The result, or each member of a tuple of results, has the rows of the first tensor. With
    ``per_row``, it has one entry for each row instead; an empty row then reaches the function as
    one step of padding.

    >>> import torch
    >>> def centred(x, mask):
    ...     return x - x.sum(1, keepdim=True) / mask.sum(1, keepdim=True)
    >>> ragged.torch.map_padded(centred, ragged.torch.tensor([[2.0, 4.0], [], [5.0]])).tolist()
    [[-1.0, 1.0], [], [0.0]]
    """
    first: Any = tensors[0] if tensors else None
    if not isinstance(tensors[0] if tensors else None, Parts):
        raise TypeError("The first tensor of map_padded must be a RaggedTensor.")
    plan = length_classes([x for x in tensors if isinstance(x, Parts)])
    arguments = _grouped(plan, tensors)
    masks = _own_masks(plan, first.device)
    # Empty rows are left out, as a layer may give NaN there, which would spoil its gradients. If
    # all rows are empty, one call with no rows gives the shape of the result.
    used = [per_row or longest[0] > 0 for longest in plan.longest]
    results = [
        function(*group, mask) if is_used else None
        for *group, mask, is_used in zip(*arguments, masks, used, strict=True)
    ]
    model = next((x for x in results if x is not None), None)
    if model is None:
        group = [each[0] for each in (*arguments, masks)]
        model = function(*[x[:0] if getattr(x, "ndim", 0) else x for x in group])

    def assembled(member: Callable[[Any], Tensor]) -> Any:
        parts = [None if x is None else member(x) for x in results]
        if per_row:
            return _per_row_result(plan, parts, first)
        return _ragged_result(plan, parts, member(model), first)

    if isinstance(model, (tuple, list)):
        return tuple(assembled(lambda x, i=i: x[i]) for i in range(len(model)))  # type: ignore[misc]
    return assembled(lambda x: x)


def _grouped(plan: LengthClasses, tensors: Sequence[Any]) -> list[Sequence[Any]]:
    """For each of `tensors`, its value in each class."""
    grouped: list[Sequence[Any]] = []
    operand, rows = 0, sum(plan.counts)
    for x in tensors:
        if isinstance(x, Parts):
            if x._moved_by < 0:
                raise moved_error(x)
            grouped.append([p.movedim(1, 1 + x._moved_by) for p in plan.pad(x._values, operand)])
            operand += 1
        elif not (torch.is_tensor(x) and x.ndim):
            grouped.append([x] * len(plan.counts))
        elif len(x) == rows:
            grouped.append(plan.split_rows(x))
        else:
            raise ValueError(
                f"A dense tensor must have one entry for each of the {rows} rows, but its shape is "
                f"{tuple(x.shape)}. Let the function refer to a shared tensor directly."
            )
    return grouped


def _own_masks(plan: LengthClasses, device: torch.device) -> list[Tensor]:
    """Masks that the user's function may keep or change."""
    return [
        torch.ones((count, width), dtype=torch.bool, device=device)
        if mask is None
        else mask.clone()
        for mask, count, width in zip(plan.masks(), plan.counts, plan.widths(), strict=True)
    ]


def _per_row_result(plan: LengthClasses, parts: Sequence[Any], like: Any) -> Any:
    for part, count in zip(parts, plan.counts, strict=True):
        if part.shape != (count, *parts[0].shape[1:]):
            raise ValueError(
                f"With per_row, the function must give one entry of a fixed shape for each row, "
                f"but it gave shape {tuple(part.shape)} for {count} rows."
            )
    result = plan.join_rows(parts)
    outer = like._rows()[:-1]
    return like._of(result, like._offsets[:-1], outer) if outer else result


def _ragged_result(plan: LengthClasses, parts: Sequence[Any], model: Tensor, like: Any) -> Any:
    axis, padded = 1 + like._moved_by, []
    item = (*model.shape[1:axis], *model.shape[axis + 1 :])
    for part, count, width in zip(parts, plan.counts, plan.widths(), strict=True):
        if part is None:  # the sum is over no elements, and keeps the result in autograd's graph
            padded.append(model[:0].sum().expand(count, width, *item).to(model.dtype))
        elif part.shape == (count, *item[: axis - 1], width, *item[axis - 1 :]):
            padded.append(part.movedim(axis, 1))
        else:
            raise ValueError(
                f"The function must keep the {count} rows on axis 0 and the {width} steps on axis "
                f"{axis}, but it gave shape {tuple(part.shape)}. For one entry for each row, pass "
                "per_row=True."
            )
    return like._like(plan.unpad(padded), like._moved_by)
