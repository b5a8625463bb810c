"""How much one CIA carries, encrypted and durable: `python benchmarks/cia.py [PART ...]`.

The CIA is a `yielory cia` process, as users run it. The islands share the machine with it.
"""

import contextlib
import multiprocessing
import os
import random
import resource
import statistics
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
from yielory.islands.link.delivery import Delivery
from yielory.islands.link.remote import batch_period, experience_period
from yielory.protocol.client import CIAClient
from yielory.protocol.limits import HEARTBEAT_SECONDS
from yielory.protocol.messages import REPLIES, REQUESTS, Ack, Batch, Hello, Poll, TaskInfo, View
from yielory.protocol.runs import FIRST, LAST, ROW, SWITCH, Runs, positional_names
from yielory.protocol.security import SECRET_VARIABLE, Secret, find_secret
from yielory.protocol.transport import Connection
from yielory.scripts.launch.process import ChildProcess

ALGORITHMS = ("a", "b", "c", "d")
Row = tuple[str, str, str]


class CIA:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arguments = ["cia", "--bind=127.0.0.1:0", f"--out={folder}"]
        self._child = ChildProcess("the CIA", arguments, folder / "log", {}, pipes_output=True)
        self.address = self._child.read_line("listening on ")
        self.process = next(p for p in psutil.Process().children() if "cia" in p.cmdline())

    def episodes(self) -> int:
        with CIAClient(self.address, find_secret(), timeout=30) as client:
            return sum(task.episodes for task in client.status())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()


class SimulatedIsland:
    """Says what an island says, through the same socket and delivery code, but runs nothing."""

    def __init__(self, address: str, name: str) -> None:
        self.connection = Connection(address, find_secret())
        self.delivery = Delivery(Hello(name, name, name, TaskInfo("simulated"), ALGORITHMS))
        self.received = 0
        self._view = View()

    def send(self, runs: Runs) -> None:
        def fetch(stream: str, number: int) -> bytes:
            return REQUESTS.encode(Batch(stream, number, time.time(), runs))

        for frame in self.delivery.frames(fetch, time.monotonic()):
            self.connection.send(frame)

    def listen(self, wait: float) -> None:
        while frame := self.connection.receive(wait):
            self.received, wait = self.received + len(frame), 0.0
            if isinstance(reply := REPLIES.decode(frame), Ack):
                self.delivery.take(reply, time.monotonic())
            else:
                assert isinstance(reply, View), reply
                self._view = reply if reply.ticket else self._view

    def poll(self, pooling: bool) -> None:
        cursor = self._view.cursor if pooling else None
        poll = Poll(self.delivery.hello.stream, int(pooling), cursor, self._view.store)
        self.connection.send(REQUESTS.encode(poll))


def synthetic_runs(count: int, seed: int = 0) -> Runs:
    """With two features, and a switch on about one episode in twenty."""
    rng = np.random.default_rng(seed)
    rows = np.zeros(count, ROW)
    switches = rng.random(count) < 0.05
    rows["algorithm"] = (seed + switches.cumsum()) % len(ALGORITHMS)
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
        runs, seconds, memory = synthetic_runs(2000), 0.0, []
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
        rate = 8000 / deliver(islands, synthetic_runs(1), 2000)
        yield "Batches a second, of one episode each", f"{rate:,.0f}", ""


def join(
    islands: list[SimulatedIsland], count: int, address: str, stack: contextlib.ExitStack
) -> None:
    for number in range(len(islands), count):
        islands.append(island := SimulatedIsland(address, f"island-{number}"))
        stack.enter_context(island.connection)
        island.send(Runs())
    for island in islands:
        while not island.delivery.is_open:
            island.listen(1.0)


def joining(folder: Path) -> Iterator[Row]:
    with CIA(folder) as cia, contextlib.ExitStack() as stack:
        started = time.perf_counter()
        join([], 1000, cia.address, stack)
        yield "1,000 simulated islands join", f"{time.perf_counter() - started:.2f} s", "3 s"


class TimedSwitchPolicy(Policy):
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
    with Selector(
        ALGORITHMS, cia=address, task="switching", policy=TimedSwitchPolicy()
    ) as selector:
        selector.sync()
        while True:
            selector.tell(selector.ask((random.random(),)), 1 + random.random())
            if pause:
                time.sleep(pause)


@contextlib.contextmanager
def background_process(function: Callable[..., None], *arguments: object) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(
        target=function, args=arguments, daemon=True
    )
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
            background_process(keep_switching, cia.address, pause),
        ):
            feed, delays = watcher.follow(None), list[float]()
            while len(delays) < 300:
                feed = watcher.follow(feed, wait=1.0)
                now = time.monotonic()
                delays += [now - float(e.text) for e in feed.events if e.kind == "switch"]
        median, worst = 1000 * np.quantile(delays, [0.5, 0.99])
        label = f"A switch reaches a watcher, from an island that {kind}: median / 99th percentile"
        yield label, f"{median:.0f} / {worst:.0f} ms", "100 ms"


