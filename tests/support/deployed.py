"""Tasks for islands in tests, and a look at what their CIA has stored."""

import csv
import textwrap
from collections import Counter

from strays import wait_until

from yielory.cia.storage.store import StoreReader
from yielory.protocol.errors import StoreError

SECRET = {"YIELORY_SECRET": "the secret of the deployment tests"}

_TASK = """
import os, time
from yielory import Task

def square(n):
    time.sleep(0 if os.path.exists("hurry") else {pause})
    return n * n

def stream(rng):
    # A test ends an endless stream by making this file.
    while not os.path.exists("enough"):
        yield int(rng.integers(1000))

{extra}
task = Task({{"square": square, "power": lambda n: square(n)}}, {instances}, {keywords})
"""


def write_task(folder, name="squares", instances="stream", pause=0.005, keywords="", extra=""):
    text = _TASK.format(
        instances=instances, pause=pause, keywords=keywords, extra=textwrap.dedent(extra)
    )
    (folder / f"{name}.py").write_text(text)
    return f"{name}.py"


def hurry(folder):
    """The pause only keeps a run going until its faults are over. This ends it."""
    (folder / "hurry").touch()


def stored(folder):
    """Episodes by island, counted from the batches in the CIA's log."""
    episodes = Counter()
    try:
        with StoreReader(folder) as store:
            for _, island, batch in store.batches():
                episodes[island] += int((batch.runs.rows["flags"] & 1).sum())
    except StoreError:
        pass  # it is being made
    return episodes


def await_episodes(folder, more=1, island=None):
    def count():
        episodes = stored(folder)
        return episodes[island] if island else episodes.total()

    goal = count() + more
    wait_until(lambda: count() >= goal, pause=0.05)


def stored_instances(folder):
    with StoreReader(folder) as store:
        return sorted(name for found in store.batches() for name in found.batch.instances)


def stored_events(folder):
    with StoreReader(folder) as store:
        return store.events(0, 100_000)


def results(folder):
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def assert_each_square_once(results_folder, cia_folder, count):
    answers = [(row["instance"], row["answer"]) for row in results(results_folder)]
    assert answers == [(str(n), str(n * n)) for n in range(count)]
    assert stored_instances(cia_folder) == sorted(map(str, range(count)))


def finish(folder, *islands):
    """End the stream, and return how many episodes the islands say that they did."""
    (folder / "enough").touch()
    total = 0
    for island in islands:
        assert island.wait() == 0, island.stderr
        total += int(island.expect(r"finished after ([\d,]+) episode")[1].replace(",", ""))
    return total
