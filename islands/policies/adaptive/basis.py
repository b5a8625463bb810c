"""Basis functions of the features: a quadratic, and some Gaussian bumps for what that misses."""

import numpy as np

from yielory.islands.policies.adaptive.evidence import Floats, Rows
from yielory.islands.policies.adaptive.scales import relevance

_LINEAR, _CURVED = 16, 5  # how many features get a slope, and how many of those get the rest
_BUMPS = 10
GROUPS = CONSTANT, SLOPE, PRODUCT, BUMP = range(4)


class Basis:
    """Every function is a quadratic form in (1, scores), or for a bump the exponential of one."""

    def __init__(self, scores: Floats, varies: Rows, algorithm: Rows, levels: Floats) -> None:
        columns = np.flatnonzero(varies)
        if len(columns) > _CURVED:
            ranked = np.argsort(-relevance(scores[:, columns], algorithm, levels), kind="stable")
            columns = columns[ranked[:_LINEAR]]
        if len(columns) > 1 and len(scores) >= 16:  # such as the two sides of a square matrix
            products = scores[:, columns].T @ scores[:, columns]
            is_copy = products**2 > 0.9999 * np.outer(products.diagonal(), products.diagonal())
            columns = columns[~np.tril(is_copy, -1).any(axis=1)]
        self.columns = columns
        width, curved = len(columns) + 1, min(len(columns), _CURVED)
        pairs = [(0, j) for j in range(width)]
        pairs += [(i, j) for i in range(1, curved + 1) for j in range(i, curved + 1)]
        points = scores[:, columns[:curved]]
        order = np.argsort(points[:, 0], kind="stable") if curved else np.zeros(0, int)
        bumps = min(_BUMPS, len(order) // 4)
        centres = points[order[np.linspace(0, len(order) - 1, bumps).astype(int)]]

        self.polynomials = len(pairs)
        self.forms = np.zeros((len(pairs) + bumps, width, width))
        self.forms[(np.arange(len(pairs)), *zip(*pairs, strict=True))] = 1.0
        distances, sharpness = self.forms[len(pairs) :], 1.5 / max(curved, 1)
        distances[:, 0, 0] = -sharpness * (centres**2).sum(axis=1)
        distances[:, 0, 1 : curved + 1] = 2 * sharpness * centres
        distances[:, range(1, curved + 1), range(1, curved + 1)] = -sharpness
        sizes = np.array([1, width - 1, len(pairs) - width, bumps])
        self.groups = np.repeat(GROUPS, sizes)
        # Each function's share of its group's variance: more functions must not mean more doubt.
        self.shares = np.repeat(1 / np.sqrt(np.maximum(sizes, 1)), sizes)

    def expand(self, scores: Floats) -> Floats:
        points = np.ones((len(scores), len(self.columns) + 1))
        points[:, 1:] = scores[:, self.columns]
        products = (points[:, :, None] * points[:, None]).reshape(len(points), points.shape[1] ** 2)
        values: Floats = products @ self.forms.reshape(len(self.forms), -1).T
        np.exp(values[:, self.polynomials :], out=values[:, self.polynomials :])
        return values
