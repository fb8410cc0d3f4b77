"""How many CPUs the process may keep busy."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *quotas(*_CONTROL_GROUPS)])


@cache
def quotas(membership: Path, mount: Path) -> tuple[int, ...]:
    """The CPU limits of this process's control groups and of those above them, rounded up."""
    found = []
    for folder, files in _groups(membership, mount):
        with suppress(OSError, ValueError, ZeroDivisionError):  # no limit is "max", or -1
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            found.append(math.ceil(int(quota) / int(period)))
    return tuple(cpus for cpus in found if cpus > 0)


def _groups(membership: Path, mount: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """A container sees its own group at the root of the mount, whatever its path is outside."""
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                if not controllers:  # version 2
                    yield mount / group, ("cpu.max",)
                elif "cpu" in controllers.split(","):
                    yield mount / "cpu" / group, ("cpu.cfs_quota_us", "cpu.cfs_period_us")
