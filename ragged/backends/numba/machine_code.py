"""Turning a compiled kernel's object file into a Python function. It needs llvmlite, not Numba."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

_METH_FASTCALL = 0x80
# The parts of the C API that compiled code calls.
_PYTHON_FUNCTIONS = (
    "PyErr_BadArgument", "PyErr_Occurred", "PyEval_RestoreThread", "PyEval_SaveThread",
    "PyLong_AsLongLong", "PyLong_AsLongLongAndOverflow", "PyType_IsSubtype",
    "Py_BuildValue",
)  # fmt: skip


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def _keep_forever(x: Any) -> Any:
    """Keep `x` from being freed, since threads may run kernels while the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(x))
    return x


@cache
def _llvm() -> Any:
    if os.name == "posix":
        # ctypes would hold the GIL while it opens this large library, and stall other threads.
        for library in Path(llvmlite.__file__).parent.glob("binding/libllvmlite.*"):
            ctypes.CDLL(None).dlopen(os.fsencode(library), os.RTLD_NOW | os.RTLD_LOCAL)
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    for name in _PYTHON_FUNCTIONS:
        binding.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    binding.add_symbol("ragged_none", id(None))
    return binding


def this_cpu() -> tuple[str, str, str]:
    """The platform, and the CPU's name and features."""
    llvm = _llvm()
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


@cache
def _engine() -> Any:
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return _keep_forever(llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))


def load(object_file: bytes, symbol: str) -> Callable[..., Any]:
    engine = _engine()
    engine.add_object_file(_llvm().ObjectFileRef.from_data(_keep_forever(object_file)))
    engine.finalize_object()
    if not (address := engine.get_function_address(symbol)):
        raise RuntimeError(f"The compiled kernel {symbol} has no entry function.")
    definition = _keep_forever(_PyMethodDef(symbol.encode(), address, _METH_FASTCALL, None))
    return _new_function(ctypes.addressof(definition), np.ndarray, None)
