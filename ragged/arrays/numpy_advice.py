"""The error for a NumPy function that does not take ragged arrays.

The message shows the caller's own call rewritten in two ways that work: on each row, and on the
flat items.
"""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from .base import Base


def unsupported_function(function: Any, args: Any, kwargs: dict[str, Any]) -> TypeError:
    name = f"{function.__module__}.{function.__name__}"
    parameters = _positional_names(function, len(args))
    given = dict(zip(parameters, args, strict=True)) | kwargs
    ragged = [key for key, x in given.items() if isinstance(x, Base)]
    if not ragged:  # the arrays are inside a list
        return TypeError(
            f"{name} does not take a RaggedArray. Join arrays with ragged.concatenate, or pass "
            "each one's rectangular form, a.to_host().to_padded()."
        )
    # One ragged argument is called `a`, as in the manual. Several keep their parameters' names.
    arrays = {ragged[0]: "a"} if len(ragged) == 1 else {key: key for key in ragged}
    rows = {key: "row" if len(ragged) == 1 else f"{key}_row" for key in ragged}

    def call(replaced: dict[str, str]) -> str:
        written, by_keyword = [], False
        for key, x in given.items():
            by_keyword = by_keyword or key in kwargs or key == "axis"
            if key != "axis":  # the array's axis numbers do not apply to a single row
                value = replaced.get(key, repr(x) if type(x) in (bool, int, float, str) else key)
                written.append(f"{key}={value}" if by_keyword else value)
        return f"{name}({', '.join(written)})"

    innermost = [
        f"{arrays[key]}.to_host(){'.flatten(1)' * (len(given[key].lod) - 1)}" for key in ragged
    ]
    source = innermost[0] if len(ragged) == 1 else f"zip({', '.join(innermost)})"
    flat = call({key: f"{array}.to_host().data" for key, array in arrays.items()})
    return TypeError(
        f"{name} does not take a RaggedArray. For each row, use [{call(rows)} for "
        f"{', '.join(rows.values())} in {source}]; for all items together, {flat}. If that gives "
        f"one value for each item, {arrays[ragged[0]]}.with_data puts the values back in rows."
    )


def _positional_names(function: Any, count: int) -> list[str]:
    """Return the names of the first `count` parameters. Unnamed ones are x1, x2 and so on."""
    names = []
    with suppress(ValueError):  # before NumPy 2.4, functions written in C have no signature
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    return [*names, *[f"x{i + 1}" for i in range(len(names), count)]][:count]
