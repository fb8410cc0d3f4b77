"""An operating-system lock that lets one call at a time write to a folder.

The system releases the lock when its process dies, so a killed run never blocks the next one. The
lock's file is deleted on release, so that a finished folder holds nothing but its shards.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = ".shards-lock"


def _busy(folder: Path) -> RuntimeError:
    return RuntimeError(
        f"Another run is writing shards to {folder}. Wait for it to end, or choose another folder."
    )


if sys.platform == "win32":

    @contextmanager
    def locked(folder: Path) -> Iterator[None]:
        """Hold the folder's lock. Windows deletes a temporary file when its process closes it."""
        try:
            descriptor = os.open(folder / _NAME, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            raise _busy(folder) from None
        try:
            yield
        finally:
            os.close(descriptor)

else:
    import fcntl

    @contextmanager
    def locked(folder: Path) -> Iterator[None]:
        """Hold the folder's lock, or raise if another thread or process holds it."""
        path = folder / _NAME
        with open(path, "ab") as file:  # NFS locks only files that are open for writing
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have deleted the file since it was opened here.
                held = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except (BlockingIOError, FileNotFoundError):
                held = False
            if not held:
                raise _busy(folder)
            try:
                yield
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(path)
