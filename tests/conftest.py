import contextlib
import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from network import Namespace
from processes import Commands

from yielory.protocol.system.cores import usable_cores

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tests start many processes, and an idle BLAS pool in each one spins on the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait out a real timeout, and a spare worker uses the core meanwhile."""
    return usable_cores() + 1


@pytest.fixture(autouse=True)
def private_user_state(tmp_path_factory, monkeypatch):
    """No test sees the user's secret or runs, or another test's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    for variable in ("YIELORY_SECRET", "YIELORY_KERNELS"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def commands(tmp_path):
    """Runs `yielory` in the test's folder, and ends whatever is still running afterwards."""
    with Commands(tmp_path) as started:
        yield started


@pytest.fixture
def small_disk(tmp_path):
    """A folder that only processes started with its `prefix` see, and that `fill` leaves full."""
    with contextlib.closing(Namespace("--mount")) as space:
        (tmp_path / "small").mkdir()
        space.run("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path / "small")
        space.prefix = space.within(tmp_path)
        filler = tmp_path / "small" / "filler"
        space.fill = lambda: space.run("sh", "-c", 'cat /dev/zero >> "$0" 2>&-; true', filler)
        space.free = lambda: space.run("rm", filler)
        space.rescue = lambda name: space.run("cp", "-r", filler.parent / name, tmp_path)
        yield space
