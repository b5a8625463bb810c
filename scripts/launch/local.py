"""A local run's islands, as processes."""

import json
import logging
import os
import signal
import time
from collections.abc import Iterable

from yielory.islands.tasks.task import Task
from yielory.islands.work.ledger import Ledger
from yielory.islands.work.run_folder import RunFolder
from yielory.protocol.errors import YieloryError
from yielory.protocol.messages import Event
from yielory.protocol.system.files import require_space
from yielory.scripts.launch import process as children
from yielory.scripts.launch.config import LaunchOptions
from yielory.scripts.launch.island import INTERRUPTED, hash_seed
from yielory.scripts.launch.process import Child
from yielory.scripts.launch.services import Services

log = logging.getLogger(__name__)

# Islands start together, or the first one up would do all of a short job. But not at any price.
_GATHER_SECONDS = 15.0
_MAX_RELIEFS = 20
_FINISHED = (0, 3)
_KILLED = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, INTERRUPTED)


class Fleet:
    def __init__(
        self,
        plan: LaunchOptions,
        task: Task,
        count: int,
        g_island: bool,
        folder: RunFolder,
        services: Services,
        ledger: Ledger | None,
    ) -> None:
        self._plan, self._task, self._folder = plan, task, folder
        self._services, self._ledger = services, ledger
        self._names = [f"island-{number}" for number in range(1, count + 1)]
        self._g_island = self._names[min(1, count - 1)] if g_island else None
        self._isolated = {name for name in self._names if plan.isolate}
        self._running: dict[str, Child] = {}
        self._reliefs = 0
        self.lost: list[str] = []
        self._gate, self._gate_keeper = os.pipe()
        self._awaited = set(self._names)
        self._gate_opens_at: float | None = time.monotonic() + _GATHER_SECONDS

    def start(self) -> None:
        for name in self._names:
            self._start(name)

    def attend(self, events: Iterable[Event]) -> bool:
        """Look after the islands. False once all have ended; raises if one reports an error."""
        self._awaited -= {event.island for event in events if event.kind == "joined"}
        for name, child in list(self._running.items()):
            if (status := child.status) is not None:
                del self._running[name]
                self._awaited.discard(name)
                self._ended(child, status)
        if self._gate_opens_at and (not self._awaited or time.monotonic() > self._gate_opens_at):
            self._open_gate()
        if not self._running and self.lost and self._work_is_left():
            self._reliefs += 1
            lost, self.lost = self.lost, []
            for name in lost:
                log.warning("starting %s again, since instances are left", name)
                self._start(name)
        return bool(self._running)

    def stop(self) -> None:
        for child in self._running.values():
            child.terminate()
        self._open_gate()
        children.stop(self._running.values())
        self._running.clear()

    def _open_gate(self) -> None:
        if self._gate_opens_at:
            self._gate_opens_at = None
            os.close(self._gate_keeper)

    def _work_is_left(self) -> bool:
        if self._ledger is None or self._reliefs >= _MAX_RELIEFS:
            return False
        return self._ledger.finished() < len(self._ledger.positions)

    def _ended(self, child: Child, status: int) -> None:
        name = child.name
        if complaint := child.complaint():
            raise YieloryError(f"{name}: {complaint}")
        if status in _FINISHED:
            return
        if status in _KILLED:
            log.warning("%s was killed; the others go on", name)
            self.lost.append(name)
            return
        require_space(self._folder.path)  # a full disk ends a process in many ways
        if name in self._isolated:
            raise YieloryError(f"{name} crashed with status {status}; see {child.log}")
        else:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            log.warning(
                "%s crashed (%s); starting it again with its algorithms isolated", name, cause
            )
            self._isolated.add(name)
            self._start(name)

    def _start(self, name: str) -> None:
        plan, subsets = self._plan, self._task.repertoires
        settings = {
            "cia": self._services.address,
            "name": name,
            "out": self._folder.path,
            "episodes": plan.episodes,
            "policy": plan.policy,
            "shard": plan.shard and "{}/{}".format(*plan.shard),
            "timeout": plan.source.timeout,
            "features": ",".join(plan.source.feature_columns) or None,
            "repertoire": ",".join(subsets[self._names.index(name) % len(subsets)])
            if subsets
            else None,
            "pace": plan.pace,
            "gate": self._gate,
        }
        arguments = [
            f"--{option}={value}" for option, value in settings.items() if value is not None
        ]
        arguments += [
            f"--param={key}={json.dumps(value)}" for key, value in plan.parameters.items()
        ]
        arguments += ["--g-island"] if name == self._g_island else []
        arguments += ["--isolate"] if name in self._isolated else []
        self._running[name] = Child(
            name,
            ["island", *arguments, "--", plan.source.spec],
            self._services.logs / f"{name}.log",
            self._services.environment | {"PYTHONHASHSEED": hash_seed()},
            descriptors=[self._gate],
        )
