"""The Compose file, as the real tool reads it, and its commands on hosts of a private network."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from deployed import finish, stored, write_task
from processes import Running
from strays import wait_until

from yielory.islands.link.spool import Spool

ROOT = Path(__file__).parents[2]


def configure(**variables):
    """What `docker compose config` makes of the file."""
    for tool in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(tool[0]) and not run([*tool, "version"]).returncode:
            with tempfile.NamedTemporaryFile() as empty:  # in place of the user's .env
                files = ["--env-file", empty.name, "--file", ROOT / "docker-compose.yml"]
                return run([*tool, *files, "config"], **variables)
    pytest.skip("needs Docker Compose")


def run(command, **variables):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def services(**variables):
    configured = configure(**variables)
    assert configured.returncode == 0, configured.stderr
    return yaml.safe_load(configured.stdout)["services"]


def image_setting(instruction):
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    return next(line.split(maxsplit=1)[1] for line in lines if line.startswith(instruction))


class Containers:
    """Runs a service's exact command on a host of its own, in the folder that is the volume."""

    def __init__(self, commands, network, **variables):
        self.services = services(**variables)
        self._commands, self._network = commands, network

    def start(self, name):
        service = self.services[name]
        host = self._network.host(service.get("hostname", name))
        command = service["command"]
        arguments = shlex.split(command) if isinstance(command, str) else command
        running = self._commands.start(*arguments, prefix=host.prefix, env=service["environment"])
        running.is_healthy = lambda: self._is_healthy(service, host)
        return running

    def _is_healthy(self, service, host):
        kind, *command = service["healthcheck"]["test"]
        assert kind == "CMD"
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = os.environ | service["environment"] | {"PATH": path}
        return Running([*host.prefix, *command], self._commands.folder, "health", env).wait() == 0


def test_there_is_no_default_secret():
    refused = configure(YIELORY_SECRET="")
    assert refused.returncode and "yielory secret" in refused.stderr


def test_the_services_run_unprivileged_from_a_volume_and_publish_only_to_this_machine():
    assert json.loads(image_setting("ENTRYPOINT")) == ["yielory"]
    assert image_setting("USER") == "yielory"
    configured = services()
    assert configured.keys() == {"cia", "kernels", "island"}
    for service in configured.values():
        assert image_setting("WORKDIR") in str(service["volumes"])
        assert not {"user", "entrypoint", "container_name"} & service.keys()
        assert all("127.0.0.1" in str(port) for port in service.get("ports", ()))
    assert "ports" not in configured["island"]  # or it could not be scaled


def test_the_three_services_work_together(commands, network, tmp_path):
    compose = Containers(
        commands, network, YIELORY_TASK="selection", YIELORY_OPTIONS="--episodes 5"
    )
    cia, kernels = compose.start("cia"), compose.start("kernels")
    cia.expect("dashboard at http://127.0.0.1:7462/")
    kernels.expect("listening on")
    island = compose.start("island")
    assert island.wait() == 0, island.stderr
    assert stored(tmp_path / "cia") == {"island": 5}
    assert cia.is_healthy() and kernels.is_healthy() and island.is_healthy()


def test_scaled_islands_differ_in_name_and_their_spools_are_found_again(
    commands, network, tmp_path
):
    task = tmp_path / write_task(tmp_path)
    compose = Containers(commands, network, YIELORY_TASK=str(task))
    replicas = [compose.start("island") for _ in range(2)]

    def spooled():
        counts = []
        for path in tmp_path.glob("runs/*/islands/*.sqlite"):
            with contextlib.closing(Spool(path)) as spool:
                counts += [spool.progress(name).episodes for name in ("island", "island-2")]
        return [count for count in counts if count]

    wait_until(lambda: len(spooled()) == 2, pause=0.1)
    for replica in replicas:
        replica.process.kill()
        replica.wait()
    before = sum(spooled())

    compose.start("cia").expect("listening on")
    only = compose.start("island")  # scaled down
    wait_until(lambda: len(stored(tmp_path / "cia")) == 2, pause=0.1)
    assert before + finish(tmp_path, only) == stored(tmp_path / "cia").total()
    assert stored(tmp_path / "cia").keys() == {"island", "island-2"}
