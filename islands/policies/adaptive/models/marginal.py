"""One algorithm's run times, whatever the instance."""

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows

LOGISTIC = 1.9  # a logistic curve this steep is close to the normal's, with heavier tails
_SPREADS = (0.2 * 1.5 ** np.arange(10))[:, None, None]
_SHIFTS = np.linspace(-0.5, 3, 8)[:, None]  # of the finished runs' mean, in spreads


def fit(levels: Floats, finished: Rows) -> tuple[float, float]:
    """The likeliest mean and variance. The levels of unfinished runs are lower bounds."""
    means = levels[finished].mean() + _SHIFTS * _SPREADS
    z = (levels - means) * LOGISTIC / _SPREADS
    log_survival = -np.logaddexp(0.0, z)
    log_density = z + 2 * log_survival - np.log(_SPREADS)
    likelihood = np.where(finished, log_density, log_survival).sum(axis=2)
    spread, shift = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return float(means[spread, shift, 0]), float(_SPREADS[spread, 0, 0]) ** 2
