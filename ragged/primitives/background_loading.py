"""A thread that fetches host kernels while calls carry on with NumPy. It ends when it is idle."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from ..backends import loading_lock
from ..backends.binding import Signature

Request = tuple[Signature, int, bool]
"""A signature, its size class, and whether kernels that are not in the cache may be compiled."""


class Loader:
    def __init__(self, fetch: Callable[[list[Request]], None]) -> None:
        self._fetch = fetch
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()  # never held while the thread works
        self._requests: dict[Request, None] = {}
        self._thread: threading.Thread | None = None
        self._stopped = False

    def request(self, request: Request) -> None:
        with self._lock:
            self._requests[request] = None
            # Once Python is exiting, it is too late to arrange for a new thread to be stopped.
            if self._thread is None and not self._stopped and threading.main_thread().is_alive():
                loading_lock.lock()  # registers its fork hooks before the thread imports anything
                thread = threading.Thread(target=self._serve, name="ragged-loader", daemon=True)
                with suppress(RuntimeError):  # if no thread can start, calls stay on NumPy
                    thread.start()
                    self._thread = thread
                    atexit.unregister(self._stop)
                    atexit.register(self._stop)

    def _serve(self) -> None:
        while True:
            with self._lock:
                requests, self._requests = list(self._requests), {}
                if not requests or self._stopped:
                    self._thread = None
                    return
            self._fetch(requests)

    def _stop(self) -> None:
        """At exit, take the loading lock for good, so that LLVM is not in use as it shuts down."""
        self._stopped = True
        loading_lock.lock().acquire()

    def wait(self) -> None:
        """Return when every request so far has been served."""
        while (thread := self._thread) is not None:
            thread.join()
