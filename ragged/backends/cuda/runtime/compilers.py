"""Compiling a kernel's source to a cubin, which is machine code for one kind of GPU.

nvcc is used, through PyCUDA, where both are installed. Otherwise NVRTC is used: it is NVIDIA's
compiler as a library, which pip can install, and cuda-bindings finds and calls it.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from functools import cache
from typing import Any

from ....errors import DeviceError, interrupts_postponed
from . import driver_api

# No fused multiply-add, so that elementwise results round as NumPy's do.
OPTIONS = ("-std=c++17", "-fmad=false", "-diag-suppress=177")


class _Missing(Exception):
    """Says why a compiler cannot be used."""


class Compiler(ABC):
    """A compiler that is installed. The constructor of one that is not raises `_Missing`."""

    name: str
    version: tuple[int, int]

    def __str__(self) -> str:
        return "{} {}.{}".format(self.name, *self.version)

    @abstractmethod
    def compile(self, source: str, file: str, architecture: str) -> bytes:
        """Return the cubin. `file` names the source in messages."""

    def newer_than_driver(self) -> str | None:
        """A message with both versions if the compiler is newer than the driver, or else None."""
        major, minor = supported = driver_api.cuda_version()
        if self.version <= supported:
            return None
        return (
            f"{self} is newer than the driver, which supports CUDA {major}.{minor}: update the "
            f"driver, or install {self.name} {major}.{minor}."
        )


@cache
def _nvcc_version(path: str) -> tuple[int, int]:
    try:
        said = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise _Missing(f"{path} could not be run ({error}).") from error
    if not (found := re.search(r"release (\d+)\.(\d+)", said)):
        raise _Missing(f"{path} --version does not print a version.")
    return int(found[1]), int(found[2])


class _Nvcc(Compiler):
    name = "nvcc"

    def __init__(self) -> None:
        path = shutil.which("nvcc")
        problems = [] if path else ["nvcc is not on PATH."]
        try:
            with interrupts_postponed():
                import pycuda.compiler
                import pycuda.driver
        except ImportError as error:
            problems.append(f"nvcc needs PyCUDA (the 'cuda' extra), which is missing ({error}).")
        if problems or path is None:
            raise _Missing(" ".join(problems))
        self._pycuda, self.version = pycuda, _nvcc_version(path)

    def compile(self, source: str, file: str, architecture: str) -> bytes:
        try:  # SourceModule is not used, as it can launch only on PyCUDA's streams
            return self._pycuda.compiler.compile(
                source, options=list(OPTIONS), no_extern_c=True, arch=architecture, cache_dir=False
            )
        except self._pycuda.driver.CompileError as error:
            raise DeviceError(
                f"nvcc could not compile {file} for {architecture}. Check that CUDA "
                f"{self.version[0]}.{self.version[1]} supports this GPU and the C++ compiler on "
                f"PATH.\n{error}"
            ) from error


class _Nvrtc(Compiler):
    name = "NVRTC"

    def __init__(self) -> None:
        try:
            with interrupts_postponed():
                import cuda.bindings.nvrtc as nvrtc
        except ImportError as error:
            raise _Missing(f"NVRTC needs cuda-bindings, which is missing ({error}).") from error
        self._nvrtc = nvrtc
        try:
            major, minor = self._call("nvrtcVersion")  # the first call loads the library
        except (RuntimeError, OSError) as error:
            reason = str(error).partition("\n")[0]  # the rest lists the folders that were searched
            raise _Missing(f"cuda-bindings could not load the NVRTC library ({reason}).") from error
        self.version = major, minor

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._nvrtc, name)(*arguments)
        if status:
            raise DeviceError(f"{name} failed with {status.name}.")
        return results

    def _read(self, getter: str, program: Any) -> bytes:
        """Fetch one of a program's outputs, which NVRTC writes into the caller's buffer."""
        output = bytearray(*self._call(f"{getter}Size", program))
        self._call(getter, program, output)
        return bytes(output)

    def compile(self, source: str, file: str, architecture: str) -> bytes:
        # NVRTC refuses host functions, so -default-device makes unmarked ones device functions.
        options = [x.encode() for x in (*OPTIONS, "-default-device", f"-arch={architecture}")]
        (program,) = self._call("nvrtcCreateProgram", source.encode(), file.encode(), 0, [], [])
        try:
            (status,) = self._nvrtc.nvrtcCompileProgram(program, len(options), options)
            if status:
                log = self._read("nvrtcGetProgramLog", program).decode(errors="replace")
                raise DeviceError(
                    f"NVRTC could not compile {file} for {architecture} ({status.name}). Check "
                    f"that CUDA {self.version[0]}.{self.version[1]} supports this GPU.\n"
                    + log.rstrip("\0\n")
                )
            return self._read("nvrtcGetCUBIN", program)
        finally:
            self._call("nvrtcDestroyProgram", program)


def find_compiler() -> Compiler:
    """Return the first compiler that can be used, or raise an error that says what each lacks."""
    problems, driver_major = [], driver_api.cuda_version()[0]
    for kind in _Nvcc, _Nvrtc:
        try:
            compiler = kind()
        except _Missing as problem:
            problems.append(str(problem))
            continue
        # A driver loads the cubins of a later minor version, but not of a later major one.
        if compiler.version[0] <= driver_major:
            return compiler
        problems.append(str(compiler.newer_than_driver()))
    extra = "cuda13" if driver_major >= 13 else "cuda12"
    raise DeviceError(
        f"GPU kernels are compiled on first use, and no compiler can be used. {' '.join(problems)} "
        f"To get NVRTC, install ragged-lod's '{extra}' extra: pip install \".[{extra}]\" in a "
        "checkout."
    )
