"""Choosing the function that runs a primitive: once for each signature, not on every call.

Every primitive calls `launcher`, and then calls the function that it returns, also called a
*launcher*. A *signature* is the primitive's name, device, dtype, item shape and options. The first
call with a signature asks a back end for a launcher, and later calls find it in the cache.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Protocol, TypeVar

from ..backends import cuda
from ..backends import numpy as numpy_backend
from ..backends.binding import Launcher, Signature
from ..basics.dtypes import DType
from ..basics.signature_cache import by_signature
from . import numba_policy
from .devices import CPU, Buffer, to_host
from .numba_policy import SMALL, SMALL_IN_MODEL, WORTH_COMPILING_IN_MODEL

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(slots=True)
class Items:
    """A stand-in for a buffer, which gives `launcher` a device, a dtype and a shape."""

    device: str
    dtype: DType
    shape: tuple[int, ...]


def items_of(buffer: Buffer, outer_axes: int) -> Items:
    """Describe `buffer` with its first `outer_axes` axes replaced by one axis of size 1.

    Those axes vary from batch to batch, so they must not be part of the cached signature.
    """
    return Items(buffer.device, buffer.dtype, (1, *buffer.shape[outer_axes:]))


class Layer(Protocol):
    """Intercepts the primitives that a thread calls, as autograd and ``torch.compile`` need to."""

    def launcher(
        self, primitive: str, like: Buffer | Items, elements: int, options: tuple[Any, ...]
    ) -> Launcher:
        """Replace the module's `launcher`. The returned function must accept `Wrapped` buffers."""

    def checks_later(self, passes: Callable[[], Buffer], message: str) -> bool:
        """See `checks_later`."""


class _ThreadState(threading.local):
    layer: Layer | None = None
    in_model = False  # true for calls on PyTorch tensors, which a model repeats at every step


thread = _ThreadState()

_definitions: dict[str, Launcher] = {}  # each composite's generic implementation


def launcher(primitive: str, like: Buffer | Items, elements: int, *options: Any) -> Launcher:
    """The function that runs `primitive` on buffers with the device, dtype and items of `like`.

    `elements` estimates how much work the call is. `options` are any other values that affect the
    choice of kernel.
    """
    if thread.layer is not None:
        return thread.layer.launcher(primitive, like, elements, options)
    size = size_class(elements) if thread.in_model or elements >= numba_policy.LARGE else SMALL
    return bind(primitive, like.device, like.dtype, like.shape[1:], size, *options)


def size_class(elements: int) -> int:
    """Return the coarse measure of size that `numba_policy` uses to choose the host's back end."""
    if elements >= numba_policy.LARGE:
        return elements.bit_length()
    return SMALL_IN_MODEL if thread.in_model and elements >= WORTH_COMPILING_IN_MODEL else SMALL


@by_signature
def bind(
    primitive: str, device: str, dtype: DType, item_shape: tuple[int, ...], size: int, *options: Any
) -> Launcher:
    """Return the launcher for a signature and a `size_class`, bypassing any `Layer`."""
    signature = Signature(primitive, device, dtype, item_shape, options)
    backend = numpy_backend if device == CPU else cuda
    launch: Launcher = getattr(backend, primitive, None) or _definitions[primitive]
    if device != CPU:
        return launch
    if _definitions.get(primitive, launch) is not launch:
        launch = partial(_or_definition, launch, _definitions[primitive])  # so that both are timed
    return numba_policy.choose(signature, size, launch)


def _or_definition(launch: Launcher, definition: Launcher, *arguments: Any) -> Any:
    result = launch(*arguments)
    return definition(*arguments) if result is NotImplemented else result


def composite(options_of: Callable[..., tuple[Any, ...]] | None = None) -> Callable[[F], F]:
    """Decorates a function of the primitives that a back end may replace with its own kernels.

    The function's first two arguments are buffers, whose sizes estimate the work. `options_of`
    takes its arguments, and returns the options for `launcher`. A back end's launcher returns
    NotImplemented for input that its kernels do not cover. A layer sees only the primitives that
    the function calls, so a composite needs no backward rule.
    """

    def decorate(definition: Any) -> Any:
        name = definition.__name__
        _definitions[name] = definition

        @wraps(definition)
        def call(*arguments: Any) -> Any:
            if thread.layer is not None:
                return definition(*arguments)
            first, second = arguments[0], arguments[len(arguments) > 1]
            options = options_of(*arguments) if options_of else ()
            result = launcher(name, first, first.size + second.size, *options)(*arguments)
            return definition(*arguments) if result is NotImplemented else result

        return call

    return decorate


def checks_later(passes: Callable[[], Buffer], message: str) -> bool:
    """If a graph is being traced, add a check to the graph and return True.

    Otherwise return False, and the caller must make the check itself. `passes` computes flags that
    must all be true, and `message` is the error if they are not.
    """
    return thread.layer is not None and thread.layer.checks_later(passes, message)


def as_scalar(buffer: Buffer) -> Any:
    """A buffer's one element as a NumPy scalar or, under a layer, as a buffer with no axes."""
    return to_host(buffer)[0] if thread.layer is None else buffer.reshape(())
