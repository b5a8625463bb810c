"""One island's credit, yielons and switches, as the latent-yield paper draws them."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from yielory.scripts.reproduce.simulate import IslandLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELS = 28  # across one plot


def draw_timeline(axes: "Axes", log: IslandLog, labels: Mapping[str, str] = {}) -> None:
    """Switches are dashed lines, labelled with the new algorithm where there is room."""
    count = len(log.episodes)
    numbers = range(1, count + 1)
    _, yielons, credits = zip(*log.episodes, strict=True)
    axes.plot(numbers, credits, color="#1f5fa8", linewidth=0.8, label="normalised credit")
    if not math.isnan(yielons[0]):
        axes.plot(numbers, yielons, color="#c8321e", linewidth=1.4, label="yielons")
    crowded = len(log.switches) > count / 5
    free_from = 0.0
    for switch in log.switches:
        axes.axvline(
            switch.episode, color="black", linestyle="--", linewidth=0.25 if crowded else 0.6
        )
        if switch.episode >= free_from:
            label = labels.get(switch.algorithm, switch.algorithm)
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
            axes.text(
                switch.episode, 104, label, rotation=90, ha="center", fontsize=7, bbox=backing
            )
            free_from = switch.episode + count / MAX_LABELS
    first = log.runs[0].algorithm
    role = " (G)" if log.g_island else ""
    axes.set_title(f"{log.name}{role}, starting on {labels.get(first, first)}")
    axes.set(xlim=(-count / 100, count), ylim=(-3, 122), yticks=range(0, 101, 25))


def add_legend(figure: "Figure") -> None:
    """One entry for each label that any of the figure's plots uses."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 6))
