"""The cost model for smooth costs: a hierarchical Bayesian linear regression on `Basis`.

An algorithm's weights are weights that all share, plus its own. So a run of one also tells how
hard the instance is for the others. Each source of runs (an island, or this one before a change)
has an offset, which is likewise partly shared.
"""

from collections.abc import Sequence

import numpy as np

from yielory.islands.policies.adaptive.models.base import Prediction
from yielory.islands.policies.adaptive.models.basis import GROUPS, Basis
from yielory.islands.policies.adaptive.models.evidence import Floats, Row, Rows, by_source
from yielory.protocol.runs import OK

# Prior variances: of the constant, slopes, products, bumps, inexperience and sources' offsets.
_SHARED = np.array([4.0, 4.0, 0.2, 0.2, 0.3, 1.0])
_OWN = np.array([1.0, 1.2, 0.06, 0.1, 0.02, 0.15])
_NOISE, _LEAST_NOISE = 0.05, 1e-3
_UNREPEATABLE = 0.002  # of the noise: even the mean of many runs says only so much about the next
_MOST_STEPS, _SETTLED = 3, 1.5  # a fit is repeated while it raises a variance by that factor
_LEAST_SPREAD = 0.1  # a variance of levels between instances
_PRIOR_WEIGHT = 3.0  # how many observations each of those is worth
_INEXPERIENCE, _SOURCE = len(GROUPS), len(GROUPS) + 1
_PRACTICE = 20.0  # uses over which an algorithm may still be improving


def inexperience(uses: Floats) -> Floats:
    return np.exp(uses / -_PRACTICE)


