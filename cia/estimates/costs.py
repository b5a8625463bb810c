"""What a run would cost if it solved the instance, and the chance that it would take too long."""

from typing import NamedTuple

import numpy as np

from yielory.cia.estimates.attempts import Attempts, Fit, Mask
from yielory.cia.estimates.regression import Posterior, normal_cdf
from yielory.cia.estimates.sample import DRAWS
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import MAX_COST

_AVOIDANCE = 0.3  # in standard deviations of a prediction
_SHARED_ERROR = 0.7  # likewise
_MAX_LEANING = 0.3
_SMALL_DOUBT = 0.1  # a variance of log cost
_GUESS = 0.5  # the variance of log cost at which a prediction is half a guess
_CHEAP = 0.1


class SolvedCosts(NamedTuple):
    draws: Floats  # algorithm, draw, instance
    late: Floats  # likewise: the chance of a timeout
    deviation: Floats  # algorithm, instance: of a single run
    may_hang: Floats  # for each run: near 1 if it was stopped, and is not known to need longer


class _Scale(NamedTuple):
    """Costs are compared by ratio, unless many are zero or some negative."""

    by_ratio: bool
    shift: float
    unit: float

    def levels(self, costs: Floats) -> Floats:
        shifted = costs + self.shift
        return np.log(shifted) - np.log(self.unit) if self.by_ratio else shifted / self.unit

    def costs(self, levels: Floats, variance: Floats | float = 0.0) -> Floats:
        """The mean, if levels are normal."""
        if not self.by_ratio:
            return levels * self.unit - self.shift
        logarithms = np.minimum(levels + (variance / 2 + np.log(self.unit)), np.log(MAX_COST))
        costs: Floats = np.exp(logarithms) - self.shift
        return costs