class Loop:
    """A program's loop around a selector. With no lists, it only asks and tells."""

    def __init__(self, address: str | None, longest: int) -> None:
        rng = np.random.default_rng(0)
        self._lists = [
            rng.random(rng.integers(longest) + 1).tolist() for _ in range(longest and 500)
        ]
        self._noise = rng.lognormal(0, 0.1, 500).tolist()
        sorts = {"sorted": sorted, "numpy": np.sort}
        self.selector = Selector(
            sorts if longest else ALGORITHMS,
            features=(lambda values: (len(values),)) if longest else None,
            cia=address,
            task="loop",
        )

    def seconds_per_turn(self, duration: float) -> float:
        selector, costs = self.selector, dict(zip(ALGORITHMS, (1, 2, 3, 4), strict=True))
        started, turns = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < duration:
            if self._lists:
                for values in self._lists:
                    selector(values)
            else:
                for noise in self._noise:
                    choice = selector.ask()
                    selector.tell(choice, costs[choice.algorithm] * noise)
            turns += 500
        return seconds / turns


def run_peer_island(address: str, longest: int, ready: Pipe) -> None:
    loop = Loop(address, longest)
    ready.send(None)
    while True:
        loop.seconds_per_turn(0.005)
        time.sleep(0.1)


def overhead(folder: Path) -> Iterator[Row]:
    kinds = {
        1000: "sorts up to 1,000 numbers",
        4: "sorts up to 4 numbers",
        0: "only asks and tells",
    }
    for longest, kind in kinds.items():
        waiting, ready = multiprocessing.Pipe()
        with (
            CIA(folder / str(longest)) as cia,
            background_process(run_peer_island, cia.address, longest, ready),
        ):
            waiting.recv()
            loops = Loop(None, longest), Loop(cia.address, longest)
            for loop in loops:
                loop.seconds_per_turn(1.2)  # until the policy has settled
            pairs = [[loop.seconds_per_turn(0.25) for loop in loops] for _ in range(5)]
            loops[1].selector.close()
        alone, joined = (1e6 * statistics.median(side) for side in zip(*pairs, strict=True))
        label = f"A `Selector` loop that {kind}: alone / sharing with another island"
        yield label, f"{alone:.2f} / {joined:.2f} µs, {joined / alone - 1:+.0%}", "+20%"


def simulate_load(islands: list[SimulatedIsland], seconds: float) -> None:
    """Each finishes 100 episodes a second, and sends and asks as often as a real one."""
    count, started = len(islands), time.monotonic()
    batches, experience = batch_period(count), experience_period(count)
    runs = [synthetic_runs(round(100 * batches), seed) for seed in range(10)]
    periods = {"batch": batches, "experience": experience}
    periods |= {"heartbeat": HEARTBEAT_SECONDS} if experience > HEARTBEAT_SECONDS else {}
    schedule = [
        (moment, number, action)
        for action, period in periods.items()
        for number in range(count)
        for moment in np.arange(period * number / count, seconds, period)
    ]
    for moment, number, action in sorted(schedule):
        time.sleep(max(0.0, started + moment - time.monotonic()))
        island = islands[number]
        island.listen(0.0)
        if action == "batch":
            island.delivery.spooled += 1
            island.send(runs[number % 10])
        else:
            island.poll(pooling=action == "experience")
    deliver(islands, runs[0], 0)


def crowd(folder: Path) -> Iterator[Row]:
    islands: list[SimulatedIsland] = []
    with CIA(folder) as cia, contextlib.ExitStack() as stack:
        for count in (10, 100, 1000):
            join(islands, count, cia.address, stack)
            simulate_load(islands, 1.0)
            for island in islands:
                island.received = 0
            seconds, busy = max(2.0, experience_period(count)), sum(cia.process.cpu_times()[:2])
            simulate_load(islands, seconds)
            # By the time that the work should have taken, so that overload reads as over 100%.
            load = 100 * (sum(cia.process.cpu_times()[:2]) - busy) / seconds
            traffic = statistics.mean(island.received for island in islands) / seconds / 1000
            memory = cia.process.memory_info().rss / 2**20
            label = f"{count:,} islands: traffic back to each / the CIA's core / its memory"
            yield label, f"{traffic:.1f} kB/s / {load:.0f}% / {memory:.0f} MiB", "bounded"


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
