"""What the robot can do, what it is rewarded for, and one battery's worth of driving."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from yielory.islands.tasks.robot.learners import LEARNERS, Learner, State
from yielory.islands.tasks.robot.world import AXLE, DIAMETER, SENSOR_RANGE, WHEEL_RADIUS, World

# From the paper.
DRAIN = 2.5  # percent of the battery per action
CLEAR_SECONDS = 5.0
CLEAR_CREDIT = 10.0

# Ours. At this pace a faultless episode earns 100, and the sensors see beyond one move.
ACTION_SECONDS = 1.25
FULL_CREDIT = CLEAR_CREDIT * (100 / DRAIN) * ACTION_SECONDS / CLEAR_SECONDS
CRUISE = 2.0  # rad/s: 51 mm per action
PROGRESS_REWARD, TURN_REWARD, COLLISION_REWARD = 1.0, -0.1, -5.0


def _turn(degrees: float) -> tuple[float, float]:
    wheel = math.radians(degrees) / ACTION_SECONDS * (AXLE / 2) / WHEEL_RADIUS
    return -wheel, wheel


FORWARD = 0
ACTIONS = ((CRUISE, CRUISE), _turn(30), _turn(-30), _turn(90), _turn(-90))  # wheel speeds


class Outing(NamedTuple):
    """One episode."""

    credit: float
    collisions: int
    path: list[tuple[float, float]]
    bumps: list[tuple[float, float]]  # where it collided


def perceive(distances: Sequence[float], last_action: int) -> State:
    """For each of the four forward sensors: near, far or nothing. The robot never moves sideways
    or back. Knowing which way it last turned lets it stop dithering in a corner.
    """
    left, right = ACTIONS[last_action]
    forward = (*distances[:2], *distances[6:])
    return (
        (right > left) - (right < left),
        *[(distance < SENSOR_RANGE) + (distance < SENSOR_RANGE / 2) for distance in forward],
    )


def drive(world: World, learner: Learner) -> Outing:
    """Drive and learn until the battery is empty."""
    battery, credit = 100.0, 0.0
    path, bumps = [world.position()], []
    clear_for, clear_since = 0.0, path[0]
    state = perceive(world.sense(), FORWARD)
    action = learner.act(state)
    while battery > 0:
        collided = world.drive(*ACTIONS[action], ACTION_SECONDS)
        battery -= DRAIN
        path.append(world.position())

        clear_for += ACTION_SECONDS
        if collided:
            bumps.append(path[-1])
        # The robot must also have gone somewhere, or spinning on the spot would score.
        elif clear_for >= CLEAR_SECONDS and math.dist(clear_since, path[-1]) >= DIAMETER:
            credit += CLEAR_CREDIT
        if collided or clear_for >= CLEAR_SECONDS:
            clear_for, clear_since = 0.0, path[-1]

        reward = PROGRESS_REWARD if action == FORWARD else TURN_REWARD
        after = perceive(world.sense(), action)
        then = learner.act(after)
        learner.learn(state, action, COLLISION_REWARD if collided else reward, after, then)
        state, action = after, then
    return Outing(credit, len(bumps), path, bumps)


class Robot:
    """One island's robot. Each learner keeps its tables while another one drives."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.world = world
        self.learners = {
            name: kind(len(ACTIONS), rate, Random(int(rng.integers(2**63))))
            for name, (kind, rate) in LEARNERS.items()
        }

    def go_out(self, learner: str) -> Outing:
        return drive(self.world, self.learners[learner])
