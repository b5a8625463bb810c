"""Table 1 and Figures 3 and 4 of Nair, Mathew and Nair, with the true cost beside the credit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.islands.execution.run import Run
from yielory.islands.policies import make_policy
from yielory.islands.policies.paper.credit import normalise
from yielory.islands.tasks import sorting
from yielory.scripts.reproduce.results import Cell, Claim, Estimate, Results, Table
from yielory.scripts.reproduce.simulate import History, simulate, streams
from yielory.scripts.reproduce.study import Study
from yielory.scripts.reproduce.timeline import (
    G_ISLAND,
    add_legend,
    draw_timeline,
    extrinsic_explorations,
    g_island_claims,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EPISODES = 300
LATE = 100  # the last episodes, by which learning should have paid off
FIRSTS = ("counting", "insertion", "quick")
LABELS = {"quick": "QS", "insertion": "IS", "counting": "CS"}
BANDS = dict(zip(sorting.KINDS, ("#fbe3c0", "#d5ecd0", "#dcdcf5"), strict=True))


class Row(NamedTuple):
    policy: str
    g_island: int | None
    # The paper's figures, by island.
    credits: tuple[int, ...] = ()
    switches: tuple[int, ...] = ()
    parameters: Mapping[str, float] = {}


GREEDY, GREEDY_G, YIELORY, YIELORY_G = "greedy", "greedy, G-Island", "paper", "paper, G-Island"
ROWS = {
    GREEDY: Row("greedy", None, (10384, 3058, 8491), (0, 1, 1)),
    GREEDY_G: Row("greedy", G_ISLAND, (9569, 7241, 7411), (160, 163, 163)),
    YIELORY: Row("paper", None, (16019, 15987, 11102), (2, 3, 14)),
    YIELORY_G: Row("paper", G_ISLAND, (14469, 9672, 12663), (6, 17, 11)),
    # The paper gives no tolerance, and the number of switches depends on it.
    "same, tolerance 1": Row("paper", G_ISLAND, parameters={"tolerance": 1.0}),
    "adaptive": Row("adaptive", None),
}


class Outcome(NamedTuple):
    """Of one row on one seed. Stacked, each field gains a first axis over the seeds."""

    credits: Any  # by island
    switches: Any  # by island
    extrinsic: Any
    cost: Any  # over the oracle's
    late_cost: Any


def run(study: Study) -> Results:
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    shown: dict[str, list[History]] = {}  # the first seed's
    for seed in study.progress(study.seeds(full=40, quick=4), "sorting"):
        fixed = _run_fixed(seed)
        oracle = np.min([_costs(runs) for runs in fixed.values()], axis=0)
        for name, row in ROWS.items():
            histories = _simulate(row, seed)
            shown.setdefault(name, histories)
            runs = [[episode.solution.runs[0] for episode in h.episodes] for h in histories]
            outcomes[name].append(_measure(runs, oracle, histories))
        for name, runs in fixed.items():
            outcomes[f"always {name}"].append(_measure(runs, oracle))
    stacked = {name: Outcome(*map(np.array, zip(*o, strict=True))) for name, o in outcomes.items()}
    return Results(
        {
            "credits": _by_island(stacked, "credits", f"Normalised credit in {EPISODES} episodes"),
            "switches": _by_island(stacked, "switches", "Switches"),
            "overall": _overall(stacked),
        },
        _claims(stacked),
        {
            "sorting-figure-3": partial(_draw, {n: shown[n] for n in (GREEDY, GREEDY_G)}),
            "sorting-figure-4": partial(_draw, {n: shown[n] for n in (YIELORY, YIELORY_G)}),
        },
    )


def _simulate(row: Row, seed: int) -> list[History]:
    policies = [
        make_policy(row.policy)
        if row.policy == "adaptive"
        else make_policy(row.policy, first=first, **row.parameters)
        for first in FIRSTS
    ]
    return simulate(sorting.build(), policies, EPISODES, seed=seed, g_island=row.g_island)


def _run_fixed(seed: int) -> dict[str, list[list[Run]]]:
    """Every sort on every island's inputs."""
    inputs = [list(islice(one, EPISODES)) for one in streams(sorting.build(), len(FIRSTS), seed)]
    return {
        name: [[Run(name, (array,), sort(array), 0.0) for array in island] for island in inputs]
        for name, sort in sorting.SORTS.items()
    }


