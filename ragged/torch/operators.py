"""The primitives as PyTorch operators, ``torch.ops.ragged.*``, for use in compiled graphs.

`TRACING` is the layer that receives each call of a primitive while a graph is traced, and calls the
matching operator. All operators share one schema: the primitive's arguments as JSON, the tensors
and symbolic sizes that the JSON refers to, and the result's shape and dtype.

A primitive has an operator only if the shape of its result follows from the shapes of its
arguments. The other primitives break the graph.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from .. import primitives
from ..backends.cuda import DeviceArray
from ..basics.dtypes import BOOL, INT64, DType, bfloat16, name_of, widened
from ..basics.layouts import Cut, Grid, Packed, Repeated, Spans, items_in
from .calls import Path, flatten, input_gradients, map_leaves, save, with_layer
from .eager import EAGER
from .gradients import RULES
from .internals import assert_async
from .memory import to_buffer, to_tensor, torch_dtype
from .tensor_buffer import Tracked, constant, is_traced, needs_values

_SCHEMA = "(str call, Tensor[] tensors, SymInt[] sizes, SymInt[] shape, ScalarType dtype) -> Tensor"
_LAYOUTS = {kind.__name__: kind for kind in (Grid, Cut, Repeated, Packed, Spans)}
# Kernels take a fill as a host value, so the argument at this position never becomes a tensor.
_FILL_POSITIONS = {"shift": 3, "windows": 4, "pad": 3, "reduce": 4}


def _items(count: Any, like: Any, dtype: DType | None = None) -> tuple[Any, DType]:
    """The shape and dtype of `count` items like those of the buffer `like`."""
    return (count, *like.shape[1:]), like.dtype if dtype is None else dtype


# The shape and dtype of each primitive's result, from its arguments.
RESULTS: dict[str, Callable[..., tuple[Any, DType]]] = {
    "reverse": lambda x, _: (x.shape, x.dtype),
    "shift": lambda x, o, by, fill, to: _items(x.shape[0] if to is None else to.total, x),
    "windows": lambda x, o, size, *_: ((x.shape[0], size, *x.shape[1:]), x.dtype),
    "pad": lambda x, o, grid, *_: ((*grid.shape, *x.shape[1:]), x.dtype),
    "mask": lambda rows, grid, cut: (grid.shape, BOOL),
    "unpad": lambda x, grid, rows: ((rows.total, *x.shape[2:]), x.dtype),
    "copy_spans": lambda x, spans, rows: _items(rows.total, x),
    "spread": lambda x, rows: _items(rows.total, x),
    "number": lambda rows, *_: ((rows.total,), INT64),
    "gather": lambda x, indices, _: _items(indices.size, x),
    "scatter": lambda x, indices, count: _items(count, x),
    "interleave": lambda parts: _items(sum(items_in(rows) for _, rows in parts), parts[0][0]),
    "reduce": lambda op, x, offsets, dtype, *_: _items(offsets.size - 1, x, dtype),
    "scan": lambda op, x, offsets, dtype, *_: (x.shape, dtype),
    "softmax": lambda x, *_: (x.shape, x.dtype),
    "bag_sum": lambda x, offsets, ids, weights, dtype: _items(offsets.size - 1, x, dtype),
    "bag_spread": lambda x, offsets, ids, weights, count: _items(count, x),
    "bag_dot": lambda g, x, o, ids: ((x if ids is None else ids).shape[:1], widened(x.dtype)),
    "bag_argmax": lambda x, offsets, ids: _items(offsets.size - 1, x, INT64),
}


def encode(primitive: str, arguments: Any) -> tuple[str, list[Any], list[Any], Any, torch.dtype]:
    """Convert a primitive's arguments to those of its operator."""
    tensors: list[torch.Tensor] = []
    sizes: list[Any] = []

    def encoded(x: Any) -> Any:
        kind = type(x).__name__
        if isinstance(x, np.ndarray):
            return {"fill": [name_of(x.dtype), x.shape, x.tobytes().hex()]}
        if isinstance(x, np.dtype):
            return {"dtype": name_of(x)}
        if kind in _LAYOUTS:
            fields = x if isinstance(x, tuple) else [getattr(x, name) for name in x.__slots__]
            return {kind: [encoded(field) for field in fields]}
        if isinstance(x, (Tracked, torch.SymInt)):
            listed: list[Any] = tensors if isinstance(x, Tracked) else sizes
            listed.append(getattr(x, "tensor", x))
            return {kind: len(listed) - 1}
        return [encoded(each) for each in x] if isinstance(x, (list, tuple)) else x

    shape, dtype = RESULTS[primitive](*arguments)
    return json.dumps(encoded(arguments)), tensors, sizes, list(shape), torch_dtype(dtype)


