"""The layer that runs primitives on tensors at once, and records them for autograd."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..basics.layouts import Packed, Spans
from ..primitives.dispatch import launcher, thread
from . import calls
from .calls import Path, mapped, through
from .gradients import RULES
from .memory import to_buffer, to_tensor
from .tensor_buffer import Tracked

_HOLD_TENSORS = {Tracked, tuple, list, Packed, Spans}


class _Primitive(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[str, Any, list[Path], Any], *_: torch.Tensor) -> torch.Tensor:
        primitive, arguments, ctx.paths, result = job
        tensor = to_tensor(result)
        calls.save(ctx, primitive, arguments, tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        # Unless this pass is differentiated in turn, it runs on plain buffers.
        again = torch.is_grad_enabled()
        with through(EAGER if again else None, gradient.device):
            return None, *calls.backward(ctx, gradient, ctx.paths, Tracked if again else to_buffer)


_record: Callable[..., torch.Tensor] = _Primitive.apply


class _Eager:
    def launcher(self, primitive: str, like: Any, elements: int, options: Any) -> Any:
        return partial(self._run, primitive, like, elements, options)

    def _run(self, primitive: str, like: Any, elements: int, options: Any, *arguments: Any) -> Any:
        paths: list[Path] = []
        inputs: list[torch.Tensor] = []

        def unwrapped(x: Any, path: Path) -> Any:
            if type(x) is not Tracked:
                return x
            if x.tensor.requires_grad:
                paths.append(path)
                inputs.append(x.tensor)
            return x.plain()

        values = [
            mapped(unwrapped, x, (i,)) if type(x) in _HOLD_TENSORS else x
            for i, x in enumerate(arguments)
        ]
        followed = inputs and torch.is_grad_enabled()
        if followed and primitive == "full":
            return Tracked(inputs[0].expand(arguments[0]).contiguous())
        thread.layer = None
        try:
            result = launcher(primitive, like, elements, *options)(*values)
        finally:
            thread.layer = self
        data = result[0] if primitive == "interleave" else result
        if not followed or primitive not in RULES or data.dtype.kind in "iub":
            return result
        data = Tracked(_record((primitive, arguments, paths, data), *inputs), data)
        return (data, result[1]) if primitive == "interleave" else data

    def checks_later(self, passes: Any, message: str) -> bool:
        return False


EAGER = _Eager()
