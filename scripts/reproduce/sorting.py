"""Table 1 and Figures 3 and 4 of Nair, Mathew and Nair, with the true cost beside the credit."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.execution.run import Run
from yielory.islands.policies.paper.credit import normalise
from yielory.islands.tasks import sorting
from yielory.scripts.reproduce.experiment import ExperimentSize
from yielory.scripts.reproduce.results import Cell, Claim, Results, ResultTable, SampleMean
from yielory.scripts.reproduce.simulate import IslandLog, simulate, streams
from yielory.scripts.reproduce.timeline import add_legend, draw_timeline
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

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EPISODES = 300
LATE = 100  # the last episodes, by which learning should have paid off
FIRSTS = ("counting", "insertion", "quick")
LABELS = {"quick": "QS", "insertion": "IS", "counting": "CS"}
BANDS = dict(zip(sorting.KINDS, ("#fbe3c0", "#d5ecd0", "#dcdcf5"), strict=True))


GREEDY_G = "greedy, G-Island"
VARIANTS = {
    GREEDY: Variant("greedy", FIRSTS),
    GREEDY_G: Variant("greedy", FIRSTS, G_ISLAND),
    PLAIN: Variant("paper", FIRSTS),
    WITH_G: Variant("paper", FIRSTS, G_ISLAND),
    # The paper gives no tolerance, and the number of switches depends on it.
    "same, tolerance 1": Variant("paper", FIRSTS, G_ISLAND, {"tolerance": 1.0}),
    ADAPTIVE: Variant("adaptive"),
}
PUBLISHED = {  # the paper's Table 1, by island
    GREEDY: {"credits": (10384, 3058, 8491), "switches": (0, 1, 1)},
    GREEDY_G: {"credits": (9569, 7241, 7411), "switches": (160, 163, 163)},
    PLAIN: {"credits": (16019, 15987, 11102), "switches": (2, 3, 14)},
    WITH_G: {"credits": (14469, 9672, 12663), "switches": (6, 17, 11)},
}


def run(size: ExperimentSize) -> Results:
    measured, task = Measurements(), sorting.build()
    plotted: dict[str, list[IslandLog]] = {}  # the first seed's
    for seed in size.progress(seeds := size.seeds(full=40, quick=4), "sorting"):
        fixed = _run_fixed(seed)
        oracle = np.min([_costs(runs) for runs in fixed.values()], axis=0)
        for name, variant in VARIANTS.items():
            policies = variant.policies(len(FIRSTS))
            logs = simulate(task, policies, EPISODES, seed=seed, g_island=variant.g_island)
            plotted.setdefault(name, logs)
            measured.add(name, **_measure([log.runs for log in logs], oracle))
            measured.add_switches(name, logs)
        for name, runs in fixed.items():
            measured.add(f"always {name}", **_measure(runs, oracle))
    title = f"Credit and true cost over all three islands, {len(seeds)} seeds"
    columns = {
        "credit per episode": {n: c / EPISODES for n, c in measured.means("credits").items()},
        "extrinsic explorations": measured["extrinsic"],
        "cost / oracle": measured["cost"],
        f"same, last {LATE} episodes": measured["late_cost"],
    }
    return Results(
        {
            "credits": _by_island(measured, "credits", f"Normalised credit in {EPISODES} episodes"),
            "switches": _by_island(measured, "switches", "Switches"),
            "overall": table_of_means(title, columns),
        },
        _claims(measured),
        {
            "sorting-figure-3": partial(_draw, {n: plotted[n] for n in (GREEDY, GREEDY_G)}),
            "sorting-figure-4": partial(_draw, {n: plotted[n] for n in (PLAIN, WITH_G)}),
        },
    )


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


def _measure(runs: Sequence[Sequence[Run]], oracle: NDArray[np.int64]) -> dict[str, Any]:
    costs = _costs(runs)
    return {
        "credits": [_total_credit(island) for island in runs],
        "cost": costs.sum() / oracle.sum(),
        "late_cost": costs[:, -LATE:].sum() / oracle[:, -LATE:].sum(),
    }


def _by_island(measured: Measurements, measure: str, title: str) -> ResultTable:
    rows: dict[str, dict[str, Cell]] = {name: {} for name in VARIANTS}
    for name, row in rows.items():
        published = PUBLISHED.get(name)
        for island, samples in enumerate(measured[measure][name].T):
            row[f"I{island + 1}"] = SampleMean.of(samples)
            row[f"I{island + 1} published"] = published[measure][island] if published else None
    return ResultTable(f"{title}, beside the paper's Table 1", "policy", rows)


def _claims(measured: Measurements) -> list[Claim]:
    credit, switches, cost = measured.means("credits"), measured.means("switches"), measured["cost"]
    return [
        Claim.exceeds(
            "The Yielory earns more credit than greedy",
            "credit per island",
            credit[PLAIN],
            credit[GREEDY],
        ),
        Claim.exceeds(
            "It does so with a G-Island too", "credit per island", credit[WITH_G], credit[GREEDY_G]
        ),
        Claim.exceeds(
            "With a G-Island, it switches less than greedy",
            "switches saved per island",
            switches[GREEDY_G],
            switches[WITH_G],
        ),
        *measured.g_island_claims(),
        Claim.exceeds(
            "Ours: it costs less than always using insertion sort",
            "cost / oracle saved",
            cost["always insertion"],
            cost[PLAIN],
        ),
    ]


def _draw(rows: Mapping[str, Sequence[IslandLog]], figure: "Figure") -> None:
    figure.set_size_inches(11, 5.2)
    grid = figure.subplots(len(rows), len(FIRSTS), sharex=True, sharey=True)
    for line, (name, logs) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(name)
        for axes, log in zip(line, logs, strict=True):
            draw_timeline(axes, log, LABELS)
            start = 0.5
            for kind, phase in groupby(run.args[0].kind for run in log.runs):
                end = start + len(list(phase))
                axes.axvspan(start, end, color=BANDS[kind], linewidth=0, label=kind, zorder=0)
                start = end
    figure.supxlabel("episode", fontsize="medium")
    add_legend(figure)
