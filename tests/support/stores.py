"""Runs for the views to show, made by real selectors against a real CIA."""

import contextlib
import threading

import numpy as np

from yielory import Selector
from yielory.cia.serving.server import CIAServer
from yielory.islands.policies import Policy
from yielory.protocol.messages import TaskInfo

# Markup for a page, for Plotly, for rich and for a terminal, all at once.
HOSTILE = "</script><img src=x onerror=alert(1)><a href=//x.invalid>[/red]\x1b]0;owned\x07$x"


@contextlib.contextmanager
def serving(folder):
    """A CIA in this process. Yields its address."""
    server = CIAServer("127.0.0.1:0", folder, None)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server.address
    finally:
        server.stop()
        thread.join()


class BySize(Policy):
    """The first algorithm below a size of 100 and the second above, with some exploration."""

    yielons = credit = 50.0

    def __init__(self, reason):
        self._reason = reason

    def choose(self, features):
        exploring = self.setting.rng.random() < 0.1
        return self.held[int(features[0] >= 100) ^ exploring], None, self._reason

    def observe(self, features, attempts, credit):
        pass


def crossover(address, episodes=400, island="one", task="job", text=None):
    """`small` is three times the cheaper below 100, and `large` above. `text` spoils every name."""
    names = [f"{name}{text or ''}" for name in ("small", "large", "size", task, island)]
    small, large, feature, task, island = names
    rng = np.random.default_rng(0)
    with Selector(
        [small, large],
        policy=BySize(text or "suits its size"),
        cia=address,
        task=TaskInfo(task, unit=text or "s"),
        name=island,
        seed=0,
    ) as selector:
        for episode in range(episodes):
            size = 10 ** rng.uniform(0, 4)
            choice = selector.ask({feature: size})
            if episode == 7:
                choice = selector.tell(choice, 0.0, failed=True, cause=text or "out of memory")
            suited = (choice.algorithm == small) == (size < 100)
            selector.tell(choice, (1 if suited else 3) * rng.lognormal(0, 0.05))
        selector.sync()


def teach(selector, draw, costs, episodes):
    """`draw` takes a generator and gives features; `costs` takes those and gives each name's."""
    rng = np.random.default_rng(0)
    for _ in range(episodes):
        choice = selector.ask(features := draw(rng))
        selector.tell(choice, costs(features)[choice.algorithm] * rng.lognormal(0, 0.03))
