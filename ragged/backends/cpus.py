"""Counts the CPUs that the process may use, given its affinity and its Linux cgroup quotas."""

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
    """Return the CPU quotas of this process's cgroups and their ancestors, in CPUs, rounded up.

    `membership` is the file that lists the process's cgroups, and `mount` is where the cgroup file
    system is mounted.
    """
    found = []
    for folder, files in _quota_files(membership, mount):
        with suppress(OSError, ValueError, ZeroDivisionError):  # unlimited is "max" or -1
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            found.append(math.ceil(int(quota) / int(period)))
    return tuple(cpus for cpus in found if cpus > 0)


def _quota_files(membership: Path, mount: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield each cgroup folder that may set a quota, with the files for its quota and period.

    The root of the mount is included, because a container sees its own cgroup there, whatever the
    group's path is outside the container.
    """
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                if not controllers:  # version 2
                    yield mount / group, ("cpu.max",)
                elif "cpu" in controllers.split(","):
                    yield mount / "cpu" / group, ("cpu.cfs_quota_us", "cpu.cfs_period_us")
