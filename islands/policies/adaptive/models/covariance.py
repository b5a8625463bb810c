"""The Gaussian process's kernels, and how their weights are learned.

Every kernel counts twice: once between any two runs, which says how hard an instance is, and once
more between runs of one algorithm, which says which algorithm the instance suits.
"""

from typing import Final, NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows

_DECAYS = np.array([-1.0, -1 / 0.3])[:, None, None]  # per distance between points
_RECENT = 30.0  # ticks

KERNELS: Final = (
    "constant", "exponential", "short exponential", "time", "time x exponential", "source",
)  # fmt: skip
# Prior variances of a level, for all algorithms and then for one. The noise comes last. They
# describe a solver: rugged in the features, and spread over orders of magnitude.
PRIOR: Final = np.array([
    6.0, 3.5, 2.0, 0.5, 0.7, 0.1,
    0.8, 4.2, 2.4, 0.14, 0.65, 0.03,
    1.5,
])  # fmt: skip
# With handover, shorter runs are told apart, so levels spread further.
PRIOR_IN_SLICES: Final = PRIOR * np.repeat([2.5, 1.2, 1.2], [len(KERNELS)] * 2 + [1])
_LEAST: Final = np.array([1e-6] * 2 * len(KERNELS) + [1e-4])


class Inputs(NamedTuple):
    """What the kernels see of some runs."""

    points: Floats
    context: Floats  # one row each: the points' squared length, tick and source

    def part(self, which: slice) -> "Inputs":
        return Inputs(self.points[which], self.context[:, which])


def inputs(points: Floats, rows: Rows) -> Inputs:
    squares = (points * points).sum(axis=1)
    context = [squares, rows["tick"], rows["source"]]
    return Inputs(points, np.array(context, np.float64))


def kernels(a: Inputs, b: Inputs) -> Floats:
    """One matrix, `a` by `b`, for each of KERNELS."""
    (square, tick, source), other = a.context[:, :, None], b.context
    out = np.empty((len(KERNELS), len(a.points), len(b.points)))
    out[0] = 1.0
    distances = np.sqrt(np.abs(square + other[0] - 2 * a.points @ b.points.T))
    np.exp(_DECAYS * distances, out=out[1:3])
    # Capped, because subnormal numbers would slow all that follows.
    np.exp(np.minimum(np.abs(tick - other[1]), 40 * _RECENT) / -_RECENT, out=out[3])
    np.multiply(out[3], out[1], out=out[4])
    np.equal(source, other[2], out=out[5], casting="unsafe")
    return out


def combine(weights: Floats, matrices: Floats) -> Floats:
    """The covariance between any two runs, and the extra between runs of one algorithm."""
    both = weights[:-1].reshape(2, -1) @ matrices.reshape(len(matrices), -1)
    return both.reshape(2, *matrices.shape[1:])


def learn_weights(
    weights: Floats,
    prior: Floats,
    prior_variance: float,
    at: Inputs,
    rows: Rows,
    targets: Floats,
    extra_noise: Floats,
    steps: int,
) -> Floats:
    """MacKay's fixed-point steps on the marginal likelihood, under a lognormal prior."""
    matrices = kernels(at, at)
    flat = matrices.reshape(len(matrices), -1)
    same = rows["algorithm"][:, None] == rows["algorithm"]
    share = 1 / rows["count"]
    for _ in range(steps):
        common, own = combine(weights, matrices)
        inverse = np.linalg.inv(common + own * same + np.diag(weights[-1] * share + extra_noise))
        alpha = inverse @ targets
        seen, expected = (
            np.concatenate([flat @ m.ravel(), flat @ (m * same).ravel(), [m.diagonal() @ share]])
            for m in (np.outer(alpha, alpha), inverse)
        )
        evidence = np.maximum(weights * expected, 0.0) / 2
        wanted = np.log(np.maximum(seen, 1e-9) / np.maximum(expected, 1e-9))
        # A weight that is far too small hardly shows in `expected`, though the data call for it.
        evidence = np.maximum(evidence, np.sqrt(evidence * np.abs(weights * seen) / 2))
        step = evidence * wanted - np.log(weights / prior) / prior_variance
        step /= evidence + 1 / prior_variance
        weights = np.maximum(weights * np.exp(np.clip(step, -2.0, 2.0)), _LEAST)
    return weights
