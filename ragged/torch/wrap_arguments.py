"""Running the package's own functions on tensors.

Ragged tensors go in as ragged arrays, and tensors as `Tracked` buffers, so that an operation's
checks and meaning are the ones in ``ops/``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..arrays.ragged_array import RaggedArray
from ..backends.cuda import DeviceArray
from ..backends.dlpack import dtype_of_tensor
from ..core.level import Level
from ..core.nested import Nested
from .calls import through
from .eager import EAGER
from .levels import levels_of, tensor_of
from .memory import to_tensor
from .operators import TRACING
from .tensor_buffer import Tracked, is_traced

_SCALARS = {int, float, bool, str, type(None)}


class Parts:
    """What a `RaggedTensor` is made of. A compiled graph sees only the first two."""

    __slots__ = ("__weakref__", "_levels", "_offsets", "_untyped", "_values")
    _values: torch.Tensor
    _offsets: tuple[torch.Tensor, ...]
    _levels: tuple[Level, ...] | None  # None until they are needed, in a graph's result
    _untyped: bool

    @classmethod
    def _of(cls, values: torch.Tensor, offsets: Any, levels: Any = None) -> Any:
        made = object.__new__(cls)
        made._values, made._offsets, made._levels, made._untyped = values, offsets, levels, False
        return made

    def _rows(self) -> tuple[Level, ...]:
        if self._levels is None:
            self._levels = levels_of(self._offsets, self._values.shape[0], {})
        return self._levels

    def _array(self) -> RaggedArray:
        data, levels = Tracked(self._values), self._rows()
        if data.shape[:1] != (levels[-1].total,):
            raise RuntimeError(
                f"The data was resized in place to {data.shape}, but its rows hold "
                f"{levels[-1].total} items. Use with_data or map, which leave it as it is."
            )
        return RaggedArray._of(Nested(data, levels, self._untyped))


class _Job:
    """Converts one call's arguments and result."""

    __slots__ = ("device", "kind", "seen", "traced")

    def __init__(self, kind: type[Parts]) -> None:
        self.kind, self.traced = kind, False
        self.device: torch.device | None = None
        self.seen: dict[int, Level] = {}

    def given(self, x: Any) -> Any:
        kind = type(x)
        if kind in _SCALARS:
            return x
        if isinstance(x, Parts):
            self._note(x._values)
            if not self.traced:
                return x._array()
            levels = levels_of(x._offsets, x._values.shape[0], self.seen)
            return RaggedArray._of(Nested(Tracked(x._values), levels))
        if isinstance(x, torch.Tensor):
            self._note(x)
            return Tracked(x)
        if kind is tuple or (kind is list and x and isinstance(x[0], (Parts, torch.Tensor))):
            return kind(map(self.given, x))
        if kind is np.ndarray and x.dtype.kind in "iu":  # the backward pass may read it again
            return x.copy()
        if kind is RaggedArray and x.dtype.kind in "iu" and torch.is_grad_enabled():
            return x.copy()
        if kind is torch.dtype:
            return dtype_of_tensor(torch.empty(0, dtype=x))
        if kind is torch.SymFloat or kind is torch.SymInt:  # the graph is then for this value
            return float(x) if kind is torch.SymFloat else int(x)
        return x

    def _note(self, tensor: torch.Tensor) -> None:
        self.traced = self.traced or is_traced(tensor)
        if self.device is None and tensor.is_cuda:
            self.device = tensor.device

    def returned(self, x: Any) -> Any:
        kind = type(x)
        if kind is Tracked:
            return x.tensor
        if kind is np.ndarray or kind is DeviceArray or isinstance(x, np.generic):
            return to_tensor(x if kind is DeviceArray else np.asarray(x))
        if kind is RaggedArray:
            data, levels = x._nested.data, x._nested.levels
            offsets = tuple([tensor_of(level, data.device) for level in levels])
            made = self.kind._of(self.returned(data), offsets, None if self.traced else levels)
            made._untyped = x._nested.untyped
            return made
        if isinstance(x, tuple):
            return getattr(kind, "_make", kind)(map(self.returned, x))
        return x


def run(kind: type[Parts], function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    job = _Job(kind)
    arguments = [job.given(x) for x in arguments]
    options = {name: job.given(x) for name, x in options.items()}
    with through(TRACING if job.traced else EAGER, None if job.traced else job.device):
        return job.returned(function(*arguments, **options))
