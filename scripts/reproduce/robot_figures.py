"""The robot experiment's figures."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from yielory.islands.tasks.robot.arena import RADIUS, SIDE
from yielory.islands.tasks.robot.learners import LEARNERS
from yielory.scripts.reproduce.results import SampleMean
from yielory.scripts.reproduce.simulate import IslandLog
from yielory.scripts.reproduce.timeline import add_legend, draw_timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PATH_EPISODES = 5
BLOCK = 10  # episodes per point of a learning curve
LABELS = {
    name: name.replace("double-q", "DQ").replace("sarsa", "S").replace("-0", "").upper()
    for name in LEARNERS
}


def draw_timelines(logs: Sequence[IslandLog], figure: "Figure") -> None:
    figure.set_size_inches(11, 5.6)
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, log in zip(grid.flat, logs, strict=True):
        draw_timeline(axes, log, LABELS)
    key = "Q: Q-learning, S: SARSA, DQ: Double Q-learning, each with its learning rate"
    figure.supxlabel(f"episode\n{key}", fontsize="medium")
    add_legend(figure)


def draw_paths(logs: Sequence[IslandLog], figure: "Figure") -> None:
    from matplotlib.patches import Circle

    figure.set_size_inches(9.6, 5.9)
    grid = figure.subplots(2, len(logs))
    parts = {"first": slice(PATH_EPISODES), "last": slice(-PATH_EPISODES, None)}
    for line, (when, part) in zip(grid, parts.items(), strict=True):
        line[0].set_ylabel(f"{when} {PATH_EPISODES} episodes")
        for axes, log in zip(line, logs, strict=True):
            runs = log.runs[part]
            for x, y, radius in runs[0].args[0].world.obstacles:
                axes.add_patch(Circle((x, y), radius, color="#9a9a9a"))
            path = np.concatenate([run.value.path for run in runs])
            contacts = np.reshape([place for run in runs for place in run.value.contacts], (-1, 2))
            axes.plot(*path.T, color="#1f5fa8", linewidth=0.9, label="path of the robot's centre")
            axes.plot(*contacts.T, "x", color="#c8321e", label="collision")
            axes.add_patch(Circle(path[-1], RADIUS, fill=False, color="#1f5fa8"))
            role = " (G)" if log.g_island else ""
            credit = np.mean([run.value.credit for run in runs])
            drivers = " → ".join(LABELS[name] for name, _ in groupby(r.algorithm for r in runs))
            axes.set_title(
                f"{log.name}{role}: {drivers}\ncredit {credit:.0f}, collisions {len(contacts)}"
            )
            axes.set(xlim=(0, SIDE), ylim=(0, SIDE), xticks=[], yticks=[], aspect="equal")
    add_legend(figure)


def draw_learning(curves: Mapping[str, Sequence[NDArray[Any]]], figure: "Figure") -> None:
    """`curves` holds each row's collisions and credits, by seed and episode."""
    figure.set_size_inches(9.6, 3.4)
    titles = ("collisions per episode", "credit earned per episode")
    for index, (axes, title) in enumerate(zip(figure.subplots(1, 2), titles, strict=True)):
        for name, measures in curves.items():
            blocks = measures[index].reshape(len(measures[index]), -1, BLOCK).mean(2)
            points = [SampleMean.of(block) for block in blocks.T]
            middles = (np.arange(len(points)) + 0.5) * BLOCK
            axes.plot(middles, [point.mean for point in points], label=name)
            lows, highs = [point.low for point in points], [point.high for point in points]
            axes.fill_between(middles, lows, highs, alpha=0.15, linewidth=0)
        axes.set(xlabel="episode", ylabel=title, ylim=(0, 100 if index else None))
    add_legend(figure)