class Regression:
    def __init__(
        self,
        basis: Basis,
        rows: Rows,
        values: Floats,
        levels: Floats,
        novelty: Floats,
        previous: "Regression | None",
    ) -> None:
        """`values` are the basis functions' for each run, and `novelty` is by algorithm."""
        self.basis, self._novelty = basis, novelty
        offsets = by_source(rows)
        sources = offsets.shape[1] if offsets.shape[1] > 1 else 0
        design = np.hstack([values, inexperience(rows["uses"])[:, None], offsets[:, :sources]])
        self._groups = np.append(basis.groups, [_INEXPERIENCE] + [_SOURCE] * sources)
        self._shares = np.append(basis.shares, np.ones(1 + sources))
        self._variances: Floats = previous._variances if previous else _OWN
        known = previous.noise if previous else []
        self.noise: list[float] = known + [_NOISE] * (len(novelty) - len(known))
        for _ in range(_MOST_STEPS):
            before = np.append(self._variances, self.noise)
            self._fit(rows, design, levels)
            if (np.append(self._variances, self.noise) < _SETTLED * before).all():
                break
        self._make_forms(
            novelty, reference=int(np.bincount(rows["algorithm"], minlength=1).argmax())
        )

    def predict(self, features: Sequence[float], tick: float) -> Prediction:
        values = self.basis.at(features)
        return Prediction(
            *self._flat.dot(values).reshape(-1, len(values)).dot(values).reshape(3, -1).tolist()
        )

    def update(self, row: Row, features: Sequence[float], level: float) -> float:
        """Until the next fit: a Kalman step for this algorithm alone.

        Returns the change in the log of its expected cost on this instance.
        """
        k, _, _, _, _, count, doubt, uses = row
        values, forms = self.basis.at(features), self.forms[:, k]
        halves = forms.dot(values)
        mean, *variances = halves.dot(values).tolist()
        practice = float(inexperience(np.array(uses)) - self._novelty[k])
        mean += self._weights[k, len(values)] * practice - self._smearing[k] / count
        doubt += self._variances[_INEXPERIENCE] * practice**2
        variance = max(variances)
        total = variance + self.noise[k] * (1 / count + _UNREPEATABLE) + doubt
        forms[0, 0] += halves[2] * ((level - mean) / total)
        forms[1:] -= halves[1:, :, None] * halves[1:, None] / total
        return float((level - mean - variance / 2) * variance / total)

    def _fit(self, rows: Rows, design: Floats, levels: Floats) -> None:
        k, size, noise = rows["algorithm"], len(self.noise), np.array(self.noise)
        precision = 1 / (self._variances[self._groups] * self._shares)
        trust = 1 / (noise[k] * (1 / rows["count"] + _UNREPEATABLE) + rows["doubt"])
        grams, targets = (
            np.zeros((size, len(precision), len(precision))),
            np.zeros((size, len(precision), 1)),
        )
        for algorithm in set(k.tolist()):
            x = design[mine := k == algorithm]
            grams[algorithm] = (weighted := x.T * trust[mine]) @ x
            targets[algorithm, :, 0] = weighted @ levels[mine]
        # Given the shared weights, an algorithm's are `alone + loading @ shared`.
        self._covariance = np.linalg.inv(grams + np.diag(precision))
        alone, self._loading = (self._covariance @ targets)[:, :, 0], self._covariance * precision
        prior = np.diag(1 / (_SHARED[self._groups] * self._shares) + size * precision)
        self._shared_covariance = np.linalg.inv(
            prior - precision[:, None] * self._loading.sum(axis=0)
        )
        shared = self._shared_covariance @ (precision * alone.sum(axis=0))
        self._weights = alone + self._loading @ shared

        # One of MacKay's fixed-point steps for the variances and the noise, for the next fit.
        determined = 1 - self._loading.diagonal(axis1=1, axis2=2)
        squares = ((self._weights - shared) ** 2).sum(axis=0) / self._shares
        # Where the instance matters little to the cost, it matters little to the differences.
        usual, varying = _OWN.copy(), slice(1, len(self.basis.groups))
        if len(rows):
            spread = (design[:, varying] * self._weights[k, varying]).sum(axis=1).var()
            usual[1:_INEXPERIENCE] *= min(1.0, spread + _LEAST_SPREAD + 4 / len(rows))
        self._variances = (
            np.bincount(self._groups, squares, len(_OWN)) + _PRIOR_WEIGHT * usual
        ) / (np.bincount(self._groups, determined.sum(axis=0), len(_OWN)) + _PRIOR_WEIGHT)
        # Where algorithms improve with use at all, some may improve twice as much, or not at all.
        practice = shared[len(self.basis.groups)] ** 2
        self._variances[_INEXPERIENCE] = max(self._variances[_INEXPERIENCE], practice)
        finished = rows["outcome"] == OK
        errors = (levels - (design * self._weights[k]).sum(axis=1)) * finished
        runs = np.bincount(k, finished, size)
        free = np.maximum(runs - determined.sum(axis=1), 0.2 * runs)  # what the fit has not used up
        squares = np.bincount(k, errors**2 * trust, size) * noise
        pooled = (squares.sum() + _PRIOR_WEIGHT * _NOISE) / (free.sum() + _PRIOR_WEIGHT)
        self.noise = (
            (squares + _PRIOR_WEIGHT * pooled) / (free + _PRIOR_WEIGHT) + _LEAST_NOISE
        ).tolist()

        # Duan's smearing estimate: rare slow runs must count as they do in a total. Each
        # algorithm's worst is left out, since it may be a first call or the machine's doing.
        errors = np.minimum(errors, 5.0)
        excess, worst = rows["count"] * (np.exp(errors) - errors - 1), np.zeros(size)
        np.maximum.at(worst, k, excess)
        totals = np.bincount(k, excess, size) - worst
        self._smearing = np.log1p(totals / (np.bincount(k, rows["count"], size) + 10))
        self._weights[:, 0] += self._smearing

    def _make_forms(self, novelty: Floats, reference: int) -> None:
        """Each part of a prediction, for each algorithm, as a quadratic form in the basis."""
        width = len(self.basis.groups)
        # From the basis functions, of which the first is 1, to a whole row of the design.
        lift = np.zeros((len(novelty), len(self._groups), width))
        lift[:, :width], lift[:, width, 0], lift[:, width + 1 : width + 2, 0] = (
            np.eye(width),
            novelty,
            1,
        )
        loading = self._loading.mT @ lift
        # Of the shared doubt, only what differs from the reference's bears on a choice.
        both = np.array([loading, loading - loading[reference]])
        self.forms = np.zeros((3, len(novelty), width, width))
        self.forms[0, :, :1] = self._weights[:, None] @ lift
        self.forms[1:] = (
            lift.mT @ self._covariance @ lift + both.mT @ self._shared_covariance @ both
        )
        self._flat = self.forms.reshape(-1, width)
