"""The robot's actions, states and rewards, and one episode of driving."""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from yielory.islands.tasks.robot.learners import LEARNERS, State, TabularLearner, Transition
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


class DriveResult(NamedTuple):
    """One episode."""

    credit: float
    collisions: int
    path: list[tuple[float, float]]
    contacts: list[tuple[float, float]]  # where it collided


def encode_state(distances: Sequence[float], last_action: int) -> State:
    """For each of the four forward sensors: near, far or nothing. The robot never moves sideways
    or back. Knowing which way it last turned lets it stop oscillating in a corner.
    """
    left, right = ACTIONS[last_action]
    forward = (*distances[:2], *distances[6:])
    return (
        (right > left) - (right < left),
        *[(distance < SENSOR_RANGE) + (distance < SENSOR_RANGE / 2) for distance in forward],
    )


def drive(world: World, learner: TabularLearner) -> DriveResult:
    """Drive and learn until the battery is empty."""
    battery, credit = 100.0, 0.0
    path, contacts = [world.position()], []
    clear_for, clear_since = 0.0, path[0]
    state = encode_state(world.sense(), FORWARD)
    action = learner.act(state)
    while battery > 0:
        collided = world.drive(*ACTIONS[action], ACTION_SECONDS)
        battery -= DRAIN
        path.append(world.position())

        clear_for += ACTION_SECONDS
        if collided:
            contacts.append(path[-1])
        # The robot must also have gone somewhere, or spinning on the spot would score.
        elif clear_for >= CLEAR_SECONDS and math.dist(clear_since, path[-1]) >= DIAMETER:
            credit += CLEAR_CREDIT
        if collided or clear_for >= CLEAR_SECONDS:
            clear_for, clear_since = 0.0, path[-1]

        reward = PROGRESS_REWARD if action == FORWARD else TURN_REWARD
        reward = COLLISION_REWARD if collided else reward
        next_state = encode_state(world.sense(), action)
        next_action = learner.act(next_state)
        learner.learn(Transition(state, action, reward, next_state, next_action))
        state, action = next_state, next_action
    return DriveResult(credit, len(contacts), path, contacts)


class Robot:
    """One island's robot. Each learner keeps its tables while another one drives."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.world = world
        self.learners = {
            name: kind(len(ACTIONS), rate, Random(int(rng.integers(2**63))))
            for name, (kind, rate) in LEARNERS.items()
        }

    def run_episode(self, learner: str) -> DriveResult:
        return drive(self.world, self.learners[learner])
