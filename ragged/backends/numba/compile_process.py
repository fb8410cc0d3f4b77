"""Compiling kernels in a child process.

Compiling holds the GIL for long stretches, and takes locks that ``fork`` must wait for. In a child,
compiling stalls none of the program's threads, and the program can exit at any moment.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from .. import loading_lock
from . import cache_key
from .kernel import Kernel

_PROGRAM = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve()
"""
_NICENESS = 5  # so that on a busy machine the program itself comes first


def compile_in_child(kernels: Sequence[Kernel]) -> bool:
    """Load each kernel as soon as a child has compiled it. Returns False if the child failed."""
    # In a frozen or embedded program, sys.executable would start that program again.
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return False
    exiting: list[bool] = []
    requests = [(k.name, k.variant, cache_key.sources(k.module)) for k in kernels]
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        # The lock delays any fork, which would inherit a pipe that Popen waits to see closed.
        with loading_lock.held():
            child = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # so that Ctrl-C does not reach the child
            )
        assert child.stdin is not None and child.stdout is not None
        parent = os.getpid()

        def stop() -> None:
            if os.getpid() == parent:
                exiting.append(True)
                child.kill()

        atexit.register(stop)
        with child:
            try:
                child.stdin.write(pickle.dumps(sys.path) + pickle.dumps(requests))
                child.stdin.flush()
                for kernel in kernels:
                    kernel.load(pickle.load(child.stdout))
                return True
            finally:
                child.kill()
                atexit.unregister(stop)
    return bool(exiting)


def serve() -> None:
    """Compile the requested kernels in the child. A broken pipe ends it if the parent exits."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # send stray prints to stderr, so that they cannot corrupt the replies
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    for name, variant, sources in pickle.load(sys.stdin.buffer):
        kernel = Kernel.named(name, variant)
        if cache_key.sources(kernel.module) != sources:  # the package has been upgraded
            return
        pickle.dump(kernel.compile(), replies)
        replies.flush()
