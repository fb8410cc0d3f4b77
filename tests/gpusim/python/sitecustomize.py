"""Makes NVRTC append the PTX to each cubin, as bin/nvcc does, because the simulator runs the PTX.

Python imports this file when it starts under `run`. It changes `cuda.bindings.nvrtc` only if a
program imports that.
"""

import sys
from importlib.machinery import PathFinder


def append_ptx(nvrtc):
    get_size, get_cubin = nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN

    def trailer(program):
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])  # which counts the final zero byte
        nvrtc.nvrtcGetPTX(program, ptx)
        return b"GPUSIM" + ptx

    def size_with_ptx(program):
        status, size = get_size(program)
        return status, size and size + len(trailer(program))

    def cubin_with_ptx(program, output):
        result = get_cubin(program, output)
        if size := get_size(program)[1]:
            added = trailer(program)
            output[size : size + len(added)] = added
        return result

    nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN = size_with_ptx, cubin_with_ptx


class NvrtcFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "cuda.bindings.nvrtc" or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), append_ptx(module))
        return spec


sys.meta_path.insert(0, NvrtcFinder)
