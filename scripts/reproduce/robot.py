"""The obstacle avoidance of Nair, Mathew and Nair, with the comparisons that they leave out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from yielory.islands.policies import make_policy
from yielory.islands.tasks import robot
from yielory.islands.tasks.robot.driving import ACTIONS, Outing, drive
from yielory.islands.tasks.robot.learners import LEARNERS, RandomDriver
from yielory.scripts.reproduce import robot_figures
from yielory.scripts.reproduce.results import Cell, Claim, Estimate, Results, Table
from yielory.scripts.reproduce.simulate import History, simulate, streams
from yielory.scripts.reproduce.study import Study
from yielory.scripts.reproduce.timeline import G_ISLAND, extrinsic_explorations, g_island_claims

EPISODES, QUICK_EPISODES = 200, 100
LATE = 50
FIRSTS = ("q-0.1", "sarsa-0.1", "double-q-0.1", "q-0.7")  # as in the paper's Figure 5


class Row(NamedTuple):
    policy: str
    g_island: int | None = None
    firsts: Sequence[str] = ()  # default: the policy's own choice


PLAIN, WITH_G, ANY_START = "paper", "paper, G-Island", "paper, random start"
ADAPTIVE, AIMLESS = "adaptive", "random driver"
ROWS = {
    PLAIN: Row("paper", None, FIRSTS),
    WITH_G: Row("paper", G_ISLAND, FIRSTS),
    ANY_START: Row("paper"),
    "greedy": Row("greedy", None, FIRSTS),
    ADAPTIVE: Row("adaptive"),
}


class Outcome(NamedTuple):
    """Of one row on one seed. Stacked, each field gains a first axis over the seeds."""

    credits: Any  # as earned, not normalised; by episode, averaged over the islands
    collisions: Any  # likewise
    switches: Any  # by island
    extrinsic: Any


def run(study: Study) -> Results:
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    shown: list[History] = []
    episodes = QUICK_EPISODES if study.quick else EPISODES
    for seed in study.progress(study.seeds(full=16, quick=3), "robot"):
        for name, row in ROWS.items():
            histories = simulate_row(row, episodes, seed)
            if name == WITH_G and not shown:
                shown = histories
            outings = [
                [episode.solution.runs[0].value for episode in h.episodes] for h in histories
            ]
            outcomes[name].append(_measure(outings, histories))
        for learner in LEARNERS:
            outcomes[f"always {learner}"].append(_measure(_drive_alone(learner, episodes, seed)))
        outcomes[AIMLESS].append(_measure(_drive_alone(None, episodes, seed)))
    stacked = {name: Outcome(*map(np.array, zip(*o, strict=True))) for name, o in outcomes.items()}
    curves = {
        name: (stacked[name].collisions, stacked[name].credits)
        for name in (WITH_G, "greedy", ADAPTIVE, AIMLESS)
    }
    return Results(
        {"overall": _table(stacked)},
        _claims(stacked),
        {
            "robot-figure-5": partial(robot_figures.draw_timelines, shown),
            "robot-paths": partial(robot_figures.draw_paths, shown),
            "robot-collisions": partial(robot_figures.draw_learning, curves),
        },
    )


def simulate_row(row: Row, episodes: int, seed: int) -> list[History]:
    policies = [make_policy(row.policy, first=first) for first in row.firsts]
    return simulate(
        robot.build(),
        policies or [row.policy] * len(FIRSTS),
        episodes,
        seed=seed,
        g_island=row.g_island,
    )


def _drive_alone(learner: str | None, episodes: int, seed: int) -> list[list[Outing]]:
    """One learner throughout, or a random driver, in the arenas that the policies get."""
    aimless = RandomDriver(len(ACTIONS), 0.0, Random(seed))
    return [
        [drive(one.world, one.learners[learner] if learner else aimless) for _ in range(episodes)]
        for one in map(next, streams(robot.build(), len(FIRSTS), seed))
    ]


def _measure(outings: Sequence[Sequence[Outing]], histories: Sequence[History] = ()) -> Outcome:
    return Outcome(
        np.mean([[outing.credit for outing in island] for island in outings], axis=0),
        np.mean([[outing.collisions for outing in island] for island in outings], axis=0),
        [len(history.switches) for history in histories],
        extrinsic_explorations(histories),
    )


def _table(outcomes: Mapping[str, Outcome]) -> Table:
    rows: dict[str, dict[str, Cell]] = {
        name: {
            "credit": Estimate.of(outcome.credits.mean(1)),
            f"credit, last {LATE}": Estimate.of(outcome.credits[:, -LATE:].mean(1)),
            f"collisions, last {LATE}": Estimate.of(outcome.collisions[:, -LATE:].mean(1)),
            "switches per island": Estimate.of(outcome.switches.mean(1)) if name in ROWS else None,
            "extrinsic explorations": Estimate.of(outcome.extrinsic)
            if name in ROWS and name != ADAPTIVE
            else None,
        }
        for name, outcome in outcomes.items()
    }
    seeds, episodes = outcomes[PLAIN].credits.shape
    title = f"Earned per episode (at most 100), over {episodes} episodes in pymunk, {seeds} seeds"
    return Table(title, "policy", rows)


def _claims(outcomes: Mapping[str, Outcome]) -> list[Claim]:
    plain, with_g = outcomes[PLAIN], outcomes[WITH_G]
    credit = {name: outcome.credits.mean(1) for name, outcome in outcomes.items()}
    return [
        Claim.exceeds(
            "The robots learn to avoid obstacles",
            "collisions saved on a random driver",
            outcomes[AIMLESS].collisions[:, -LATE:].mean(1),
            with_g.collisions[:, -LATE:].mean(1),
        ),
        *g_island_claims(with_g.switches, with_g.extrinsic, plain.extrinsic),
        *(
            Claim.exceeds(
                f"Ours: {one} earns more than {other}",
                "credit per episode",
                credit[one],
                credit[other],
            )
            for one, other in ((PLAIN, "greedy"), (ADAPTIVE, PLAIN), (ADAPTIVE, ANY_START))
        ),
    ]
