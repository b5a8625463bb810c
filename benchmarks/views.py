"""What the report and the dashboard cost. It needs Chromium and the `test` extra.

python benchmarks/views.py sizes     # reports, exports and pages of large runs
python benchmarks/views.py load      # the CIA's throughput with the dashboard open and closed
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import yielory
from yielory.protocol.messages import REPLIES, REQUESTS, Ack, Batch, Hello, TaskInfo
from yielory.protocol.runs import FIRST, LAST, ROW, SWITCH, Runs
from yielory.protocol.transport import Connection

YIELORY = [sys.executable, "-m", "yielory.scripts.cli"]
BATCH = 250
WINDOW = 8
CHARTS_DRAWN = "document.querySelectorAll('.island .js-plotly-plot').length >= 4"


def synthetic_runs(rng, algorithms, features):
    """Each algorithm is best on a band of sizes, and is mostly chosen there."""
    values = 10 ** rng.uniform(0, 6, (BATCH, features))
    best = (np.log10(values[:, 0]) / 6 * algorithms).astype(int)
    rows = np.zeros(BATCH, ROW)
    rows["algorithm"] = np.where(rng.random(BATCH) < 0.05, rng.integers(0, algorithms, BATCH), best)
    slowdown = 1 + 3 * np.abs(rows["algorithm"] - best) / algorithms
    rows["cost"] = rows["seconds"] = 1e-8 * values[:, 0] * slowdown * rng.lognormal(0, 0.1, BATCH)
    rows["yielons"], rows["credit"] = rng.uniform(30, 100, (2, BATCH))
    rows["flags"] = FIRST | LAST
    rows["flags"][1:][np.diff(rows["algorithm"]) != 0] |= SWITCH
    return Runs(
        tuple(f"algorithm-{number}" for number in range(algorithms)),
        ("expected to be the cheapest on instances like this one",),
        (),
        tuple(f"feature-{number}" for number in range(features)),
        rows.tobytes(),
        values.astype("<f4").tobytes(),
    )


class LoadGenerator:
    """A real CIA, sent made-up batches as fast as it acknowledges them."""

    def __init__(self, folder, islands, algorithms=3, features=2):
        self.process = subprocess.Popen(
            [*YIELORY, "cia", "--bind=127.0.0.1:0", f"--out={folder}"],
            stdout=subprocess.PIPE,
            text=True,
        )
        address, self.url = (self.process.stdout.readline().split()[-1] for _ in range(2))
        rng = np.random.default_rng(0)
        self._runs = [synthetic_runs(rng, algorithms, features) for _ in range(97)]
        self._names = [f"island-{number + 1}" for number in range(islands)]
        self._links = [Connection(address, None) for _ in range(-(-min(islands, 40) // WINDOW))]
        self._sent = 0
        task = TaskInfo("made-up", unit="s")
        for name in self._names:
            self._exchange([Hello(name, name, name, task, self._runs[0].algorithms)])

    def feed(self, episodes=float("inf"), seconds=float("inf")):
        """Returns the episodes per second, and per second of the CIA's processor time."""
        began, before, used = time.perf_counter(), self._sent, self._processor_seconds()
        while self._sent * BATCH < episodes and time.perf_counter() - began < seconds:
            turns = range(self._sent, self._sent + min(len(self._names), WINDOW * len(self._links)))
            self._exchange([self._batch(turn) for turn in turns])
            self._sent += len(turns)
        sent = (self._sent - before) * BATCH
        return sent / (time.perf_counter() - began), sent / (self._processor_seconds() - used)

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def close(self):
        for link in self._links:
            link.close()
        self.process.terminate()
        self.process.wait()

    def _processor_seconds(self):
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def _batch(self, turn):
        number, island = divmod(turn, len(self._names))
        return Batch(self._names[island], number + 1, time.time(), self._runs[turn % 97])

    def _exchange(self, messages):
        for index, message in enumerate(messages):
            self._links[index // WINDOW].send(REQUESTS.encode(message))
        for index in range(len(messages)):
            assert isinstance(REPLIES.decode(self._links[index // WINDOW].receive(30)), Ack)


def seconds_of(step, *arguments, **keywords):
    began = time.perf_counter()
    step(*arguments, **keywords)
    return time.perf_counter() - began


def show(page, url):
    page.goto(url)
    while not page.evaluate(CHARTS_DRAWN):
        page.wait_for_timeout(20)


def sizes(scratch, page):
    print(
        "| Episodes | Islands | Algorithms, features | Dashboard drawn in | CIA's memory "
        "| `report` | Its size | `--csv` adds | `load` |\n|" + "---|" * 9
    )
    for episodes, islands, algorithms, features in (
        (1_000_000, 4, 3, 2),
        (1_000_000, 4, 200, 100),
        (10_000_000, 200, 3, 2),
    ):
        folder = scratch / f"{episodes}-{algorithms}"
        with contextlib.closing(LoadGenerator(folder, islands, algorithms, features)) as run:
            run.feed(episodes)
            drawn, memory = seconds_of(show, page, run.url), run.megabytes()
            page.goto("about:blank")
        command = [*YIELORY, "report", folder]
        report = seconds_of(subprocess.run, command, check=True, capture_output=True)
        size = (folder / "report.html").stat().st_size / 1e6
        exports = "- | -"
        if episodes * features <= 2_000_000:
            command += ["--csv", os.devnull]
            export = seconds_of(subprocess.run, command, check=True, capture_output=True) - report
            exports = f"{export:.1f} s | {seconds_of(yielory.load, folder):.1f} s"
        print(
            f"| {episodes:,} | {islands} | {algorithms}, {features} | {drawn:.1f} s "
            f"| {memory:.0f} MB | {report:.1f} s | {size:.1f} MB | {exports} |"
        )
        shutil.rmtree(folder)


@contextlib.contextmanager
def one_page(page, url):
    show(page, url)
    page.locator("#islands").scroll_into_view_if_needed()
    yield
    page.goto("about:blank")


@contextlib.contextmanager
def polling_clients(_, url):
    def ask():
        while not done.is_set():
            urllib.request.urlopen(url.replace("/?", "/data?"), timeout=60).read()

    done = threading.Event()
    threads = [threading.Thread(target=ask) for _ in range(4)]
    for thread in threads:
        thread.start()
    yield
    done.set()
    for thread in threads:
        thread.join()


def load(scratch, page):
    viewers = {
        "Closed": lambda *_: contextlib.nullcontext(),
        "Open in Chromium, on the same two cores": one_page,
        "Four clients that ask without a pause": polling_clients,
    }
    rates = {name: [] for name in viewers}
    with contextlib.closing(LoadGenerator(scratch / "run", islands=200)) as run:
        run.feed(seconds=4)
        for _ in range(4):
            for name, viewer in viewers.items():
                with viewer(page, run.url):
                    run.feed(seconds=1)  # untimed: the first requests are served without delay
                    rates[name].append(run.feed(seconds=3.5))
    print("| Dashboard | Episodes a second | Per second of the CIA's CPU time |\n|---|---|---|")
    closed = np.mean(rates["Closed"], axis=0)
    for name, measured in rates.items():
        pairs = zip(np.mean(measured, axis=0), closed, strict=True)
        print(f"| {name} |", *(f"{rate:,.0f} ({rate / base - 1:+.1%}) |" for rate, base in pairs))


def main():
    measure = {"sizes": sizes, "load": load}.get(sys.argv[-1]) or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        os.environ |= {"XDG_STATE_HOME": scratch, "OPENBLAS_NUM_THREADS": "1"}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(Path(scratch), browser.new_page())


if __name__ == "__main__":
    main()
