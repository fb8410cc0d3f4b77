"""The entry points for calls on ragged tensors, which ``torch.compile`` may be tracing.

Its tracer, Dynamo, follows the Python in this file and stops at `_recorded`, which becomes one node
of its graph. PyTorch then runs that node on fake tensors to find the operators inside. A call that
needs the tensors' values cannot run on fake ones, so it breaks the graph and runs eagerly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .guards import check_function_inputs_while_compiling
from .internals import frame_hook, is_func_wrapper
from .tensor_buffer import needs_values
from .wrap_arguments import Parts, moved_error, run

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""The array functions that may be part of a graph, by name."""

_RAGGED = "a ragged tensor"  # the first member of a tuple that stands for one in a graph
_run_untraced = torch.compiler.disable(run)


def run_eagerly(
    kind: type[Parts], function: Callable[..., Any], arguments: Any, options: dict[str, Any]
) -> Any:
    """`run`, outside any graph. Under ``torch.compile`` this is a graph break."""
    if is_dynamo_compiling() or frame_hook() is not None:
        return _run_untraced(kind, function, arguments, options)
    return run(kind, function, arguments, options)


def call(kind: type[Parts], name: str, arguments: Any, options: dict[str, Any]) -> Any:
    """`run` for ``FUNCTIONS[name]``. Under ``torch.compile`` the call joins the graph if it can."""
    if not is_dynamo_compiling():
        runner = run if frame_hook() is None else _run_untraced
        return runner(kind, FUNCTIONS[name], arguments, options)
    check_function_inputs_while_compiling()
    values = (*arguments, *options.values())
    if not all([_is_recordable(x) for x in values]):
        return _run_untraced(kind, FUNCTIONS[name], arguments, options)
    result = _recorded(name, tuple(options), *[_flattened(x) for x in values])
    return kind._of(result[0], tuple(result[1:])) if isinstance(result, tuple) else result


def _is_recordable(x: Any) -> bool:
    """Whether a node of a graph can take `x` as an argument, once it is flattened."""
    if isinstance(x, (tuple, list)):
        return all([_is_recordable(each) for each in x])
    return x is None or isinstance(x, (Parts, torch.Tensor, int, float, str, torch.dtype))


def _flattened(x: Any) -> Any:
    """`x` with each ragged tensor replaced by a tuple of its tensors. `_restored` undoes this."""
    if isinstance(x, (tuple, list)):
        return type(x)([_flattened(each) for each in x])
    if not isinstance(x, Parts):
        return x
    if x._moved_by:
        raise moved_error(x)
    return (_RAGGED, x._values, *x._offsets)


def _restored(x: Any) -> Any:
    if isinstance(x, torch.Tensor) and is_func_wrapper(x):
        raise needs_values()  # the operators do not work under torch.func, so it runs eagerly
    if not isinstance(x, (tuple, list)):
        return x
    if x and isinstance(x[0], str) and x[0] == _RAGGED:
        return Parts._of(_restored(x[1]), tuple(x[2:]))
    return (list if isinstance(x, list) else tuple)(map(_restored, x))


def _run_flat(name: str, keywords: tuple[str, ...], *flat: Any) -> Any:
    """`run` on flattened arguments, the last of which are the values of the `keywords`."""
    values = [_restored(x) for x in flat]
    count = len(values) - len(keywords)
    options = dict(zip(keywords, values[count:], strict=True))
    result = run(Parts, FUNCTIONS[name], values[:count], options)
    return (result._values, *result._offsets) if isinstance(result, Parts) else result


_run_flat_untraced = torch.compiler.disable(_run_flat)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _recorded(*arguments: Any) -> Any:
    return _run_flat_untraced(*arguments)