def solved_costs(
    attempts: Attempts, costs: Floats, hope: Floats, random: np.random.Generator
) -> SolvedCosts:
    """From each run's cost. `hope` is how far each draw leans in its algorithm's favour, 0 to 1."""
    sample, timeout, is_stopped = attempts.sample, attempts.timeout, attempts.is_stopped
    exact = attempts.is_solved & ~sample.is_warm_up & np.isfinite(costs)
    late, may_hang = np.zeros((attempts.algorithms, 1, len(sample.instances))), is_stopped * 1.0
    if not exact.any():
        return SolvedCosts(late.repeat(DRAWS, axis=1), late + 1, late[:, 0], may_hang)
    scale = _scale_for(costs[exact | is_stopped], bool(timeout))
    observed = scale.levels(costs)
    posterior, levels, variance = fit = attempts.fit(exact | is_stopped, observed, may_hang)
    hope = _lean(attempts, fit, np.where(exact, observed, np.inf), hope, random)
    draws, deviation = scale.costs(levels, variance), np.sqrt(variance)
    if not scale.by_ratio:
        floor = 0 if costs[exact].min() >= 0 else -np.inf
        return SolvedCosts(np.maximum(draws, floor), late, deviation[:, 0] * scale.unit, may_hang)
    if timeout:
        margin = (scale.levels(np.array(timeout)) - levels) / deviation
        in_time = normal_cdf(margin)
        finished = normal_cdf(margin - deviation) / np.maximum(in_time, 1e-9)
        # Far in the tail the ratio is lost to rounding, and a run that ends does so late.
        draws = np.where(finished > 0, draws * finished, np.minimum(draws, timeout))
        late = 1 - in_time
        # A run that was cut short is known to last at least so long.
        runs, owner, place = attempts.on_instances(attempts.is_short)
        cells = owner, slice(None), place
        outlasting = normal_cdf((levels[cells] - observed[runs, None]) / deviation[cells])
        late[cells] = np.minimum(1, late[cells] / np.maximum(outlasting, 1e-9))
        draws[cells] = np.maximum(draws[cells], costs[runs, None])
        late *= 1 - hope
        may_hang[is_stopped] = _unexplained(attempts, posterior, observed)
    draws *= _smearing(attempts, posterior, scale, exact, costs, random)[:, :, None]
    draws = np.clip(draws, 0, timeout or MAX_COST)
    usual = np.minimum(draws[:, 0], draws[:, DRAWS // 2])  # a mirrored pair
    return SolvedCosts(draws, late, usual * np.sqrt(np.expm1(variance[:, 0].clip(max=2))), may_hang)


def _scale_for(costs: Floats, are_times: bool) -> _Scale:
    positive = costs[costs > 0]
    if len(positive) and costs.min() >= 0 and (are_times or len(positive) > 0.9 * len(costs)):
        # Ratios among the very cheapest runs matter little, and would set the scale of all bends.
        shift = float(np.quantile(positive, _CHEAP))
        return _Scale(True, shift, float(np.exp(np.log(costs + shift).mean())))
    size = float(np.abs(costs).max()) or 1.0
    return _Scale(False, -float(costs.mean()), size * (float((costs / size).std()) or 1.0))


def _lean(
    attempts: Attempts, fit: Fit, solved: Floats, hope: Floats, random: np.random.Generator
) -> Floats:
    """Moves the levels for what no regression sees. Gives how far each went towards the winner's.

    `solved` has each run's level, or infinity.
    """
    levels, doubt = fit.levels, fit.levels.var(axis=1, keepdims=True)
    # Where the selector avoided an algorithm, it had reasons that the sample may not hold.
    # And the cost may jump there, an error that does not average out over the instances.
    half = random.standard_normal((attempts.algorithms, DRAWS // 2, 1))
    leaning = _AVOIDANCE + _SHARED_ERROR * np.hstack([half, -half])
    levels += leaning * np.minimum(np.sqrt(doubt), _MAX_LEANING)
    # So a guess that it beats the one that was chosen there is withdrawn, in most draws.
    runs, _, place = attempts.on_instances(attempts.is_solved)
    np.minimum.at(winner := np.full(levels.shape[2], np.inf), place, solved[runs])
    lead = np.where(np.isfinite(winner), winner - levels.mean(axis=1, keepdims=True), 0)
    levels += (1 - hope) * (np.maximum(0, lead) / (1 + (_GUESS / doubt) ** 2))
    if not attempts.is_short.any():
        return np.zeros(1)
    # At best, an algorithm that was seldom let finish is like the one that did finish.
    moved: Floats = hope * doubt / (doubt + _SMALL_DOUBT) * np.isfinite(winner)
    levels -= moved * np.maximum(0, levels - winner)
    return moved


def _unexplained(attempts: Attempts, posterior: Posterior, observed: Floats) -> Floats:
    """For each run that was stopped: near 0 if the algorithm is well known to need longer."""
    runs = np.flatnonzero(attempts.is_stopped)
    owner, episodes = attempts.owner[runs], attempts.sample.episodes[runs]
    errors = posterior.draws[owner, 0] - posterior.means[owner]
    doubt = np.einsum("ij,ij->i", attempts.basis.values[runs], errors) ** 2
    variance = posterior.noise[owner] + posterior.hardness_variance[episodes]
    outlasting = normal_cdf((attempts.fitted(posterior, runs) - observed[runs]) / np.sqrt(variance))
    unexplained: Floats = 1 - outlasting * np.exp(-((doubt + variance) ** 2))
    return unexplained


def _smearing(
    attempts: Attempts,
    posterior: Posterior,
    scale: _Scale,
    exact: Mask,
    costs: Floats,
    random: np.random.Generator,
) -> Floats:
    """Draws of a factor for noise that is not lognormal, as with slow runs (Duan, 1983)."""
    factors = np.ones((attempts.algorithms, DRAWS))
    for algorithm in range(attempts.algorithms):
        own = attempts.owner == algorithm
        runs = np.flatnonzero(own & exact)
        if len(runs) <= 10 * np.count_nonzero(own & attempts.is_stopped):
            continue
        levels = attempts.fitted(posterior, runs)
        expected = scale.costs(levels, posterior.noise[algorithm]) + scale.shift
        # Large runs matter most to a total, but a few of them must not decide alone.
        weights = np.minimum(1, expected / expected.mean())
        # So do those where it seldom ran, and the fit is least sure: they stand for the rest.
        doubt = (attempts.basis.values[runs] @ posterior.draws[algorithm, ::3].T).var(axis=1)
        weights *= doubt / doubt.mean()
        excess = weights * ((costs[runs] + scale.shift) / expected - 1)
        total = weights.sum() + 2
        mean, error = excess.sum() / total, np.sqrt(excess @ excess) / total
        factors[algorithm] = (1 + mean) * np.exp(random.normal(0, error / (1 + mean), DRAWS))
    return factors
