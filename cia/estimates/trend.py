"""Linear trends of each algorithm's cost in the features, net of each island's speed."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_MAX_FEATURES = 128
_MAX_DIRECTIONS = 12
_MAX_ISLANDS = 64
_PENALTIES = 10.0 ** np.arange(-4, 5)


def standardise(features: Floats) -> Floats:
    """Signed logarithms, scaled so that unrelated instances lie at a squared distance near 2."""
    known = np.isfinite(features)
    values = np.where(known, features, 0.0)
    varied = np.flatnonzero(np.ptp(values, axis=0) > 0)
    varied = varied[:: max(1, -(-len(varied) // _MAX_FEATURES))]
    known, values = known[:, varied], values[:, varied]
    size = np.abs(values)
    # The unit is a small value of that feature, so that the user's unit does not matter.
    unit = np.maximum(np.where(size > 0, size, np.inf).min(axis=0), size.max(axis=0) * 1e-6)
    values = np.arcsinh(values / unit)
    values = np.where(known, values - values.sum(axis=0) / known.sum(axis=0), 0.0)
    scores: Floats = np.clip(values / (values.std(axis=0) + 1e-9), -4, 4)
    scores /= np.sqrt(max(1, len(varied)))
    return scores


def fit_trends(
    coordinates: Floats,
    islands: NDArray[np.intp],
    algorithms: NDArray[np.uint16],
    level: Floats,
    solved: NDArray[np.bool_],
) -> Callable[[int], Floats]:
    """Fit on the solved runs, which come first in `coordinates` and `islands`.

    The result gives an algorithm's trend at every point, on that point's island.
    """
    fitted = np.flatnonzero(solved)
    if not len(fitted):
        return lambda _: np.zeros(len(coordinates))
    _, directions = np.linalg.eigh(coordinates.T @ coordinates)
    design = coordinates @ directions[:, -_MAX_DIRECTIONS:]
    busiest = np.argsort(-np.bincount(islands[fitted]), kind="stable")[:_MAX_ISLANDS]
    membership = (islands[:, None] == busiest).astype(float)
    runs_of = {int(a): fitted[algorithms[fitted] == a] for a in np.unique(algorithms[fitted])}

    # A common slope, fitted within algorithms, is what one with few runs falls back on.
    centred_design, centred_level = design[: len(level)].copy(), level.copy()
    for runs in runs_of.values():
        centred_design[runs] -= design[runs].mean(axis=0)
        centred_level[runs] -= level[runs].mean()
    common = design @ (
        _ridge(centred_design[fitted], centred_level[fitted]) @ centred_level[fitted]
    )
    rest = level - common[: len(level)]

    # Speeds are fitted on what each algorithm's own trend leaves unexplained (Frisch and Waugh).
    solvers = {a: _ridge(centred_design[runs], rest[runs]) for a, runs in runs_of.items()}
    left = np.column_stack([membership[: len(level)], rest])
    for algorithm, runs in runs_of.items():
        block = left[runs] - left[runs].mean(axis=0)
        left[runs] = block - centred_design[runs] @ (solvers[algorithm] @ block)
    products = left[fitted].T @ left[fitted]
    noise = products[-1, -1] / len(fitted) + 1e-9
    speeds = np.linalg.solve(products[:-1, :-1] + noise * np.eye(len(busiest)), products[:-1, -1])
    base: Floats = common + membership @ speeds
    rest = level - base[: len(level)]

    def trend(algorithm: int) -> Floats:
        if algorithm not in runs_of:
            return base + float(rest[fitted].mean())
        runs = runs_of[algorithm]
        slope = solvers[algorithm] @ rest[runs]
        own: Floats = base + rest[runs].mean() + (design - design[runs].mean(axis=0)) @ slope
        return own

    return trend


def _ridge(design: Floats, target: Floats) -> Floats:
    """The matrix from targets to slopes, at the penalty that cross-validates best on `target`."""
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    target = target - target.mean()
    projected = left.T @ target
    kept = singular**2 / (singular**2 + _PENALTIES[:, None])
    errors = target @ target - ((2 * kept - kept**2) * projected**2).sum(axis=1)
    freedom = len(target) - 2 - 1.5 * kept.sum(axis=1)
    scores = np.where(freedom > 0, errors / np.maximum(freedom, 1e-9) ** 2, np.inf)
    penalty = _PENALTIES[scores.argmin() if np.isfinite(scores).any() else -1]
    solver: Floats = right.T * (singular / (singular**2 + penalty)) @ left.T
    return solver
