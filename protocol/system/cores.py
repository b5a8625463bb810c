"""How many cores this process can keep busy."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """The cores that it may run on, or fewer if a cgroup's CPU quota allows fewer.

    A quota is rounded down, since throttling would count as the running time of algorithms.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    with contextlib.suppress(OSError, ValueError):  # a system without cgroups
        limits += filter(None, map(_quota, _groups()))
    return min(limits)


def _groups() -> Iterator[Path]:
    """The folders of this process's cgroups and of those above them, whose quotas also bind it."""
    own = {}  # by type of file system
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, source = line.partition(" - ")
        # A container mounts only its own part of the tree, which starts at `root`.
        root, folder = map(_unescape, mount.split(" ")[3:5])
        if (group := own.get(source.partition(" ")[0])) and group.is_relative_to(root):
            below = group.relative_to(root)
            if ".." not in below.parts:  # else the process is outside its cgroup namespace
                yield from (folder / level for level in (below, *below.parents))


def _quota(group: Path) -> int | None:
    """In whole cores, and at least one. Version 2 writes no quota as "max", and version 1 as -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(n) for name in names for n in (group / name).read_text().split())
            if quota > 0 and period > 0:
                return max(1, quota // period)
    return None


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescape(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))
