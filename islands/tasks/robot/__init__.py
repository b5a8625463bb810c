"""The robot experiment of Nair, Mathew and Nair: six learners, one robot, obstacles to avoid."""

from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from yielory.islands.tasks.robot.driving import FULL_CREDIT, Robot
from yielory.islands.tasks.robot.learners import LEARNERS
from yielory.islands.tasks.robot.world import World
from yielory.islands.tasks.task import Task

__all__ = ["World", "build"]


def build(make_world: Callable[[np.random.Generator], World] | None = None) -> Task:
    """Each island calls `make_world` once. Default: a random arena in pymunk.

    Every instance is the island's robot, recharged where the last episode left it.
    """
    if make_world is None:
        from yielory.islands.tasks.robot.arena import Arena

        make_world = Arena.random
    return Task(
        {name: partial(Robot.run_episode, learner=name) for name in LEARNERS},
        lambda rng: repeat(Robot(make_world(rng), rng)),
        features=False,
        cost=lambda run: FULL_CREDIT - run.value.credit,
        credit=lambda run: run.value.credit,
        name="robot",
        unit="credits missed",
    )
