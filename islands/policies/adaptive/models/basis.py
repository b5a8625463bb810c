"""Basis functions of the features: a quadratic, and some Gaussian bumps for what that misses."""

from collections.abc import Sequence

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows
from yielory.islands.policies.adaptive.models.scales import FeatureScale, relevance

_LINEAR, _CURVED = 16, 8  # how many features get a slope, and how many of those get the rest
_BUMPS, _SHARPNESS = 10, 1.5
GROUPS = CONSTANT, SLOPE, PRODUCT, BUMP = range(4)


class Basis:
    """Every function is a quadratic form in (1, scores), or for a bump the exponential of one."""

    def __init__(
        self, scale: FeatureScale, scores: Floats, algorithm: Rows, levels: Floats
    ) -> None:
        columns = np.flatnonzero(scale.varies)
        if len(columns) > 3:
            ranked = np.argsort(-relevance(scores[:, columns], algorithm, levels), kind="stable")
            columns = columns[ranked[:_LINEAR]]
        if len(columns) > 1 and len(scores) >= 16:  # such as the two sides of a square matrix
            products = scores[:, columns].T @ scores[:, columns]
            is_copy = products**2 > 0.9999 * np.outer(products.diagonal(), products.diagonal())
            columns = columns[~np.tril(is_copy, -1).any(axis=1)]
        self.columns: list[int] = columns.tolist()
        self._score, self._width = scale.scorer(self.columns), scale.width
        width, curved = len(columns) + 1, min(len(columns), _CURVED, 3 + len(scores) // 12)
        pairs = [(0, j) for j in range(width)]
        pairs += [(i, j) for i in range(1, curved + 1) for j in range(i, curved + 1)]
        points = scores[:, columns[:curved]]
        order = np.argsort(points[:, 0], kind="stable") if curved else np.zeros(0, int)
        bumps = min(_BUMPS, len(order) // 4)
        centres = points[order[np.linspace(0, len(order) - 1, bumps).astype(int)]]

        self._polynomials = len(pairs)
        self._forms = np.zeros((len(pairs) + bumps, width, width))
        first, second = np.array(pairs).T
        self._forms[np.arange(len(pairs)), first, second] = 1.0
        distances, sharpness = self._forms[len(pairs) :], _SHARPNESS / max(curved, 1)
        distances[:, 0, 0] = -sharpness * (centres**2).sum(axis=1)
        distances[:, 0, 1 : curved + 1] = 2 * sharpness * centres
        distances[:, range(1, curved + 1), range(1, curved + 1)] = -sharpness
        self._flat = self._forms.reshape(-1, width)
        sizes = np.array([1, width - 1, len(pairs) - width, bumps])
        self.groups = np.repeat(GROUPS, sizes)
        # Each function's share of its group's variance: more functions must not mean more doubt.
        self.shares = np.repeat(1 / np.sqrt(np.maximum(sizes, 1)), sizes)

    def at(self, features: Sequence[float]) -> Floats:
        """For one instance, in as few calls of NumPy as can be."""
        if len(features) < self._width:
            features = [*features, *[np.nan] * (self._width - len(features))]
        point = np.array(self._score(features))
        values: Floats = self._flat.dot(point).reshape(-1, len(point)).dot(point)
        np.exp(bumps := values[self._polynomials :], bumps)
        return values

    def expand(self, scores: Floats) -> Floats:
        points = np.ones((len(scores), len(self.columns) + 1))
        points[:, 1:] = scores[:, self.columns]
        products = (points[:, :, None] * points[:, None]).reshape(len(points), points.shape[1] ** 2)
        values: Floats = products @ self._forms.reshape(len(self._forms), -1).T
        np.exp(values[:, self._polynomials :], out=values[:, self._polynomials :])
        return values
