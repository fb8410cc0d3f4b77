"""The way into `running` for calls that ``torch.compile`` may be watching.

It traces this file's Python. Of a call, it records only that it is made, with which tensors, and
then runs it on stand-ins to learn its operators. One that needs values breaks the graph.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .wrap_arguments import Parts, run

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""Those that a graph may hold, by name."""

_RAGGED = "a ragged tensor"
run_eagerly = torch.compiler.disable(run)


def call(kind: type[Parts], name: str, arguments: Any, options: dict[str, Any]) -> Any:
    values = (*arguments, *options.values())
    if not torch.compiler.is_compiling() or not all([_is_recordable(x) for x in values]):
        return run_eagerly(kind, FUNCTIONS[name], arguments, options)
    result = _recorded(name, tuple(options), *[_flattened(x) for x in values])
    return kind._of(result[0], tuple(result[1:])) if isinstance(result, tuple) else result


def _is_recordable(x: Any) -> bool:
    if isinstance(x, (tuple, list)):
        return all([_is_recordable(each) for each in x])
    return x is None or isinstance(x, (Parts, torch.Tensor, int, float, str, torch.dtype))


def _flattened(x: Any) -> Any:
    if isinstance(x, (tuple, list)):
        return type(x)([_flattened(each) for each in x])
    return (_RAGGED, x._values, *x._offsets) if isinstance(x, Parts) else x


def _restored(x: Any) -> Any:
    if not isinstance(x, (tuple, list)):
        return x
    if x and isinstance(x[0], str) and x[0] == _RAGGED:
        return Parts._of(x[1], tuple(x[2:]))
    return (list if isinstance(x, list) else tuple)(map(_restored, x))


def _run_flat(name: str, keywords: tuple[str, ...], *flat: Any) -> Any:
    values = [_restored(x) for x in flat]
    cut = len(values) - len(keywords)
    options = dict(zip(keywords, values[cut:], strict=True))
    result = run(Parts, FUNCTIONS[name], values[:cut], options)
    return (result._values, *result._offsets) if isinstance(result, Parts) else result


_run_unwatched = torch.compiler.disable(_run_flat)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _recorded(*arguments: Any) -> Any:
    return _run_unwatched(*arguments)
