"""A working directory on NFS, as on most clusters."""

import os

import pytest
from deployed import assert_each_square_once, await_episodes, finish, write_task
from user_files import QUICK, write

# NFS turns `flock` into a byte-range lock, which needs a file that is open in the matching mode.
NFS_LOCKS = """
import errno, fcntl, os
local = fcntl.flock
def flock(file, kind):
    mode = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
    if mode == {fcntl.LOCK_SH: os.O_WRONLY, fcntl.LOCK_EX: os.O_RDONLY}.get(kind & ~fcntl.LOCK_NB):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    local(file, kind)
fcntl.flock = flock
open("patched", "w").close()
"""


def test_one_host_works_with_the_locks_of_nfs(commands, tmp_path):
    write(tmp_path / "site/sitecustomize.py", NFS_LOCKS)
    task = write_task(tmp_path, instances="range(20)")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")]).rstrip(":")
    commands.run("up", task, *QUICK, "--islands=2", "--out=out", env={"PYTHONPATH": path})
    assert (tmp_path / "patched").exists()
    assert_each_square_once(tmp_path / "out", tmp_path / "out", 20)


@pytest.mark.parametrize("out", [(), ("--out=work",)])
def test_two_hosts_never_share_a_ledger(commands, network, tmp_path, out):
    east, west = network.host("east"), network.host("west")
    write(tmp_path / "boot_id", "another-kernel\n")
    west.run("mount", "--bind", tmp_path / "boot_id", "/proc/sys/kernel/random/boot_id")
    extra = """
        def square(n):
            while n == 2 and not os.path.exists("enough"):
                time.sleep(0.01)
    """
    task = write_task(tmp_path, instances="range(4)", extra=extra)
    commands.start("cia", "--bind=0.0.0.0:7460", "--out=cia", "--no-dashboard", prefix=east.prefix)
    join = ("island", task, "--cia=east:7460", *out)
    first = commands.start(*join, "--shard=1/2", prefix=east.prefix)
    await_episodes(tmp_path / "cia")
    second = commands.start(*join, "--shard=2/2", prefix=west.prefix)
    if out:
        assert second.wait() == 1
        assert "is in use on the host east" in second.stderr
    else:
        assert second.wait() == 0, second.stderr
        assert len(list(tmp_path.glob("runs/*/islands/ledger.sqlite"))) == 2
    assert finish(tmp_path, first) == 2