def _dtype(name: str) -> DType:
    return bfloat16() if name == "bfloat16" else np.dtype(name)


def _decode(call: str, buffers: list[Any], sizes: list[Any]) -> Any:
    """Undo `encode`, and return the arguments of the primitive."""

    def decoded(x: Any) -> Any:
        if not isinstance(x, dict):
            return [decoded(each) for each in x] if isinstance(x, list) else x
        ((kind, value),) = x.items()
        if kind == "fill":
            return np.frombuffer(bytes.fromhex(value[2]), _dtype(value[0])).reshape(value[1])
        if kind in _LAYOUTS:
            return _LAYOUTS[kind](*decoded(value))
        return (
            _dtype(value) if kind == "dtype" else (buffers if kind == "Tracked" else sizes)[value]
        )

    return decoded(_parsed(call))


_parsed = lru_cache(maxsize=1024)(json.loads)


def _run(primitive: str, call: str, tensors: Any, sizes: Any, *_: Any) -> torch.Tensor:
    """The implementation of every operator, on real tensors."""

    def launch() -> torch.Tensor:
        arguments = _decode(call, list(map(to_buffer, tensors)), sizes)
        result = getattr(primitives, primitive)(*arguments)
        # The graph computes the offsets of `interleave` itself, as they have no gradient.
        return to_tensor(result[0] if primitive == "interleave" else result)

    return with_layer(None, tensors[0].device if tensors[0].is_cuda else None, launch)


def _setup(primitive: str, ctx: Any, inputs: Any, output: torch.Tensor) -> None:
    call, tensors, sizes, shape, _ = inputs
    plan, arguments = flatten(primitive, _decode(call, list(map(Tracked, tensors)), sizes))
    wanted = [i if arguments[i].tensor.requires_grad else None for i in plan.tensors]
    # Autograd takes an empty list for a list of tensors, and expects an empty list of gradients.
    ctx.size_gradients = [[] if not each else None for each in (sizes, shape)]
    save(ctx, (plan, arguments, wanted, output))


def _backward(ctx: Any, gradient: torch.Tensor) -> Any:
    traced = is_traced(gradient)
    gpu = gradient.device if gradient.is_cuda and not traced else None
    gradients = with_layer(
        TRACING if traced else EAGER, gpu, input_gradients, ctx, gradient, Tracked
    )
    return None, gradients, *ctx.size_gradients, None


def _define(primitive: str) -> Any:
    name, run = f"ragged::{primitive}", partial(_run, primitive)
    operator = torch.library.custom_op(name, run, mutates_args=(), schema=_SCHEMA)
    operator.register_fake(
        lambda _, tensors, __, shape, kind: tensors[0].new_empty(shape, dtype=kind)
    )
    if primitive in RULES:
        setup = partial(_setup, primitive)
        operator.register_autograd(
            _backward, setup_context=lambda ctx, inputs, output: setup(ctx, inputs, output)
        )
    return operator


OPERATORS = {primitive: _define(primitive) for primitive in RESULTS}


class _Tracing:
    def launcher(self, primitive: str, like: Any, elements: int, options: Any) -> Any:
        return partial(self._run, primitive, like.device)

    def _run(self, primitive: str, device: str, *arguments: Any) -> Any:
        def traced(x: Any, path: Path) -> Any:
            if type(x) is DeviceArray:  # a host value that the operation has already uploaded
                x = x.to_host()
            is_constant = isinstance(x, np.ndarray) and path != (_FILL_POSITIONS.get(primitive),)
            return Tracked(constant(x, device)) if is_constant else x

        arguments = map_leaves(traced, arguments)
        if primitive == "arange":
            return Tracked(torch.arange(arguments[0], device=device) * arguments[2])
        if primitive == "full":
            return Tracked(arguments[1].tensor.expand(arguments[0]).contiguous())
        if primitive == "join":
            return Tracked(torch.cat([x.tensor for x in arguments[0]]))
        if primitive not in OPERATORS:
            raise needs_values()
        result = Tracked(OPERATORS[primitive](*encode(primitive, arguments)))
        if primitive != "interleave":
            return result
        offsets = [
            x.offsets
            if isinstance(x, Packed)
            else self._run("arange", device, x.rows + 1, device, x.width)
            for _, x in arguments[0]
        ]
        return result, sum(offsets[1:], offsets[0])

    def checks_later(self, passes: Callable[[], Any], message: str) -> bool:
        assert_async(passes().tensor.all(), message)
        return True


TRACING = _Tracing()
