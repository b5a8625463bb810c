"""In what ways two runs can be alike, and how much each way matters.

Every likeness counts twice: once between any two runs, which says how hard an instance is, and
once more between runs of one algorithm, which says whom the instance suits.
"""

from typing import Final, NamedTuple

import numpy as np

from yielory.islands.policies.adaptive.evidence import OWN, Floats, Rows

_DECAYS = np.array([0.0, -1.0, -1 / 0.3])[:, None, None]  # per distance between points
_RECENT = 30.0  # ticks
_PRACTICE = 20.0  # uses

# Prior variances of a level. Rows: for all algorithms, for one. The noise comes last.
LIKENESSES: Final = (
    "constant", "linear", "smooth", "similar", "near", "recent", "recent and similar", "island",
    "practice",
)  # fmt: skip
# Under a timeout, expect a solver: rugged in the features, and spread over orders of magnitude.
RUGGED: Final = np.array([
    6.0, 0.2, 0.2, 3.5, 2.0, 0.5, 0.7, 0.1, 0.01,
    0.8, 0.1, 0.1, 4.2, 2.4, 0.14, 0.65, 0.03, 0.01,
    1.5,
])  # fmt: skip
# With handover, shorter runs are told apart, so levels spread further.
RUGGED_IN_SLICES: Final = RUGGED * np.repeat([2.5, 1.2, 1.2], [len(LIKENESSES)] * 2 + [1])
SMOOTH: Final = np.array([
    2.0, 2.0, 0.3, 0.05, 0.01, 0.01, 0.003, 0.3, 0.03,
    1.0, 2.0, 0.3, 0.05, 0.01, 0.005, 0.003, 0.1, 0.01,
    0.05,
])  # fmt: skip
_LEAST: Final = np.array([1e-6] * 2 * len(LIKENESSES) + [1e-4])


class Sites(NamedTuple):
    """Where runs stand, apart from their algorithm."""

    points: Floats
    traits: Floats  # one row each: the points' squared length, tick, island, inexperience

    def part(self, which: slice | Rows) -> "Sites":
        return Sites(self.points[which], self.traits[:, which])


def inexperience(uses: Floats) -> Floats:
    return np.exp(uses / -_PRACTICE)


def sites(points: Floats, rows: Rows) -> Sites:
    traits = [
        (points * points).sum(axis=1),
        rows["tick"],
        rows["source"],
        inexperience(rows["uses"]),
    ]
    return Sites(points, np.array(traits, np.float64))


def closeness(squared: Floats) -> Floats:
    """From squared distances: the likenesses called smooth, similar and near."""
    exponents = _DECAYS * np.sqrt(np.abs(squared))
    exponents[0] = -0.5 * squared
    alike: Floats = np.exp(exponents, out=exponents)
    return alike


def likenesses(a: Sites, b: Sites) -> Floats:
    """One matrix, `a` by `b`, for each of LIKENESSES."""
    (square, tick, island, novice), other = a.traits[:, :, None], b.traits
    out = np.empty((len(LIKENESSES), len(a.points), len(b.points)))
    out[0] = 1.0
    np.matmul(a.points, b.points.T, out=out[1])
    out[2:5] = closeness(square + other[0] - 2 * out[1])
    # Capped, because subnormal numbers would slow all that follows.
    np.exp(np.minimum(np.abs(tick - other[1]), 40 * _RECENT) / -_RECENT, out=out[5])
    np.multiply(out[5], out[3], out=out[6])
    np.equal(island, other[2], out=out[7], casting="unsafe")
    np.multiply(novice, other[3], out=out[8])
    return out


def as_of(tick: float, runs: Sites, pulls: Floats, uses: Floats) -> Floats:
    """Fold what does not depend on the features into the first five likenesses' pulls.

    `pulls` is by likeness, run and algorithm. The result holds for a run on this island.
    """
    now = np.array([[0.0], [tick], [OWN], [1.0]])
    alike = likenesses(Sites(np.zeros((1, runs.points.shape[1])), now), runs)[:, 0, :, None]
    pulls[3] += alike[5] * pulls[6]
    pulls[0] += alike[5] * pulls[5] + alike[7] * pulls[7] + alike[8] * pulls[8] * inexperience(uses)
    return pulls[:5]


def weigh(weights: Floats, alike: Floats) -> Floats:
    """The covariance between any two runs, and the extra between runs of one algorithm."""
    both = weights[:-1].reshape(2, -1) @ alike.reshape(len(alike), -1)
    return both.reshape(2, *alike.shape[1:])


def learn_weights(
    weights: Floats,
    prior: Floats,
    doubt: float,
    at: Sites,
    rows: Rows,
    targets: Floats,
    extra_noise: Floats,
    steps: int,
) -> Floats:
    """Move the weights towards those that explain the targets best.

    These are MacKay's fixed-point updates of the marginal likelihood, under a log-normal prior
    whose variance is `doubt`.
    """
    alike = likenesses(at, at)
    flat = alike.reshape(len(alike), -1)
    same = rows["algorithm"][:, None] == rows["algorithm"]
    share = 1 / rows["count"]
    for _ in range(steps):
        common, own = weigh(weights, alike)
        inverse = np.linalg.inv(common + own * same + np.diag(weights[-1] * share + extra_noise))
        pull = inverse @ targets
        seen, expected = (
            np.concatenate([flat @ m.ravel(), flat @ (m * same).ravel(), [m.diagonal() @ share]])
            for m in (np.outer(pull, pull), inverse)
        )
        evidence = np.maximum(weights * expected, 0.0) / 2
        wanted = np.log(np.maximum(seen, 1e-9) / np.maximum(expected, 1e-9))
        # A weight that is far too small has little say in `expected`, but the data cry out for it.
        evidence = np.maximum(evidence, np.sqrt(evidence * np.abs(weights * seen) / 2))
        step = (evidence * wanted - np.log(weights / prior) / doubt) / (evidence + 1 / doubt)
        weights = np.maximum(weights * np.exp(np.clip(step, -2.0, 2.0)), _LEAST)
    return weights
