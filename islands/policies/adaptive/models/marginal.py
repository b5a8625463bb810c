"""How widely run times are spread, whatever the algorithm and the instance."""

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows

LOGISTIC = 1.9  # a logistic curve this steep is close to the normal's, with heavier tails
_SPREADS = (0.2 * 1.5 ** np.arange(10))[:, None, None]
_SHIFTS = np.linspace(-0.5, 3, 8)[:, None]  # of the finished runs' mean, in spreads


def variance(levels: Floats, finished: Rows) -> float:
    """The likeliest. The levels of unfinished runs are lower bounds."""
    means = levels[finished].mean() + _SHIFTS * _SPREADS
    z = (levels - means) * LOGISTIC / _SPREADS
    log_survival = -np.logaddexp(0.0, z)
    log_density = z + 2 * log_survival - np.log(_SPREADS)
    likelihood = np.where(finished, log_density, log_survival).sum(axis=2)
    return float(_SPREADS[likelihood.max(axis=1).argmax(), 0, 0]) ** 2
