"""How time and memory grow with ten times the data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ragged.primitives.numba_policy import loading_kernels

from .cases import OPERATIONS, Case, our_call
from .timing import peak_bytes, progress, side_by_side, uncached
from .workloads import LARGE


def _entry(operation: str, case: Case, large: Case) -> dict[str, Any]:
    call, larger = our_call(operation, case), our_call(operation, large)
    with loading_kernels():
        call(), larger()
    return {
        "workload": case.name,
        "operation": operation,
        "growth": len(large.data) / len(case.data),
        "cached": side_by_side(call, larger),
        "uncached": uncached(call, larger),
        "peak_bytes": [peak_bytes(call), peak_bytes(larger)],
    }


def run(scale: float) -> Iterator[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for name in LARGE:
        case, large = Case(name, scale), Case(name, 10 * scale)
        entries = entries + [_entry(each, case, large) for each in filter(case.has, OPERATIONS)]
        progress(f"{name} at ten times the size")
        yield {"entries": entries}
