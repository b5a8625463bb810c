"""Counting cores under a CPU quota, from files laid out as Linux lays them out."""

import os

import pytest
from user_files import write

from yielory import Task
from yielory.protocol.system import cores
from yielory.scripts.launch.launcher import _default_islands

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def v1(group, quota, period=100_000):
    return {f"{group}/cpu.cfs_quota_us": f"{quota}\n", f"{group}/cpu.cfs_period_us": f"{period}\n"}


def v2(group, quota, period=100_000):
    return {f"{group}/cpu.max": f"{quota} {period}\n"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has 16 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(cores, "_PROCESS", tmp_path)

    def arrange(membership, system, files, root="/"):
        folder = tmp_path / "control groups"
        escaped = str(folder).replace(" ", r"\040")
        write(tmp_path / "cgroup", membership + "\n")
        mount = f"30 20 0:9 {root} {escaped} rw shared:4 - {system}"
        write(tmp_path / "mountinfo", f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n")
        for name, text in files.items():
            write(folder / name, text)

    return arrange


CASES = {
    "v2": ("0::/job", V2, v2("job", 300_000), "/", 3),
    "v2 unlimited": ("0::/job", V2, v2("job", "max"), "/", 16),
    "v2 parent": (
        "0::/a/b/c",
        V2,
        v2("a", 200_000) | v2("a/b", 500_000) | v2("a/b/c", "max"),
        "/",
        2,
    ),
    "v2 container": ("0::/", V2, v2(".", 200_000, 50_000), "/", 4),
    "v2 neighbour": ("0::/job", V2, v2("other", 100_000), "/", 16),
    "v2 outside the namespace": ("0::/../job", V2, v2(".", 100_000), "/", 16),
    "v1": ("4:cpu,cpuacct:/job\n3:cpuset:/x\n0::/y", V1, v1("job", 300_000), "/", 3),
    "v1 unlimited": ("4:cpu:/job", V1, v1("job", -1), "/", 16),
    "v1 parent": ("4:cpu:/a/b", V1, v1("a", 200_000) | v1("a/b", -1), "/", 2),
    "v1 container": ("4:cpu:/pod/a:b/in", V1, v1(".", 500_000) | v1("in", 400_000), "/pod/a:b", 4),
    "v1 another's mount": ("4:cpu:/job", V1, v1(".", 100_000), "/other", 16),
    "a fraction": ("0::/", V2, v2(".", 250_000), "/", 2),
    "under one core": ("0::/", V2, v2(".", 10_000), "/", 1),
    "over the cores": ("0::/", V2, v2(".", 6_400_000), "/", 16),
    "unreadable level": ("0::/a/b", V2, v2("a", 200_000) | {"a/b/cpu.max": ""}, "/", 2),
}


@pytest.mark.parametrize("case", CASES)
def test_the_tightest_quota_counts(machine, case):
    *layout, expected = CASES[case]
    machine(*layout)
    assert cores.usable_cores() == expected


def test_a_system_without_cgroups_has_all_its_cores(machine):
    assert cores.usable_cores() == 16


def test_timed_work_gets_no_more_islands_than_the_quota_pays_for(machine):
    machine("0::/", V2, v2(".", 300_000))
    assert _default_islands(Task({"abs": abs}, [1, 2], timeout=1), is_demonstration=False) == 3
