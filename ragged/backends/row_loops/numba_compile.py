"""Compiles a user's function into a loop over a range of rows.

The loop's source is generated, because it has a variable for each argument and result. None of the
user's text is part of it. For one ragged argument and an array result, it reads::

    def loop(first, last, state, data0, offsets0, out0, ends0):
        ...
        for row in range(first, last):
            state[ROW], state[USED] = row, 0
            value0 = function(rows_of(data0, offsets0[row], offsets0[row + 1]))
            if not fits(value0, out0, used0):
                return (value0.copy(),)
            used0 = append(value0, out0, used0)
            ends0[row + 1] = used0

If the function raises an exception, the caller finds the row in `state`. If an array does not fit
in its buffer, the loop returns the row's arrays, and the caller continues with larger buffers.
"""
# mypy: allow-untyped-decorators

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.extending import intrinsic, is_jitted
from numba.np.numpy_support import as_dtype

from ...basics.dtypes import DType
from . import Column, messages
from .numba_scratch import ROW, USED, lending_state, with_scratch

_INTEGERS = types.Array(types.int64, 1, "C")
_TIMES = [type(numba.from_dtype(np.dtype(code))) for code in ("M8[s]", "m8[s]")]
_SCALARS = (types.Number, types.Boolean, *_TIMES)


class Result(NamedTuple):
    dtype: DType
    ndim: int  # of one row's result, so 0 for a scalar


class Loop(NamedTuple):
    call: Callable[..., Any]
    """The machine code. It does not check the types of its arguments."""
    dispatcher: Any
    """Numba's owner of `call`."""
    results: list[Result]
    returns_tuple: bool
    has_own_threads: bool


