"""A worker's island: a process that takes orders from a pipe and answers each with a report."""

import contextlib
import itertools
import os
import secrets
import shutil
import sys
import time
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from yielory.islands.link.remote import RemoteLink
from yielory.islands.work.instances import UNSTABLE_LIST, FixedSet, Instance
from yielory.islands.work.run_folder import ANSWERS
from yielory.protocol.errors import InputError, YieloryError
from yielory.protocol.security import SECRET_VARIABLE, find_secret
from yielory.scripts.launch.dask.messages import (
    ORDER_SECONDS,
    PIECE_BYTES,
    UNFETCHED,
    InstanceRef,
    Order,
    Posting,
    Report,
    StreamRange,
)
from yielory.scripts.launch.island import IslandConfig, IslandProcess, Workplace, stream_rng
from yielory.scripts.launch.staging import StagedSource

_IDLE_SECONDS = 0.05


class _Hand:
    """Deals an order's cards to the agent, until the order's time is up."""

    def __init__(
        self, instances: FixedSet, cards: tuple[InstanceRef, ...], deadline: float
    ) -> None:
        self._instances, self._cards, self._deadline = instances, deque(cards), deadline

    def claim(self, island: str, most: int) -> list[Instance]:
        count = min(most, len(self._cards)) if time.monotonic() < self._deadline else 0
        return [self._instance(self._cards.popleft()) for _ in range(count)]

    def _instance(self, card: InstanceRef) -> Instance:
        if (position := self._instances.find(card.name, card.position)) is None:
            raise InputError(
                f"its copy of the task does not have the instance {card.name!r}; "
                "every worker needs the same files"
            )
        own = self._instances[position]
        if self._instances.is_positional and own.version != card.version:
            raise InputError(UNSTABLE_LIST)
        return own._replace(position=card.position)


class WorkerIsland(IslandProcess):
    def __init__(self, posting: Posting, pipe: Connection) -> None:
        super().__init__(_plan_for(posting))
        self._charter, self._pipe = posting.charter, pipe
        self._streams: dict[str, tuple[Iterator[Any], int]] = {}  # and how far each has got

    def _work(self, place: Workplace) -> None:
        if difference := self._charter.task.difference(place.task.info):
            raise InputError(f"its copy of the task is not the same: {difference}")
        link = place.selector.link
        assert isinstance(link, RemoteLink)
        drain = link.divert()
        place.agent.waits_for_results = True
        while not self._stopping:
            if not self._pipe.poll(_IDLE_SECONDS):
                continue
            report = Report(link.hello)
            try:
                self._carry_out(self._pipe.recv(), place, report)
            except YieloryError as error:
                report.error = str(error)
            if not link.has_met_cia:
                report.warning = (
                    f"cannot reach the CIA at {self._charter.cia}, so it learns alone; "
                    "give --bind an address that the workers can reach"
                )
            if not link.await_hold():
                return
            report.drafts, report.files = drain(), _take_answers(place.folder.path)
            self._pipe.send(report)

    def _carry_out(self, order: Order, place: Workplace, report: Report) -> None:
        agent, deadline = place.agent, time.monotonic() + ORDER_SECONDS
        if not isinstance(order, StreamRange):
            assert place.ledger is not None
            agent.work_on_set(_Hand(place.ledger.instances, order, deadline), None)
            report.overran = time.monotonic() > deadline
            return
        items, done = self._streams.get(order.stream, (iter(()), -1))
        if done != order.done:  # another worker had it, or a report was lost
            rng = stream_rng(self._charter.seed, order.stream, order.done)
            items = agent.open_stream(rng, order.done)
        before = agent.episodes
        report.exhausted = agent.work_on(itertools.islice(items, order.limit), deadline)
        report.exhausted &= agent.episodes - before != order.limit
        self._streams[order.stream] = (items, order.done + agent.episodes - before)


def _plan_for(posting: Posting) -> IslandConfig:
    charter, plan, source = posting.charter, posting.charter.plan, posting.charter.plan.source
    subsets = charter.repertoires
    with contextlib.suppress(OSError):  # without it, the task's files may be where the worker is
        os.chdir(charter.directory)
    secret_file = charter.secret_file
    if secret := find_secret(secret_file if secret_file and secret_file.exists() else None):
        os.environ[SECRET_VARIABLE] = secret.reveal()
    os.environ.setdefault("YIELORY_KERNELS", charter.kernels)
    return IslandConfig(
        source=source.copy_to(posting.folder) if isinstance(source, StagedSource) else source,
        cia=charter.cia,
        name=posting.name,
        episodes=None,
        out=posting.folder,
        policy=plan.policy,
        parameters=plan.parameters,
        seed=charter.seed,
        g_island=charter.g_island and posting.place == min(1, len(charter.roster) - 1),
        repertoire=subsets[posting.place % len(subsets)] if subsets else (),
        shard=None,
        isolate=posting.isolate,
        secret_file=None,
        patience=1.0,
        pace=plan.pace,
        gate=os.open(os.devnull, os.O_RDONLY),  # open from the start
    )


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


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError, ConnectionError):
        try:
            WorkerIsland(pipe.recv(), pipe).run()
        except (YieloryError, OSError) as error:
            pipe.send(Report(error=str(error)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
