import math
from itertools import combinations, cycle
from random import Random

import numpy as np
import pytest

from yielory.islands.execution.run import Run
from yielory.islands.tasks import robot
from yielory.islands.tasks.robot.driving import ACTIONS, FORWARD, drive
from yielory.islands.tasks.robot.learners import (
    LEARNERS,
    DoubleQLearning,
    QLearning,
    Sarsa,
    Transition,
)

pytest.importorskip("pymunk")
from yielory.islands.tasks.robot import arena

LEFT_30, RIGHT_30, LEFT_90 = 1, 2, 3


class Scripted(QLearning):
    def __init__(self, actions):
        super().__init__(len(ACTIONS), 0, Random(0))
        self.script = cycle(actions)

    def act(self, state):
        return next(self.script)


class Corridor:
    """A user's own world: endless and empty, but for bumps at given actions."""

    def __init__(self, contacts=()):
        self.x, self.actions, self.contacts = 0.0, 0, contacts

    def drive(self, left, right, seconds):
        self.x += 0.0205 * (left + right) / 2 * seconds
        self.actions += 1
        return self.actions in self.contacts

    def sense(self):
        return [0.07] * 8

    def position(self):
        return self.x, 0.0


def test_the_wheels_move_it_as_an_e_puck():
    world = arena.Arena([])
    assert not world.drive(100, 100, 1.0)  # more than the motors give
    assert world.position() == pytest.approx((0.5 + 6.28 * 0.0205, 0.5))
    world.drive(*ACTIONS[LEFT_90], 1.25)
    world.drive(-2, -2, 1.0)
    assert world.position() == pytest.approx((0.5 + 6.28 * 0.0205, 0.5 - 0.041))


def test_one_wheel_alone_pivots_it_about_the_other():
    world = arena.Arena([])
    world.drive(0, 2, math.pi * 0.052 / 0.041)
    assert world.position() == pytest.approx((0.5, 0.552), abs=1e-4)


def test_sensors_measure_from_the_rim():
    distance = 0.0355 + 0.02 + 0.04
    ahead_left = arena.Obstacle(
        0.5 + distance * math.cos(0.8), 0.5 + distance * math.sin(0.8), 0.04
    )
    assert arena.Arena([ahead_left]).sense() == pytest.approx([0.07] * 6 + [0.02, 0.07])
    assert arena.Arena([]).sense() == [0.07] * 8


def test_it_stops_at_a_wall_and_can_leave():
    world = arena.Arena([])
    for _ in range(10):
        assert world.drive(6, 6, 10.0)
        assert world.position() == pytest.approx((1 - 0.0355, 0.5), abs=5e-4)
    assert not world.drive(-2, -2, 1.0)


@pytest.mark.parametrize("seed", range(4))
def test_no_driving_takes_it_into_anything(seed):
    rng = np.random.default_rng(seed)
    world = arena.Arena.random(rng)
    assert 6 <= len(world.obstacles) <= 10
    for one, other in combinations(world.obstacles, 2):
        assert math.dist(one[:2], other[:2]) - one.radius - other.radius > 0.071
    collisions = 0
    for left, right in rng.uniform(-3, 7, (400, 2)):
        collisions += world.drive(left, right, 1.0)
        place = world.position()
        gaps = [math.dist(place, each[:2]) - each.radius for each in world.obstacles]
        assert min(*gaps, *place, 1 - max(place)) > 0.0355 - 1e-3
    assert collisions > 20


@pytest.mark.parametrize(
    ("contacts", "credit"), [((), 100), ((4,), 90), ((1, 6), 90), ((3, 6), 80)]
)
def test_five_clear_seconds_earn_ten_credits_and_forty_actions_end_it(contacts, credit):
    world = Corridor(contacts)
    result = drive(world, Scripted([FORWARD]))
    assert (result.credit, result.collisions, world.actions) == (credit, len(contacts), 40)


@pytest.mark.parametrize(
    "script",
    [[LEFT_90], [LEFT_30, RIGHT_30], [FORWARD, LEFT_90, LEFT_90], [FORWARD, *[LEFT_90] * 3]],
)
def test_staying_in_one_place_earns_nothing(script):
    assert drive(arena.Arena([]), Scripted(script))[:2] == (0, 0)


@pytest.mark.parametrize(("kind", "future"), [(QLearning, 10), (Sarsa, 4)])
def test_update_rules(kind, future):
    learner = kind(2, 0.1, Random(0))
    learner.table.update(here=[2.0, 0.0], there=[10.0, 4.0])
    learner.learn(Transition("here", 0, 1.0, "there", 1))
    assert learner.table["here"] == pytest.approx([2 + 0.1 * (1 + 0.8 * future - 2), 0])


def test_double_q_values_one_tables_choice_by_the_other():
    results = set()
    for seed in range(10):
        learner = DoubleQLearning(2, 0.5, Random(seed))
        learner.table["there"], learner.second_table["there"] = [10.0, 5.0], [0.0, 20.0]
        learner.learn(Transition("here", 0, 1.0, "there", 0))
        results.add((learner.table["here"][0], learner.second_table["here"][0]))
    assert results == {(0.5 * (1 + 0.8 * 0), 0), (0, 0.5 * (1 + 0.8 * 5))}


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_improves(name):
    task = robot.build()
    robots = [next(task.instances(np.random.default_rng(seed))) for seed in range(3)]
    results = np.array([[task.algorithms[name](one)[:2] for _ in range(60)] for one in robots])
    driver = QLearning(len(ACTIONS), 0, Random(0))
    random_driver = np.mean(
        [drive(one.world, driver)[:2] for one in robots for _ in range(20)], axis=0
    )
    early, late = results[:, :3].mean((0, 1)), results[:, 30:].mean((0, 1))
    assert late[0] > max(early[0], 3 * random_driver[0])  # credit
    assert late[1] < min(early[1], random_driver[1] / 2)  # collisions


def test_a_learner_keeps_its_tables_and_shares_them_with_no_other_island():
    task = robot.build(lambda rng: Corridor())
    stream, elsewhere = (task.instances(np.random.default_rng(0)) for _ in range(2))
    result = task.algorithms["q-0.1"](next(stream))
    learned = repr(next(stream).learners["q-0.1"].table)
    task.algorithms["sarsa-0.7"](next(stream))
    assert repr(next(stream).learners["q-0.1"].table) == learned
    assert next(stream).learners["q-0.1"].steps > 0 == next(elsewhere).learners["q-0.1"].steps
    run = Run("q-0.1", (), result, 0.0)
    assert (task.credit(run), task.cost(run)) == (result.credit, 100 - result.credit)
