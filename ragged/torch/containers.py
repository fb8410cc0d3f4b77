"""Lets PyTorch's tools find the tensors inside a `RaggedTensor`, and put others in their place.

``torch.func`` and ``torch.export`` take it apart as a pytree. FSDP and DDP look inside dataclasses.
"""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils.weak import WeakIdKeyDictionary

from ..arrays.lod import LoD
from .guards import NO_VMAP, check_function_inputs
from .internals import (
    compiler_is_flattening_outputs,
    is_batched,
    is_called_by_graph_capture,
    outside_dispatch_modes,
    proxy_mode,
    pytree,
)
from .wrap_arguments import Parts


class Structure:
    """All of a ragged tensor but its data. It is no container, so tools leave the offsets alone."""

    __slots__ = ("items", "kind", "levels", "moved_by", "offsets", "untyped_as")

    def __init__(self, t: Any) -> None:
        self.kind, self.offsets, self.moved_by = type(t), t._offsets, t._moved_by
        self.untyped_as = t._values.dtype if t._untyped else None
        if is_dynamo_compiling():
            self.levels, self.items = None, t._values.shape[0]
        else:
            self.levels = t._rows()
            self.items = self.levels[-1].total

    def around(self, values: Any) -> Any:
        """A ragged tensor of `values`, which ``tree_map`` may have made any object."""
        made = self.kind._of(values, self.offsets, self.levels, self.moved_by)
        if not isinstance(values, torch.Tensor):
            return made
        if not values.ndim or values.shape[0] != self.items:
            raise ValueError(
                f"The rows hold {self.items} items, but the new data has shape "
                f"{tuple(values.shape)}."
            )
        if self.moved_by >= values.ndim:
            raise ValueError("The new data lacks the item axis that the ragged axis moved past.")
        if values.device != self.offsets[0].device:
            return self.kind.from_lod(values, LoD._of(made._rows()))._like(values, self.moved_by)
        made._untyped = values.dtype == self.untyped_as
        return made

    def _key(self) -> tuple[Any, ...]:
        return self.kind, self.moved_by, LoD._of(self.levels) if self.levels else id(self.offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> Any:
        """Pickle as a tensor whose items have no width, so that loading checks the offsets."""
        values = self.offsets[0].new_empty((self.items, *[0] * max(self.moved_by, 1)))
        return Structure, (self.around(values),)


@dataclass(repr=False, eq=False)
class Fields:
    """The dataclass fields that `RaggedTensor` declares, and that its constructor takes."""

    data: torch.Tensor
    _structure: Structure


def _flatten(t: Any) -> tuple[list[Any], Any]:
    """The data is the only leaf, except in a captured graph, which needs the offsets as inputs."""
    if is_dynamo_compiling():
        if compiler_is_flattening_outputs():
            return [t._values, t._offsets], operator.index(t._moved_by)
        return [t._values], Structure(t)
    check_function_inputs()
    if isinstance(t._values, torch.Tensor) and is_batched(t._values):
        raise RuntimeError(NO_VMAP)
    if is_called_by_graph_capture(sys._getframe(1)):
        return [t._values, _own_offsets(t)], int(t._moved_by)
    return [t._values], Structure(t)


_aliases_of = WeakIdKeyDictionary()  # the result of `_own_offsets` for each ragged tensor
_aliases = WeakIdKeyDictionary()  # the first tensor of each such result, as a set


def _own_offsets(t: Any) -> tuple[Any, ...]:
    """The offsets as tensor objects that no other ragged tensor has, and the same on each call.

    Export tells its inputs apart by identity. If two examples shared their offsets, the graph would
    use the rows of one input for both.
    """
    if proxy_mode() or any([type(x) is not torch.Tensor for x in t._offsets]):
        return t._offsets
    if t._offsets[0] in _aliases:  # export has rebuilt its example from the leaves
        return t._offsets
    with outside_dispatch_modes():
        offsets = _aliases_of.setdefault(t, tuple([x.detach() for x in t._offsets]))
    _aliases[offsets[0]] = True
    return offsets


def _flatten_with_keys(t: Any) -> tuple[list[Any], Any]:
    leaves, context = _flatten(t)
    keys = map(pytree.GetAttrKey, ("data", "_offsets"))
    return list(zip(keys, leaves, strict=False)), context


def register_pytree(kind: type[Parts]) -> None:
    def unflatten(leaves: Any, context: Any) -> Any:
        values, *others = leaves
        if not is_dynamo_compiling() and isinstance(values, torch.Tensor) and is_batched(values):
            raise RuntimeError(NO_VMAP)
        if isinstance(context, Structure):
            return context.around(values)
        return kind._of(values, tuple(others[0]), None, context)

    pytree.register_pytree_node(
        kind,
        _flatten,
        unflatten,
        serialized_type_name="ragged.torch.RaggedTensor",
        flatten_with_keys_fn=_flatten_with_keys,
    )
