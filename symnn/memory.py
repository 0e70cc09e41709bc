"""How much more memory this process may take: the least that the host, a container or `ulimit` leaves it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For cgroups of version 2 and 1: the folder, the files of the limit and the use, and the prefix in `memory.stat`.
CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def used() -> int:
    return int(psutil.Process().memory_info().rss)


def free() -> float:
    return min(psutil.virtual_memory().available, allowed())


def allowed() -> float:
    """What the limits on this process leave, however much the host has."""
    return max(0, min([left_by_cgroups(), *_left_by_ulimit()]))


def left_by_cgroups(root: Path = Path("/")) -> float:
    """Every group above the process's own limits it too. Cached files count as free, since the kernel drops them."""
    left = math.inf
    for folder, limit, usage, prefix in _groups(root):
        with suppress(OSError, ValueError):  # no such group here, or its limit is `max`
            room = int((folder / limit).read_text()) - int((folder / usage).read_text())
            with suppress(OSError):
                counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                room += sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
            left = min(left, room)
    return left


def _groups(root: Path) -> Iterator[tuple[Path, str, str, str]]:
    """A container may see the host's name for its group, and yet have that group as the top folder."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in lines):
        for top, limit, usage, prefix in (CGROUPS[each] for each in controllers.split(",") if each in CGROUPS):
            group = Path(name.lstrip("/"))
            yield from ((root / top / each, limit, usage, prefix) for each in (group, *group.parents))


def _left_by_ulimit() -> Iterator[int]:
    if sys.platform == "linux":
        import resource

        taken = psutil.Process().memory_info()
        for kind, size in ((resource.RLIMIT_AS, taken.vms), (resource.RLIMIT_DATA, taken.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - size
