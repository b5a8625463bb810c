"""A Dask worker's island. It takes assignments from its pipe, and answers each with a report."""

import contextlib
import os
import secrets
import shutil
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from yielory.islands.link.remote import RemoteLink
from yielory.islands.link.spool import Progress, Spool
from yielory.islands.work.agent import Agent
from yielory.islands.work.instances import UNSTABLE_LIST, FixedSet, Instance
from yielory.islands.work.run_folder import ANSWERS, RunFolder
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.security import SECRET_VARIABLE, find_secret
from yielory.scripts.launch.config import IslandConfig
from yielory.scripts.launch.dask.messages import (
    ASSIGNMENT_SECONDS,
    PIECE_BYTES,
    UNFETCHED,
    ClusterConfig,
    InstanceRef,
    Report,
    StreamRange,
)
from yielory.scripts.launch.island import IslandProcess, stream_rng
from yielory.scripts.launch.staging import StagedSource

_POLL_SECONDS = 0.05


class _AssignedInstances:
    """Gives the agent an assignment's instances, until its time is up."""

    def __init__(self, instances: FixedSet, refs: tuple[InstanceRef, ...], deadline: float) -> None:
        self._instances, self._refs, self._deadline = instances, deque(refs), deadline

    def claim(self, island: str, most: int) -> list[Instance]:
        count = min(most, len(self._refs)) if time.monotonic() < self._deadline else 0
        return [self._resolve(self._refs.popleft()) for _ in range(count)]

    def _resolve(self, ref: InstanceRef) -> Instance:
        if (position := self._instances.find(ref.name, ref.position)) is None:
            raise InputError(
                f"its copy of the task does not have the instance {ref.name!r}; "
                "every worker needs the same files"
            )
        own = self._instances[position]
        if self._instances.is_positional and own.version != ref.version:
            raise InputError(UNSTABLE_LIST)
        return own._replace(position=ref.position)


class DaskIsland(IslandProcess):
    def __init__(self, config: IslandConfig, cluster: ClusterConfig) -> None:
        super().__init__(config)
        self._cluster = cluster
        self._streams: dict[str, tuple[Iterator[Any], int]] = {}  # and how far each has got

    def run(self) -> None:
        cluster, source = self._cluster, self.config.source
        assert self.config.out is not None
        with contextlib.suppress(OSError):  # without it, the task's files may be where we are
            os.chdir(cluster.directory)
        path = cluster.secret_file
        if secret := find_secret(path if path and path.exists() else None):
            os.environ[SECRET_VARIABLE] = secret.reveal()
        if cluster.kernels:
            os.environ.setdefault("YIELORY_KERNELS", cluster.kernels)
        if isinstance(source, StagedSource):
            self.config = replace(self.config, source=source.copy_to(self.config.out))
        super().run()

    def _open_folder(self, stack: contextlib.ExitStack) -> None:
        if difference := self._cluster.task.difference(self.task.info):
            raise InputError(f"its copy of the task is not the same: {difference}")
        assert self.config.out and self.config.name
        self.folder, self.name = RunFolder(self.config.out), self.config.name
        self.seed = self._cluster.run.seed
        self.spool = Spool(self.config.out / "spool.sqlite")
        stack.callback(self.spool.close)

    def _work(self, agent: Agent, progress: Progress) -> None:
        link = self.selector.link
        assert isinstance(link, RemoteLink)
        drain, agent.waits_for_results = link.outbox.divert(), True
        instances = FixedSet(self.task) if self.task.is_fixed else None
        while not self.stopping:
            if not self.pipe.poll(_POLL_SECONDS):
                continue
            try:
                assignment = self.pipe.recv()
            except EOFError:
                return
            report, started = Report(link.hello), time.monotonic()
            deadline = started + ASSIGNMENT_SECONDS
            try:
                if instances is None:
                    report.exhausted = self._work_on_range(agent, assignment, deadline)
                else:
                    agent.work_on_set(_AssignedInstances(instances, assignment, deadline), None)
            except YieloryError as error:
                report.error = f"{self.name}: {error}"
            report.seconds = time.monotonic() - started
            if not link.has_reached_cia:
                report.warning = (
                    f"{self.name} cannot reach the CIA at {self.config.cia}, so it learns alone; "
                    "give --bind an address that the workers can reach"
                )
            if link.outbox.await_hold():
                report.batches, report.files = drain(), _take_answers(self.folder.path)
                self.pipe.send(report)

    def _work_on_range(self, agent: Agent, part: StreamRange, deadline: float) -> bool:
        items, done = self._streams.get(part.stream, (iter(()), -1))
        if done != part.done:  # another worker had it, or a report was lost
            items = agent.open_stream(stream_rng(self.seed, part.stream, part.done), part.done)
        before = agent.episodes
        exhausted = agent.work_on_stream(items, part.limit, deadline)
        self._streams[part.stream] = (items, part.done + agent.episodes - before)
        return exhausted


def _take_answers(folder: Path) -> dict[str, bytes | Path]:
    files: dict[str, bytes | Path] = {}
    room = PIECE_BYTES
    for path in [path for path in (folder / ANSWERS).rglob("*") if not path.is_dir()]:
        name = str(path.relative_to(folder))
        if (size := path.stat().st_size) <= room:
            files[name], room = path.read_bytes(), room - size
        else:
            files[name] = path.rename(folder / f"{secrets.token_hex(8)}{UNFETCHED}")
    # Or each later search would go through all the subfolders.
    shutil.rmtree(folder / ANSWERS, ignore_errors=True)
    return files
