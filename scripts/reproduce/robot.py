"""The obstacle avoidance of Nair, Mathew and Nair, with the comparisons that they leave out."""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from yielory.islands.tasks import robot
from yielory.islands.tasks.robot.driving import ACTIONS, DriveResult, drive
from yielory.islands.tasks.robot.learners import LEARNERS, QLearning
from yielory.scripts.reproduce import robot_figures
from yielory.scripts.reproduce.experiment import ExperimentSize
from yielory.scripts.reproduce.results import Claim, Results
from yielory.scripts.reproduce.simulate import IslandLog, simulate, streams
from yielory.scripts.reproduce.variants import (
    ADAPTIVE,
    G_ISLAND,
    GREEDY,
    PLAIN,
    WITH_G,
    Measurements,
    Variant,
    table_of_means,
)

EPISODES, QUICK_EPISODES = 200, 100
LATE = 50
FIRSTS = ("q-0.1", "sarsa-0.1", "double-q-0.1", "q-0.7")  # as in the paper's Figure 5


ANY_START, RANDOM = "paper, random start", "random driver"
VARIANTS = {
    PLAIN: Variant("paper", FIRSTS),
    WITH_G: Variant("paper", FIRSTS, G_ISLAND),
    ANY_START: Variant("paper"),
    GREEDY: Variant("greedy", FIRSTS),
    ADAPTIVE: Variant("adaptive"),
}


def run(size: ExperimentSize) -> Results:
    measured = Measurements()
    plotted: dict[str, list[IslandLog]] = {}  # the first seed's
    episodes = QUICK_EPISODES if size.quick else EPISODES
    for seed in size.progress(seeds := size.seeds(full=16, quick=3), "robot"):
        for name, variant in VARIANTS.items():
            policies = variant.policies(len(FIRSTS))
            logs = simulate(robot.build(), policies, episodes, seed=seed, g_island=variant.g_island)
            plotted.setdefault(name, logs)
            measured.add(name, **_measure([[run.value for run in log.runs] for log in logs]))
            measured.add_switches(name, logs)
        for learner in LEARNERS:
            measured.add(f"always {learner}", **_measure(_drive_alone(learner, episodes, seed)))
        measured.add(RANDOM, **_measure(_drive_alone(None, episodes, seed)))
    title = f"Earned per episode (at most 100), over {episodes} episodes in pymunk"
    columns = {
        "credit": measured.means("credits"),
        f"credit, last {LATE}": measured.means("credits", LATE),
        f"collisions, last {LATE}": measured.means("collisions", LATE),
        "switches per island": measured.means("switches"),
        "extrinsic explorations": measured["extrinsic"],
    }
    curves = {
        name: (measured["collisions"][name], measured["credits"][name])
        for name in (WITH_G, GREEDY, ADAPTIVE, RANDOM)
    }
    return Results(
        {"overall": table_of_means(f"{title}, {len(seeds)} seeds", columns)},
        _claims(measured),
        {
            "robot-figure-5": partial(robot_figures.draw_timelines, plotted[WITH_G]),
            "robot-paths": partial(robot_figures.draw_paths, plotted[WITH_G]),
            "robot-collisions": partial(robot_figures.draw_learning, curves),
        },
    )


def _drive_alone(learner: str | None, episodes: int, seed: int) -> list[list[DriveResult]]:
    """One learner throughout, or a random driver, in the arenas that the policies get."""
    driver = QLearning(len(ACTIONS), 0.0, Random(seed))  # at rate 0 all actions stay tied
    return [
        [drive(one.world, one.learners[learner] if learner else driver) for _ in range(episodes)]
        for one in map(next, streams(robot.build(), len(FIRSTS), seed))
    ]


def _measure(results: Sequence[Sequence[DriveResult]]) -> dict[str, Any]:
    """By episode, averaged over the islands. Credits are as earned, not normalised."""
    return {
        "credits": np.mean([[one.credit for one in island] for island in results], axis=0),
        "collisions": np.mean([[one.collisions for one in island] for island in results], axis=0),
    }


def _claims(measured: Measurements) -> list[Claim]:
    credit, collisions = measured.means("credits"), measured.means("collisions", LATE)
    return [
        Claim.exceeds(
            "The robots learn to avoid obstacles",
            "collisions saved on a random driver",
            collisions[RANDOM],
            collisions[WITH_G],
        ),
        *measured.g_island_claims(),
        *(
            Claim.exceeds(
                f"Ours: {a} earns more than {b}", "credit per episode", credit[a], credit[b]
            )
            for a, b in ((PLAIN, GREEDY), (ADAPTIVE, PLAIN), (ADAPTIVE, ANY_START))
        ),
    ]
