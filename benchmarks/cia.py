"""How much one CIA carries, encrypted and durable: `python benchmarks/cia.py [PART ...]`.

The CIA is a `yielory cia` process, as users run it. The islands share the machine with it.
"""

import contextlib
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Self

import numpy as np
import psutil

from yielory import Policy, Selector
from yielory.islands.delivery import Delivery
from yielory.protocol.client import CIAClient
from yielory.protocol.messages import REPLIES, REQUESTS, Ack, Batch, Hello, TaskInfo
from yielory.protocol.runs import FIRST, LAST, ROW, SWITCH, Runs, positional_names
from yielory.protocol.security import SECRET_VARIABLE, Secret, find_secret
from yielory.protocol.transport import Connection

ALGORITHMS = ("a", "b", "c", "d")
Row = tuple[str, str, str]


class CIA:
    def __init__(self, folder: Path) -> None:
        command = [sys.executable, "-m", "yielory.scripts.cli", "cia", "--bind", "127.0.0.1:0"]
        self._popen = subprocess.Popen([*command, "--out", folder], stdout=subprocess.PIPE)
        assert self._popen.stdout is not None
        self.address = self._popen.stdout.readline().split()[-1].decode()
        self.process = psutil.Process(self._popen.pid)

    def episodes(self) -> int:
        with CIAClient(self.address, find_secret(), timeout=30) as client:
            return sum(task.episodes for task in client.status())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._popen.kill()
        self._popen.communicate()


class SimulatedIsland:
    """Says what an island says, through the same socket and delivery code, but runs nothing."""

    def __init__(self, address: str, name: str) -> None:
        self.connection = Connection(address, find_secret())
        self.delivery = Delivery(Hello(name, name, name, TaskInfo("simulated"), ALGORITHMS))

    def send(self, runs: Runs) -> None:
        def fetch(stream: str, number: int) -> bytes:
            return REQUESTS.encode(Batch(stream, number, time.time(), runs))

        for frame in self.delivery.frames(fetch, time.monotonic()):
            self.connection.send(frame)

    def listen(self, wait: float) -> None:
        while frame := self.connection.receive(wait):
            ack = REPLIES.decode(frame)
            assert isinstance(ack, Ack), ack
            self.delivery.take(ack, time.monotonic())
            wait = 0.0


def some_runs(count: int) -> Runs:
    """With two features, and a switch on about one episode in twenty."""
    rng = np.random.default_rng(0)
    rows = np.zeros(count, ROW)
    switches = rng.random(count) < 0.05
    rows["algorithm"] = switches.cumsum() % len(ALGORITHMS)
    rows["flags"] = FIRST | LAST | np.where(switches, SWITCH, 0)
    rows["cost"] = rows["seconds"] = rng.lognormal(-8, 1, count)
    features = rng.lognormal(5, 2, (count, 2)).astype("<f4")
    return Runs(
        ALGORITHMS, ("a reason",), (), positional_names(2), rows.tobytes(), features.tobytes()
    )


def deliver(islands: Sequence[SimulatedIsland], runs: Runs, batches: int) -> float:
    """The seconds until each island has had that many more batches acknowledged."""
    started = time.perf_counter()
    for island in islands:
        island.delivery.spooled += batches
    while busy := [island for island in islands if not island.delivery.is_delivered]:
        for island in busy:
            island.send(runs)
        for island in busy:
            island.listen(0.002)
    return time.perf_counter() - started


def intake(folder: Path) -> Iterator[Row]:
    with CIA(folder) as cia:
        islands = [SimulatedIsland(cia.address, f"island-{number}") for number in range(4)]
        runs, seconds, memory = some_runs(2000), 0.0, []
        for _ in range(10):
            seconds += deliver(islands, runs, 125)
            memory.append(cia.process.memory_info().rss / 2**20)
        assert cia.episodes() == 10_000_000
        yield "Episodes a second, in batches of 2,000", f"{1e7 / seconds:,.0f}", "500,000"
        shown = " / ".join(f"{memory[millions - 1]:.0f}" for millions in (1, 5, 10))
        yield "Memory after 1 / 5 / 10 million episodes", f"{shown} MiB", "flat"
        size = sum(path.stat().st_size for path in folder.iterdir())
        yield "Disk for each episode, with two features", f"{size / 1e7:.0f} bytes", ""
    started = time.perf_counter()
    with CIA(folder) as cia:
        assert cia.episodes() == 10_000_000
        seconds = time.perf_counter() - started
        yield "From SIGKILL to the first answer, on that store", f"{seconds:.2f} s", "2 s"
        islands = [SimulatedIsland(cia.address, f"slow-{number}") for number in range(4)]
        rate = 8000 / deliver(islands, some_runs(1), 2000)
        yield "Batches a second, of one episode each", f"{rate:,.0f}", ""


def joining(folder: Path) -> Iterator[Row]:
    with CIA(folder) as cia, contextlib.ExitStack() as stack:
        started, islands = time.perf_counter(), []
        for number in range(1000):
            islands.append(island := SimulatedIsland(cia.address, f"island-{number}"))
            stack.enter_context(island.connection)
            island.send(Runs())
        for island in islands:
            while not island.delivery.greeted:
                island.listen(1.0)
        yield "1,000 simulated islands join", f"{time.perf_counter() - started:.2f} s", "3 s"


