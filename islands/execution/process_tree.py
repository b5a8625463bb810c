"""The CPU time and memory of a program, with all that it starts."""

import contextlib
import os
import resource
import sys

import psutil

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class ProcessTree:
    """A session's leader, the rest of its session, and descendants that were seen to leave it.

    The kernel's account of the leader covers only the children that it waited for, so the others
    are sampled.
    """

    _latest = frozenset(psutil.pids())  # as of the last search by any tree

    def __init__(self, leader: int) -> None:
        self.cpu_seconds = 0.0
        # Those that ran before it did. Looking into every process takes milliseconds.
        self.older = self._seen = ProcessTree._latest - {leader}
        self._leader = leader
        self._members: dict[int, psutil.Process] = {}
        self._cpu: dict[int, float] = {}
        self._orphans: set[int] = set()  # when they end, no member inherits their CPU time
        self._ended_cpu = 0.0
        self._resident = self._peak = 0
        self._add(leader)
        self.sample_memory()

    def sample(self) -> None:
        self._search()
        for pid, process in list(self._members.items()):
            try:
                with process.oneshot():
                    self._cpu[pid] = sum(process.cpu_times()[:4])
                    if pid != self._leader and process.ppid() not in self._members:
                        self._orphans.add(pid)
            except psutil.Error:
                del self._members[pid]
                self._ended_cpu += self._cpu.pop(pid, 0.0) * (pid in self._orphans)
        self.cpu_seconds = self._ended_cpu + sum(self._cpu.values())
        self.sample_memory()

    @property
    def has_descendants(self) -> bool:
        return len(self._members) > 1

    @property
    def is_running(self) -> bool:
        """Whether any that the last sample found has yet to end."""
        for process in self._members.values():
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def holds_more_than(self, most: int) -> bool:
        """As of the last sample, and with a shared page counted once."""
        # Twice, since a fork or an exit meanwhile inflates the count.
        return self._resident > most and all(self._shared_once() > most for _ in range(2))

    def totals(self, leader: resource.struct_rusage) -> tuple[float, int | None]:
        """CPU seconds and peak bytes, given the kernel's final account of the leader."""
        others = self._ended_cpu + sum(s for pid, s in self._cpu.items() if pid != self._leader)
        cpu = max(self.cpu_seconds, leader.ru_utime + leader.ru_stime + others)
        # A child starts with its parent's peak, so the kernel's figure says nothing up to ours.
        is_its_own = leader.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return cpu, max(self._peak, is_its_own * leader.ru_maxrss * _MAXRSS_BYTES) or None

    def _search(self) -> None:
        running = ProcessTree._latest = frozenset(psutil.pids())
        new, self._seen = running - self._seen, running
        self.older &= running  # or a number could be used again
        for pid in sorted(running.difference(self._members)):
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(pid) in self._members or (
                    pid in new and psutil.Process(pid).ppid() in self._members
                ):
                    self._add(pid)

    def _add(self, pid: int) -> None:
        with contextlib.suppress(psutil.Error):
            self._members[pid] = psutil.Process(pid)

    def sample_memory(self) -> None:
        sizes = [0]
        for process in self._members.values():
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
        grew, self._resident = sum(sizes) > self._resident, sum(sizes)
        self._peak = max(self._peak, *sizes)
        if grew and self._resident > self._peak:
            self._peak = max(self._peak, self._shared_once())

    def _shared_once(self) -> int:
        """Slow: it goes through every page."""
        total = 0
        for process in self._members.values():
            with contextlib.suppress(psutil.Error):
                info = process.memory_full_info()
                total += getattr(info, "pss", info.uss)  # only Linux has the first
        return total
