"""The Gaussian process's kernels, and how their weights are learned.

Every kernel counts twice: once between any two runs, which says how hard an instance is, and once
more between runs of one algorithm, which says which algorithm the instance suits.
"""

from typing import Final, NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.models.base import inexperience
from yielory.islands.policies.adaptive.models.evidence import Floats, Rows

_DECAYS = np.array([0.0, -1.0, -1 / 0.3])[:, None, None]  # per distance between points
_RECENT = 30.0  # ticks

KERNELS: Final = (
    "constant", "linear", "squared exponential", "exponential", "short exponential", "time",
    "time x exponential", "source", "inexperience",
)  # fmt: skip
# Prior variances of a level, for all algorithms and then for one. The noise comes last. They
# describe a solver: rugged in the features, and spread over orders of magnitude.
PRIOR: Final = np.array([
    6.0, 0.2, 0.2, 3.5, 2.0, 0.5, 0.7, 0.1, 0.01,
    0.8, 0.1, 0.1, 4.2, 2.4, 0.14, 0.65, 0.03, 0.01,
    1.5,
])  # fmt: skip
# With handover, shorter runs are told apart, so levels spread further.
PRIOR_IN_SLICES: Final = PRIOR * np.repeat([2.5, 1.2, 1.2], [len(KERNELS)] * 2 + [1])
_LEAST: Final = np.array([1e-6] * 2 * len(KERNELS) + [1e-4])


class Inputs(NamedTuple):
    """What the kernels see of some runs."""

    points: Floats
    context: Floats  # one row each: the points' squared length, tick, source, inexperience

    def part(self, which: slice) -> "Inputs":
        return Inputs(self.points[which], self.context[:, which])


def inputs(points: Floats, rows: Rows) -> Inputs:
    squares = (points * points).sum(axis=1)
    context = [squares, rows["tick"], rows["source"], inexperience(rows["uses"])]
    return Inputs(points, np.array(context, np.float64))


def kernels(a: Inputs, b: Inputs) -> Floats:
    """One matrix, `a` by `b`, for each of KERNELS."""
    (square, tick, source, novelty), other = a.context[:, :, None], b.context
    out = np.empty((len(KERNELS), len(a.points), len(b.points)))
    out[0] = 1.0
    np.matmul(a.points, b.points.T, out=out[1])
    distances = square + other[0] - 2 * out[1]
    exponents = _DECAYS * np.sqrt(np.abs(distances))
    exponents[0] = -0.5 * distances
    np.exp(exponents, out=out[2:5])
    # Capped, because subnormal numbers would slow all that follows.
    np.exp(np.minimum(np.abs(tick - other[1]), 40 * _RECENT) / -_RECENT, out=out[5])
    np.multiply(out[5], out[3], out=out[6])
    np.equal(source, other[2], out=out[7], casting="unsafe")
    np.multiply(novelty, other[3], out=out[8])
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