class Metronome(Policy):
    """Switches at uneven moments, and gives the time as its reason."""

    _due, _turn = 0.0, 0

    def choose(self, features: Sequence[float]) -> tuple[str, None, str]:
        if (now := time.monotonic()) >= self._due:
            self._due, self._turn = now + self.setting.rng.uniform(0.01, 0.03), self._turn + 1
            self._reason = repr(now)
        return self.held[self._turn % 2], None, self._reason

    def observe(self, *_: object) -> None:
        pass


def keep_switching(address: str, pause: float) -> None:
    with Selector(ALGORITHMS, cia=address, task="switching", policy=Metronome()) as selector:
        selector.sync()
        while True:
            selector.tell(selector.ask(), 1.0)
            if pause:
                time.sleep(pause)


@contextlib.contextmanager
def beside(function: Callable[..., None], *arguments: object) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def latency(folder: Path) -> Iterator[Row]:
    for kind, pause in (("mostly waits", 0.001), ("never lets go of its core", 0.0)):
        with (
            CIA(folder / kind) as cia,
            CIAClient(cia.address, find_secret()) as watcher,
            beside(keep_switching, cia.address, pause),
        ):
            feed, delays = watcher.follow(None), list[float]()
            while len(delays) < 300:
                feed = watcher.follow(feed, wait=1.0)
                now = time.monotonic()
                delays += [now - float(e.text) for e in feed.events if e.kind == "switch"]
        median, worst = 1000 * np.quantile(delays, [0.5, 0.99])
        label = f"A switch reaches a watcher, from an island that {kind}: median / 99th percentile"
        yield label, f"{median:.0f} / {worst:.0f} ms", "100 ms"


def sorter(address: str | None = None) -> Selector:
    algorithms = {"sorted": sorted, "numpy": np.sort}
    return Selector(algorithms, features=lambda xs: (len(xs),), cia=address, task="sorting")


def some_lists(longest: int) -> list[list[float]]:
    rng = np.random.default_rng(0)
    return [rng.random(size).tolist() for size in rng.integers(1, longest, 1000, endpoint=True)]


def sort_slowly(address: str, longest: int, ready: Pipe) -> None:
    selector, lists = sorter(address), some_lists(longest)
    selector(lists[0])
    ready.send(None)
    while True:
        for values in lists:
            selector(values)
        time.sleep(0.2)


def overhead(folder: Path) -> Iterator[Row]:
    def seconds_per_call(address: str | None, lists: list[list[float]]) -> float:
        with sorter(address) as selector:
            for values in lists * 3:
                selector(values)
            selector.sync()
            started, calls = time.perf_counter(), 0
            while (seconds := time.perf_counter() - started) < 0.6:
                for values in lists:
                    selector(values)
                calls += len(lists)
        return seconds / calls

    for longest in (4, 1000):
        lists, (waiting, ready) = some_lists(longest), multiprocessing.Pipe()
        with CIA(folder / str(longest)) as cia, beside(sort_slowly, cia.address, longest, ready):
            waiting.recv()
            pairs = [[seconds_per_call(to, lists) for to in (None, cia.address)] for _ in range(5)]
        alone, joined = (1e6 * statistics.median(side) for side in zip(*pairs, strict=True))
        label = f"A `Selector` that sorts up to {longest:,} numbers: alone / sharing with another"
        yield label, f"{alone:.2f} / {joined:.2f} µs, {joined / alone - 1:+.0%}", "+20%"


def crowd(folder: Path) -> Iterator[Row]:
    """Real selectors with the default policy, each of which finishes ten episodes a second."""
    received, receive = [0], Connection.receive

    def counting(connection: Connection, timeout: float) -> bytes | None:
        frame = receive(connection, timeout)
        received[0] += len(frame or b"")
        return frame

    def work(selectors: list[Selector], seconds: float) -> None:
        started, rng = time.monotonic(), np.random.default_rng(0)
        for turn in range(1, round(10 * seconds) + 1):
            for selector, (size, cost) in zip(selectors, rng.random((1000, 2)), strict=False):
                selector.tell(selector.ask((size,)), 1 + cost)
            time.sleep(max(0.0, started + turn / 10 - time.monotonic()))

    Connection.receive = counting  # type: ignore[method-assign, assignment]
    selectors: list[Selector] = []
    with CIA(folder) as cia:
        # Each window holds a whole number of an island's views of pooled experience.
        for count, window in ((10, 2.0), (100, 4.0), (1000, 20.0)):
            while len(selectors) < count:
                selectors.append(Selector(ALGORITHMS, cia=cia.address, task="crowd"))
            work(selectors, 1.5)
            received[0], started = 0, time.monotonic()
            cia.process.cpu_percent()
            work(selectors, window)
            traffic = received[0] / count / (time.monotonic() - started) / 1000
            load, memory = cia.process.cpu_percent(), cia.process.memory_info().rss / 2**20
            label = f"{count:,} running islands: traffic back to each / the CIA's core / its memory"
            yield label, f"{traffic:.1f} kB/s / {load:.0f}% / {memory:.0f} MiB", "bounded"
        for selector in selectors:
            selector.close()
    Connection.receive = receive  # type: ignore[method-assign]


PARTS = {part.__name__: part for part in (intake, joining, latency, overhead, crowd)}


def main(names: Sequence[str]) -> None:
    if not set(names) <= PARTS.keys():
        sys.exit(f"the parts are: {', '.join(PARTS)}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    os.environ[SECRET_VARIABLE] = Secret.generate().reveal()
    print("| Measure | Result | Target |\n|---|---|---|")
    for name in names or PARTS:
        # Here and not under /tmp, which may be in memory.
        with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
            os.environ["XDG_STATE_HOME"] = str(Path(folder).resolve())
            for row in PARTS[name](Path(folder, "store")):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
