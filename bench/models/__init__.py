"""Times whole layers and models on the CPU, beside padding, jagged tensors and loops.

Each other file here has a dict `CASES`. A case takes a scale and returns its contestants by name.
A contestant runs one whole step from flat data and lengths, and returns a tensor on which all must
agree. The entry "share" instead gives the share of the padded batch that real items fill.
"""

from __future__ import annotations

import importlib
import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

import ragged
from ragged.primitives.numba_policy import loading_kernels

from ..timing import in_turns, measure_each, once

FAMILIES = ("attention", "products", "speech", "pretrained")


def cases() -> dict[str, Callable[[float], dict[str, Callable[[], Any]]]]:
    modules = [importlib.import_module(f"{__name__}.{name}") for name in FAMILIES]
    return {title: case for module in modules for title, case in module.CASES.items()}


def peak_bytes(step: Callable[[], Any]) -> int:
    """The peak of what a step allocates through PyTorch, plus the peak through NumPy."""
    ragged.release_memory()
    tracemalloc.start()
    step()
    through_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        step()
    changes = [x for x in profiler.profiler.kineto_results.events() if x.name() == "[memory]"]
    changes.sort(key=lambda x: x.start_ns())
    return through_numpy + max(accumulate((x.nbytes() for x in changes), initial=0))


def measure(title: str, scale: float) -> dict[str, Any]:
    torch.manual_seed(0)
    steps = cases()[title](scale)
    share = float(steps.pop("share")())
    with loading_kernels():  # a long run would have loaded them by now
        wanted = steps["ragged"]().detach()
    first_times = []
    for name, step in steps.items():
        time, got = once(step)
        first_times.append(time)
        slack = 1e-3 * float(wanted.abs().max())
        torch.testing.assert_close(
            got.detach(), wanted, rtol=1e-3, atol=slack, msg=f"{name} differs"
        )
    budget = scale * min(max(1.5, 3 * sum(first_times)), 12)
    times = dict(zip(steps, in_turns(*steps.values(), budget=budget), strict=True))
    return {
        "workload": "models",
        "operation": title,
        "share": share,
        "ours": times.pop("ragged"),
        "peers": times,
        "peaks": {name: peak_bytes(steps[name]) for name in ("ragged", "padded")},
    }


def run(scale: float) -> dict[str, Any]:
    return measure_each(cases(), measure, scale)
