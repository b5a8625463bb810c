"""Time against rank, and the learned policy as a map."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from yielory.kernels import plan
from yielory.kernels.learner import Learner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEDIANS, HEAP = "Deterministic Select", "Heap Select"
PAPER_CUT, BEST_CUT = "the paper's cut-off", "the best cut-off"
HYBRID, FULL = "learned hybrid", "full kernel"

_BLUE, _ORANGE = "#0072b2", "#e69f00"
_STYLES: dict[str, dict[str, Any]] = {
    MEDIANS: {"color": _BLUE, "linewidth": 3, "alpha": 0.6},
    HEAP: {"color": _ORANGE, "linewidth": 3, "alpha": 0.6},
    PAPER_CUT: {"color": "black", "linestyle": ":", "linewidth": 1.2},
    BEST_CUT: {"color": "black", "linestyle": "--", "linewidth": 1},
    HYBRID: {"color": "#d55e00", "linewidth": 2},
    FULL: {"color": "#009e73", "linewidth": 2},
}


def draw_times(
    ranks: NDArray[Any],
    curves: Mapping[str, NDArray[np.float64]],
    shares: tuple[float, float],
    figure: "Figure",
) -> None:
    """`curves` has a row for each seed. `shares` are those of the best cut-off."""
    figure.set_size_inches(9, 4.2)
    whole, close = figure.subplots(1, 2)
    for name, curve in curves.items():
        label = f"{name} ({shares[0]:.1%}, {shares[1]:.1%})" if name == BEST_CUT else name
        whole.plot(ranks, curve.mean(axis=0), label=label, **_STYLES[name])
        close.plot(ranks, curve.mean(axis=0), **_STYLES[name])
    whole.set(title="All ranks", xlabel="rank", ylabel="µs", yscale="log")
    whole.yaxis.set_major_formatter("{x:g}")
    close.set(title="The lower half, with its end spread out", xlabel="rank", xscale="log")
    close.set(xlim=(ranks[0], ranks[-1] / 2), ylim=(0, 1.5 * np.median(curves[MEDIANS])))
    close.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside lower center", ncols=3)


def draw_policy(learners: Sequence[Learner], size: int, figure: "Figure") -> None:
    from matplotlib.colors import LinearSegmentedColormap

    visited, heap = np.zeros((2, plan.STATE_COUNT))
    for learner in learners:
        states = list({state for state, *_ in learner.entries()})
        visited[states] += 1
        heap[states] += learner.plan.greedy.ravel()[states] == plan.HEAP
    share = np.ma.masked_where(visited == 0, heap / np.maximum(visited, 1))
    edges = [plan.bucket_start(bucket) for bucket in range(plan.BUCKETS + 1)]

    figure.set_size_inches(6.5, 4.2)
    axes = figure.subplots()
    colours = LinearSegmentedColormap.from_list("actions", [_BLUE, "#dddddd", _ORANGE])
    wide = share.reshape(plan.STATES)[1]  # the states of 8-byte elements
    mesh = axes.pcolormesh(edges, edges, wide.T, cmap=colours, vmin=0, vmax=1)
    axes.set(xscale="log", yscale="log", xlim=(6, 1.3 * size), ylim=(1, 0.7 * size))
    axes.set(xlabel="size", ylabel="distance of the rank from the nearer end")
    axes.set_title("The learned action, over all seeds. White states never arose.")
    figure.colorbar(mesh, ticks=[0, 1]).set_ticklabels(["always\nDeterministic", "always\nHeap"])
