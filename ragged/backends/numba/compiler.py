"""Compiling a kernel to an object file that Python can call without importing Numba.

Numba translates the kernel to LLVM's intermediate form. This module adds a small entry function
with CPython's ``METH_FASTCALL`` signature, and has LLVM generate machine code for both.
"""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Hashable
from functools import cache
from typing import Any

import numba
from llvmlite import binding, ir

from .kernels.decorators import OPTIONS, target_cpu

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_POINTER = ir.IntType(8).as_pointer()
# A Python object's header ends with its type, and an ndarray's data pointer comes next.
_DATA_OFFSET = object.__basicsize__
_TYPE_OFFSET = _DATA_OFFSET - 8


def compile_kernel(name: str, variant: tuple[Hashable, ...], symbol: str) -> bytes:
    """Compile the kernel ``"module.function"`` to an object file whose entry point is `symbol`."""
    module_name, _, builder_name = name.partition(".")
    source = importlib.import_module(f"{__package__}.kernels.{module_name}")
    function = getattr(source, builder_name)(*variant)
    function.__name__ = function.__qualname__ = symbol
    declared = inspect.signature(function)
    arguments, results = len(declared.parameters), declared.return_annotation.count("int")
    returns = [numba.void, numba.int64, numba.types.UniTuple(numba.int64, results)][min(results, 2)]
    signature = returns(*[numba.int64] * arguments)
    compiled = numba.njit(signature, **OPTIONS)(function)

    module = binding.parse_assembly(compiled.inspect_llvm(signature.args))
    kernel = next(f.name for f in module.functions if symbol in f.name and not f.is_declaration)
    entry = _entry_module(symbol, kernel, arguments, results, hasattr(function, "keeps_the_gil"))
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(binding.parse_assembly(str(entry)))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"  # avoids name clashes between separately compiled kernels
    module.verify()
    return bytes(_target_machine().emit_object(module))


@cache
def _target_machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")  # as JITs need
    return target.create_target_machine(
        *target_cpu(), opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def _call(builder: Any, name: str, returns: Any, *arguments: Any, fixed: int | None = None) -> Any:
    """Emit a call to a C function. If it is variadic, `fixed` counts its named parameters."""
    types = [x.type for x in arguments[:fixed]]
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(returns, types, var_arg=fixed is not None), name
    )
    return builder.call(function, arguments)


def _field(builder: Any, pointer: Any, offset: int, kind: Any) -> Any:
    at = builder.gep(pointer, [_INT64(offset)])
    return builder.load(builder.bitcast(at, kind.as_pointer()))


def _as_int64(module: Any) -> Any:
    """Emit ``as_int64(value, ndarray_type)``, which converts a Python argument for a kernel.

    An array becomes the address of its data, None becomes 0, and an integer keeps its value.
    """
    function = ir.Function(module, ir.FunctionType(_INT64, [_POINTER, _POINTER]), "as_int64")
    builder, (value, array_type) = ir.IRBuilder(function.append_basic_block()), function.args
    with builder.if_then(
        builder.icmp_unsigned("==", value, ir.GlobalVariable(module, ir.IntType(8), "ragged_none"))
    ):
        builder.ret(_INT64(0))
    kind = _field(builder, value, _TYPE_OFFSET, _POINTER)
    is_array = _call(builder, "PyType_IsSubtype", _INT32, kind, array_type)
    with builder.if_then(builder.icmp_signed("!=", is_array, _INT32(0))):
        builder.ret(_field(builder, value, _DATA_OFFSET, _INT64))
    builder.ret(_call(builder, "PyLong_AsLongLong", _INT64, value))
    return function


def _entry_module(symbol: str, kernel: str, arguments: int, results: int, keeps_gil: bool) -> Any:
    """Return an LLVM module with the function `symbol`, through which Python calls `kernel`.

    The function receives the ndarray type, the Python arguments and their count. It returns None,
    an int or a tuple of ints, depending on the number of `results`.
    """
    module = ir.Module()
    as_int64 = _as_int64(module)
    entry = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER, _INT64]), symbol)
    builder, (array_type, given, count) = ir.IRBuilder(entry.append_basic_block()), entry.args
    # In Numba's calling convention the first two arguments receive the result and any exception.
    outputs = [builder.bitcast(builder.alloca(_INT64, 4), _POINTER) for _ in range(2)]

    def fail_if(condition: Any) -> None:
        with builder.if_then(condition, likely=False):
            _call(builder, "PyErr_BadArgument", _INT32)
            builder.ret(_POINTER(None))

    fail_if(builder.icmp_signed("!=", count, _INT64(arguments)))
    values = [
        builder.call(as_int64, [_field(builder, given, 8 * i, _POINTER), array_type])
        for i in range(arguments)
    ]
    error = _call(builder, "PyErr_Occurred", _POINTER)
    with builder.if_then(builder.icmp_unsigned("!=", error, _POINTER(None)), likely=False):
        builder.ret(_POINTER(None))
    thread_state = None if keeps_gil else _call(builder, "PyEval_SaveThread", _POINTER)
    status = _call(builder, kernel, _INT32, *outputs, *values)
    if thread_state is not None:
        _call(builder, "PyEval_RestoreThread", ir.VoidType(), thread_state)
    fail_if(builder.icmp_signed(">", status, _INT32(0)))

    text = bytearray(b"L" * results + b"\0")
    layout = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(text)), "result_layout")
    layout.initializer, layout.global_constant = layout.value_type(text), True
    returned = [_field(builder, outputs[0], 8 * i, _INT64) for i in range(results)]
    layout = builder.bitcast(layout, _POINTER)
    builder.ret(_call(builder, "Py_BuildValue", _POINTER, layout, *returned, fixed=1))
    return module
