import pytest
from processes import Commands
from strays import wait_until

from yielory.kernels import KernelClient


def _start(commands, *arguments, bind="127.0.0.1:0", env=None):
    running = commands.start("kernels", "--bind", bind, *arguments, env=env)
    running.address = running.expect(r"listening on (\S+)\n")[1]
    return running


@pytest.fixture
def serve(commands):
    """Starts a service for this test alone."""
    return lambda *arguments, **keywords: _start(commands, *arguments, **keywords)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with Commands(folder) as commands:
        env = {"YIELORY_SECRET": "", "XDG_STATE_HOME": str(folder)}
        yield _start(commands, "--memory", "64M", env=env)


@pytest.fixture
def client(service):
    with KernelClient(service.address, timeout=60) as connected:
        wait_until(lambda: connected.usage().arrays == 0)  # an earlier test's
        yield connected
