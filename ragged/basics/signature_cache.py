"""A cache that lets repeated calls skip their argument checks and their choice of kernel.

A call's *signature* is what stays the same from one batch to the next: dtypes, the shape of an
item, the number of levels, the device and the options. A *binder* is a function of a signature. It
makes the checks and choices that depend on nothing else, and returns a function that does the
remaining work on each batch. `by_signature` caches what a binder returns.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

MOST_SIGNATURES = 1024  # for each binder; the least recently used one is dropped first

_caches: list[Any] = []


def by_signature(binder: F) -> F:
    """Cache `binder`, whose arguments must be hashable and must hold no array.

    An exception is not cached, so a check that fails does so on every call. Arguments of different
    types, such as 1, 1.0 and True, are different signatures. CPython's ``lru_cache`` holds no lock
    while the binder runs, which makes it safe under threads and ``fork``.
    """
    cached = lru_cache(MOST_SIGNATURES, typed=True)(binder)
    _caches.append(cached)
    return cast(F, cached)


def forget_signatures() -> None:
    """Make every binder decide again, as is needed when new kernels have been loaded."""
    for cached in _caches:
        cached.cache_clear()
