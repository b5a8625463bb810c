"""One island's credit, yielons and switches, as the latent-yield paper draws and counts them."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yielory.islands.policies.paper import EXTRINSIC
from yielory.scripts.reproduce.results import Claim
from yielory.scripts.reproduce.simulate import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

G_ISLAND = 1  # the second island, in both experiments
MOST_LABELS = 28  # across one plot


def extrinsic_explorations(histories: Sequence[History]) -> int:
    return sum(s.text.startswith(EXTRINSIC) for history in histories for s in history.switches)


def g_island_claims(
    switches: NDArray[np.int64], extrinsic: ArrayLike, extrinsic_without: ArrayLike
) -> list[Claim]:
    """What the paper says of the G-Island in both experiments. `switches` is by seed and island."""
    others = np.delete(switches, G_ISLAND, axis=1).mean(1)
    return [
        Claim.exceeds(
            "The G-Island switches more than the others", "switches", switches[:, G_ISLAND], others
        ),
        Claim.exceeds(
            "A G-Island brings more extrinsic explorations",
            "explorations",
            extrinsic,
            extrinsic_without,
        ),
    ]


def draw_timeline(axes: "Axes", history: History, labels: Mapping[str, str] = {}) -> None:
    """Switches are dashed lines, labelled with the new algorithm where there is room."""
    count = len(history.episodes)
    numbers = range(1, count + 1)
    _, yielons, credits = zip(*history.episodes, strict=True)
    axes.plot(numbers, credits, color="#1f5fa8", linewidth=0.8, label="normalised credit")
    if not math.isnan(yielons[0]):
        axes.plot(numbers, yielons, color="#c8321e", linewidth=1.4, label="yielons")
    crowded = len(history.switches) > count / 5
    free_from = 0.0
    for switch in history.switches:
        axes.axvline(
            switch.episode, color="black", linestyle="--", linewidth=0.25 if crowded else 0.6
        )
        if switch.episode >= free_from:
            label = labels.get(switch.algorithm, switch.algorithm)
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            axes.text(
                switch.episode, 104, label, rotation=90, ha="center", fontsize=7, bbox=backing
            )
            free_from = switch.episode + count / MOST_LABELS
    first = history.episodes[0].solution.runs[0].algorithm
    role = " (G)" if history.g_island else ""
    axes.set_title(f"{history.name}{role}, starting on {labels.get(first, first)}")
    axes.set(xlim=(-count / 100, count), ylim=(-3, 122), yticks=range(0, 101, 25))


def add_legend(figure: "Figure") -> None:
    """One entry for each label that any of the figure's plots uses."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 6))
