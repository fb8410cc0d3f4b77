from __future__ import annotations

from typing import Any

import cupy

from ..cases import Answer, Case, Idioms
from . import by_index


def _spread(values: Any, lengths: Any, total: int) -> Any:
    return values[lengths.cumsum().searchsorted(cupy.arange(total), "right")]


def idioms(case: Case, device: str) -> Idioms:
    return by_index.idioms(case, cupy, cupy.asarray, _spread, cupy.argsort)


def answer(result: Any) -> Answer:
    return (result[0].get(), result[1].get()) if isinstance(result, tuple) else (result.get(), None)