@intrinsic
def _rows_of(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """``array[start:stop]`` of a contiguous array, with no bounds check and no owner.

    Numba counts the references to an owner atomically, which would take longer than a tiny row,
    and it never releases those that are held when an exception is raised.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        item_size = values[1].type(1)
        for extent in cgutils.unpack_tuple(builder, view.shape)[1:]:
            item_size = builder.mul(item_size, extent)
        length = builder.sub(values[2], values[1])
        view.data = builder.gep(view.data, [builder.mul(values[1], item_size)])
        view.shape = builder.insert_value(view.shape, length, 0)
        view.nitems = builder.mul(length, item_size)
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array, types.intp, types.intp), generate


@intrinsic
def _not_none(_: Any, optional: Any) -> Any:
    """Unwrap a value that may be None. Numba raises a TypeError if it is."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = context.cast(builder, values[0], optional, optional.type)
        context.nrt.incref(builder, optional.type, value)
        return value

    return optional.type(optional), generate


@numba.njit(forceinline=True)
def _fits(value: Any, out: Any, used: int) -> Any:
    return used + len(value) <= len(out) and value.shape[1:] == out.shape[1:]


@numba.njit(forceinline=True)
def _append(value: Any, out: Any, used: int) -> Any:
    target = _rows_of(out, used, used + len(value))
    if value.ndim == 1:  # `flat` is slow for a strided view, such as a reversed row
        for i in range(len(value)):
            target[i] = value[i]
    else:
        flat = target.flat
        for i, x in enumerate(value.flat):
            flat[i] = x
    return used + len(value)


def compile_loop(function: Any, arguments: Sequence[Column]) -> Loop:
    source = getattr(function, "py_func", function)
    messages.require_callable_with(source, len(arguments))
    inputs: dict[str, Any] = {}  # the type of each of the loop's parameters
    row_types, row_texts = [], []
    for i, x in enumerate(arguments):
        inputs[f"data{i}"] = kind = _type_of(x.data)
        if x.offsets is not None:
            inputs[f"offsets{i}"] = _INTEGERS
            row_texts.append(f"rows_of(data{i}, offsets{i}[row], offsets{i}[row + 1])")
        elif isinstance(kind, types.Array):
            kind = kind.dtype if kind.ndim == 1 else kind.copy(ndim=kind.ndim - 1)
            row_texts.append(f"data{i}[row]")
        else:
            row_texts.append(f"data{i}")
        row_types.append(kind)
    typed = None
    if (rewritten := with_scratch(function)) is not function:
        with suppress(Exception):  # NumPy's functions take more forms than their stand-ins do
            typed = _compile_function(rewritten, tuple(row_types))
    try:
        compiled, returned = typed or _compile_function(function, tuple(row_types))
    except Exception as error:
        raise messages.cannot_compile(source, error) from None
    loop = _loop_around(compiled, f"function({', '.join(row_texts)})", returned, inputs)
    return loop._replace(call=lending_state(loop.call)) if typed else loop


def _compile_function(function: Any, row_types: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return the compiled function and the type of its result."""
    compiled = _jitted(function)
    compiled.typingctx.refresh()
    with nullcontext() if is_jitted(function) else _checking_all_bounds():
        signature = numba.typeof(compiled).get_call_type(compiled.typingctx, row_types, {})
    if signature is None:
        raise TypeError(f"None of its signatures takes {row_types}.")
    if not is_jitted(function):
        _refuse_unchecked_indexing(compiled)
    return compiled, signature.return_type


def _type_of(x: Any) -> Any:
    try:
        kind = numba.typeof(x)
    except Exception:
        raise TypeError(
            f"map_rows cannot pass {x.dtype} to Numba. Convert it first with astype."
        ) from None
    return kind.copy(layout="C", readonly=True) if isinstance(x, np.ndarray) else kind


def _jitted(function: Any) -> Any:
    if not is_jitted(function):
        # Numba can call some other callables, such as `len` and `numpy.sum`, but not compile them.
        plain = function if type(function) is FunctionType else lambda *rows: function(*rows)
        return numba.njit(plain, boundscheck=True, forceinline=True)
    if function._can_compile:
        return function
    # It was declared with signatures, whose arrays are writable unless they say otherwise.
    signatures = [
        s.return_type(*[x.copy(readonly=True) if isinstance(x, types.Array) else x for x in s.args])
        for s in function.nopython_signatures
    ]
    return numba.jit(signatures, locals=function.locals, **function.targetoptions)(function.py_func)


@contextmanager
def _checking_all_bounds() -> Iterator[None]:
    """Check bounds in Numba's versions of NumPy's functions too, which ``boundscheck=`` does not.

    The setting is global, but no other thread can compile while this one holds Numba's lock.
    """
    with global_compiler_lock:
        before, numba.config.BOUNDSCHECK = numba.config.BOUNDSCHECK, 1
        try:
            yield
        finally:
            numba.config.BOUNDSCHECK = before


def _refuse_unchecked_indexing(compiled: Any) -> None:
    for overload in compiled.overloads.values():
        for step, signature in overload.type_annotation.calltypes.items():
            operands: Sequence[Any] = signature.args if signature else ()
            if len(operands) > 1 and isinstance(operands[0], types.NumpyFlatType):
                reason = "Numba does not check the bounds of x.flat[i]. Write x.ravel()[i]."
                raise TypingError(reason, loc=step.loc)


def _result_of(kind: Any, text: str) -> tuple[Result, str]:
    """Describe a result of the type `kind`, and convert the expression `text` to its final form."""
    if isinstance(kind, types.Optional):
        return _result_of(kind.type, f"not_none({text})")
    item, ndim = kind, 0
    if isinstance(kind, types.Array):
        item, ndim, text = kind.dtype, kind.ndim, text if kind.ndim else f"{text}.item()"
    elif isinstance(kind, types.List):
        item, ndim, text = kind.dtype, 1, f"np.array({text})"
    if not isinstance(item, _SCALARS):
        raise messages.unsupported_result("None" if kind == types.none else kind)
    return Result(as_dtype(types.unliteral(item)), ndim), text


def _loop_around(function: Any, call: str, returned: Any, inputs: dict[str, Any]) -> Loop:
    if isinstance(returned, types.Optional):
        returned, call = returned.type, f"not_none({call})"
    is_tuple = isinstance(returned, types.BaseTuple)
    parameters = {"first": types.intp, "last": types.intp, "state": _INTEGERS, **inputs}
    results, body = [], ["state[ROW], state[USED] = row, 0", f"result = {call}"]
    for i, kind in enumerate(returned if is_tuple else [returned]):
        result, text = _result_of(kind, f"result[{i}]" if is_tuple else "result")
        results.append(result)
        parameters[f"out{i}"] = types.Array(numba.from_dtype(result.dtype), result.ndim or 1, "C")
        if result.ndim:
            parameters[f"ends{i}"] = _INTEGERS
        body.append(f"value{i} = {text}" if result.ndim else f"out{i}[row] = {text}")
    if arrays := [i for i, result in enumerate(results) if result.ndim]:
        body.append(f"if not ({' and '.join(f'fits(value{i}, out{i}, used{i})' for i in arrays)}):")
        body.append(f"    return ({''.join(f'value{i}.copy(), ' for i in arrays)})")
    for i in arrays:
        body += [f"used{i} = append(value{i}, out{i}, used{i})", f"ends{i}[row + 1] = used{i}"]
    buffers = [name for name, kind in parameters.items() if isinstance(kind, types.Array)]
    lines = [
        f"def loop({', '.join(parameters)}):",
        *[f"{name} = rows_of({name}, 0, len({name}))" for name in buffers],
        *[f"used{i} = 0" for i in arrays],
        "for row in range(max(first, 0), last):",  # `max` spares the tests for negative indices
        *[f"    {line}" for line in body],
    ]
    scope = {"function": function, "np": np, "ROW": ROW, "USED": USED, "rows_of": _rows_of}
    scope |= {"not_none": _not_none, "fits": _fits, "append": _append}
    exec("\n    ".join(lines), scope)
    loop = numba.njit(scope["loop"], nogil=True)
    entry = loop.compile(tuple(parameters.values()))
    return Loop(entry, loop, results, is_tuple, bool(function.targetoptions.get("parallel")))