def _costs(runs: Sequence[Sequence[Run]]) -> NDArray[np.int64]:
    return np.array([[run.value.operations for run in island] for island in runs])


def _total_credit(runs: Sequence[Run]) -> float:
    """By Eq. 1 and 8, whether or not the policy looked at it."""
    records: dict[str, float] = {}
    return sum(normalise(sorting.credit(run), run.algorithm, records) for run in runs)


def _measure(
    runs: Sequence[Sequence[Run]], oracle: NDArray[np.int64], histories: Sequence[History] = ()
) -> Outcome:
    costs = _costs(runs)
    return Outcome(
        [_total_credit(island) for island in runs],
        [len(history.switches) for history in histories] or [0] * len(runs),
        extrinsic_explorations(histories),
        costs.sum() / oracle.sum(),
        costs[:, -LATE:].sum() / oracle[:, -LATE:].sum(),
    )


def _by_island(outcomes: Mapping[str, Outcome], measure: str, title: str) -> Table:
    rows: dict[str, dict[str, Cell]] = {name: {} for name in ROWS}
    for name, row in ROWS.items():
        published = getattr(row, measure)
        for island, samples in enumerate(getattr(outcomes[name], measure).T):
            rows[name][f"I{island + 1}"] = Estimate.of(samples)
            rows[name][f"I{island + 1} published"] = published[island] if published else None
    return Table(f"{title}, beside the paper's Table 1", "policy", rows)


def _overall(outcomes: Mapping[str, Outcome]) -> Table:
    rows: dict[str, dict[str, Cell]] = {
        name: {
            "credit per episode": Estimate.of(outcome.credits.mean(1) / EPISODES),
            "extrinsic explorations": Estimate.of(outcome.extrinsic)
            if name in ROWS and name != "adaptive"
            else None,
            "cost / oracle": Estimate.of(outcome.cost),
            f"same, last {LATE} episodes": Estimate.of(outcome.late_cost),
        }
        for name, outcome in outcomes.items()
    }
    seeds = len(outcomes[GREEDY].cost)
    return Table(f"Credit and true cost over all three islands, {seeds} seeds", "policy", rows)


def _claims(outcomes: Mapping[str, Outcome]) -> list[Claim]:
    greedy, greedy_g, plain, with_g = (outcomes[n] for n in (GREEDY, GREEDY_G, YIELORY, YIELORY_G))
    return [
        Claim.exceeds(
            "The Yielory earns more credit than greedy",
            "credit per island",
            plain.credits.mean(1),
            greedy.credits.mean(1),
        ),
        Claim.exceeds(
            "It does so with a G-Island too",
            "credit per island",
            with_g.credits.mean(1),
            greedy_g.credits.mean(1),
        ),
        Claim.exceeds(
            "With a G-Island, it switches less than greedy",
            "switches saved per island",
            greedy_g.switches.mean(1),
            with_g.switches.mean(1),
        ),
        *g_island_claims(with_g.switches, with_g.extrinsic, plain.extrinsic),
        Claim.exceeds(
            "Ours: it costs less than always using insertion sort",
            "cost / oracle saved",
            outcomes["always insertion"].cost,
            plain.cost,
        ),
    ]


def _draw(rows: Mapping[str, Sequence[History]], figure: "Figure") -> None:
    figure.set_size_inches(11, 5.2)
    grid = figure.subplots(len(rows), len(FIRSTS), sharex=True, sharey=True)
    for line, (name, histories) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(name)
        for axes, history in zip(line, histories, strict=True):
            draw_timeline(axes, history, LABELS)
            start = 0.5
            for kind, phase in groupby(e.solution.runs[0].args[0].kind for e in history.episodes):
                end = start + len(list(phase))
                axes.axvspan(start, end, color=BANDS[kind], linewidth=0, label=kind, zorder=0)
                start = end
    figure.supxlabel("episode", fontsize="medium")
    add_legend(figure)
