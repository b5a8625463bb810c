"""What each algorithm would cost on each sampled instance, as draws from a posterior.

Where it ran on the instance, that is what it cost. Elsewhere the draws spread out with the
distance from its runs. Every figure and rule of a summary or a report is read from these draws.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.basis import Basis, build_basis
from yielory.cia.estimates.comparisons import as_costs, as_gaps
from yielory.cia.estimates.regression import Observations, Posterior, normal_cdf, regress
from yielory.cia.estimates.sample import DRAWS, WeightedSample
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import LAST, MAX_COST, OK, PENALTY_FACTOR, TIMED_OUT, Rows

Mask = NDArray[np.bool_]

_CENTRES, _MIN_CENTRES, _MAX_CENTRES = 140, 9, 48
_AVOIDANCE = 0.3  # in standard deviations of a prediction
_SHARED_ERROR = 0.7  # likewise
_MAX_LEANING = 0.3
_NEVER_FINISHING = 0.5  # the share of draws in which runs that were cut short may be hangs
_NEARLY_DONE = 0.3  # and in which they may have been nearly done
_LEAN = 1.1
_SMALL_DOUBT = 0.1  # a variance of log cost
_OFTEN_UNSOLVED = 0.02
_GUESS = 0.5  # the variance of log cost at which a prediction is half a guess
_CHEAP = 0.1
_WHOLE_TIMEOUT = 0.95


@dataclass(frozen=True)
class Predictions:
    sample: WeightedSample
    draws: Floats  # algorithm, draw, instance
    variances: Floats  # algorithm, instance: of a single run, over the square of `scale`
    is_seen: Mask  # algorithm, instance: it ran there to the end
    unsolved: Floats  # algorithm, instance: the chance
    unsolved_cost: float
    scale: float

    def means(self, inside: Mask | slice = slice(None)) -> Floats:
        """Draws of each algorithm's cost per instance, over those `inside` where it applies."""
        sample = self.sample
        counted = np.zeros(self.is_seen.shape)
        counted[:, inside] = sample.applies[:, sample.instances[inside]]
        weights = sample.drawn_weights
        size = np.maximum(counted @ sample.weights, 1e-9)[:, None]
        totals = np.einsum("adi,di,ai->ad", self.draws, weights, counted)
        drawn_size = counted @ weights.T
        means = totals / np.where(drawn_size > 0, drawn_size, size)
        unseen = counted * ~self.is_seen * sample.weights
        error = self.scale * np.sqrt((unseen * self.variances).sum(axis=1, keepdims=True))
        half = np.random.default_rng(1).standard_normal((len(means), DRAWS // 2))
        found = means + np.hstack([half, -half]) * error / size
        # Noise is drawn as if it were symmetric, but cannot halve a cost more than once.
        found = np.where(means > 0, np.maximum(found, means / 2), found)
        is_capped = sample.task.penalty is not None
        capped: Floats = np.minimum(found, self.unsolved_cost if is_capped else np.inf)
        return capped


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


def predict(sample: WeightedSample) -> Predictions:
    return _Predictor(sample).predictions()


class _Predictor:
    def __init__(self, sample: WeightedSample) -> None:
        self._sample, rows = sample, sample.rows
        self._owner, self._count = rows["algorithm"].astype(np.intp), len(sample.algorithms)
        # The time taken grows with the algorithms, and bounds support less detail than costs do.
        detail = _CENTRES / np.sqrt(self._count) * max(0.45, (rows["outcome"] == OK).mean())
        centres = int(np.clip(detail, _MIN_CENTRES, _MAX_CENTRES))
        times = sample.positions.astype(float)
        self._basis = build_basis(sample.features, times, sample.islands, centres)
        self._solved = rows["outcome"] == OK
        # With a penalty, costs are times, and a run that was stopped gives a bound on its own.
        self._timeout = sample.task.timeout if sample.task.penalty is not None else None
        self._is_cut = (rows["outcome"] == TIMED_OUT) & (rows["cost"] > 0) & bool(self._timeout)
        self._is_short = self._is_cut & (rows["cost"] < _WHOLE_TIMEOUT * (self._timeout or 0))
        # An attempt that was cut short says nothing more once the algorithm has had a longer one.
        cells = sample.episodes * self._count + self._owner
        order = np.lexsort((np.nan_to_num(rows["cost"]), ~self._is_short, cells))
        self._is_final = np.zeros(len(rows), np.bool_)
        self._is_final[order[np.diff(cells[order], append=-1) != 0]] = True
        self._is_cut &= self._is_final
        self._is_short &= self._is_final
        places = np.full(sample.episodes[-1] + 1, -1)
        places[sample.episodes[sample.instances]] = np.arange(len(sample.instances))
        # Each run's among the instances, or -1.
        self._places = np.where(self._is_final, places[sample.episodes], -1)
        self._random = np.random.default_rng(0)
        # Nothing shows whether a run that was cut short was nearly done or would have hung. So each
        # algorithm has draws that lean either way, by 0 to 1.
        turns = self._random.permuted(np.tile(np.linspace(0, 1, DRAWS), (self._count, 1)), axis=1)
        self._hope = np.clip(_LEAN * (1 - turns / _NEARLY_DONE), 0, 1)[:, :, None]
        ends = rows["outcome"][rows["flags"] & LAST > 0]
        calm = np.exp(-np.count_nonzero(ends != OK) / max(1, len(ends)) / _OFTEN_UNSOLVED)
        dread = np.clip(_LEAN * (1 - (1 - turns) / _NEVER_FINISHING), 0, 1)
        self._dread, self._hung = dread[:, :, None] ** (1 + 2 * calm), turns ** (1 + 2 * calm)
        self._may_hang = self._is_cut.astype(float)

    def predictions(self) -> Predictions:
        sample, rows = self._sample, self._sample.rows
        penalty = self._unsolved_cost()
        gaps = as_gaps(rows)
        costs, spread, late = self._solved_costs(rows if gaps is None else gaps)
        if gaps is not None:
            costs = as_costs(costs, rows[sample.instances], rows)
            spread = np.zeros_like(spread)
        unsolved = self._unsolved(late)
        draws = costs + unsolved * (penalty - costs)
        chance = unsolved.mean(axis=1, dtype=float)
        scale = float(np.abs(draws[:, 0]).max()) or 1.0
        variances = (spread / scale) ** 2

        runs = np.flatnonzero((self._places >= 0) & ~self._is_short & ~sample.is_warm_up)
        owner, place, solved = self._owner[runs], self._places[runs], self._solved[runs]
        draws[owner, :, place] = np.where(solved, rows["cost"][runs], penalty)[:, None]
        draws += sample.surplus[:, None, None]
        is_seen = np.zeros(chance.shape, np.bool_)
        is_seen[owner, place], chance[owner, place] = True, ~solved
        return Predictions(
            sample, draws, np.minimum(variances, 1e12), is_seen, chance, penalty, scale
        )

    def _unsolved_cost(self) -> float:
        """The task's penalty. Without one, far more than any algorithm's usual answer costs."""
        if self._sample.task.penalty is not None:
            return self._sample.task.penalty
        if not (usable := self._solved & ~self._sample.is_warm_up).any():
            return 1.0
        costs, owner = self._sample.rows["cost"][usable], self._owner[usable]
        if costs.min() < 0:
            return float(costs.max() + (np.ptp(costs) or -costs.min()))
        usual = (np.bincount(owner, costs) / np.bincount(owner).clip(1)).max()
        return float(max(PENALTY_FACTOR * usual, costs.max())) or 1.0

    def _fit(self, usable: Mask, levels: Floats, sides: Floats) -> tuple[Posterior, Floats, Floats]:
        """Also the draws of each algorithm's level on each instance, and a run's variance there."""
        sample, (design, groups) = self._sample, self._basis
        runs = np.flatnonzero(usable)
        runs = runs[np.argsort(self._owner[runs], kind="stable")]
        seen = Observations(self._owner[runs], sample.episodes[runs], levels[runs], sides[runs])
        fit = regress(
            Basis(design[runs], groups), seen, self._count, sample.episodes[-1] + 1, DRAWS
        )
        episodes = sample.episodes[sample.instances]
        draws = fit.draws @ design[sample.instances].T + fit.hardness[episodes]
        return fit, draws, (fit.noise[:, None] + fit.hardness_variance[episodes])[:, None]

    def _solved_costs(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Draws of a solved run's cost, its deviation, and draws of the chance of a timeout."""
        exact = self._solved & ~self._sample.is_warm_up & np.isfinite(rows["cost"])
        late = np.zeros((self._count, 1, len(self._sample.instances)))
        if not exact.any():
            return late.repeat(DRAWS, axis=1), late[:, 0], late + 1
        usable = exact | self._is_cut
        scale = _scale_for(rows["cost"][usable], bool(self._timeout))
        observed = scale.levels(rows["cost"])
        fit, levels, variance = self._fit(usable, observed, self._is_cut.astype(float))
        # Where the selector avoided an algorithm, it had reasons that the sample may not hold.
        doubt = levels.var(axis=1, keepdims=True)
        # And the cost may jump there, an error that does not average out over the instances.
        half = self._random.standard_normal((self._count, DRAWS // 2, 1))
        leaning = _AVOIDANCE + _SHARED_ERROR * np.hstack([half, -half])
        levels += leaning * np.minimum(np.sqrt(doubt), _MAX_LEANING)
        # So a guess that it beats the one that was chosen there is withdrawn, in most draws.
        answered = self._answered(observed, exact)
        lead = np.where(np.isfinite(answered), answered - levels.mean(axis=1, keepdims=True), 0)
        levels += (1 - self._hope) * (np.maximum(0, lead) / (1 + (_GUESS / doubt) ** 2))
        hope = np.zeros(1)
        if self._is_short.any():
            self._may_hang[self._is_cut] = self._unexplained(fit, observed)
            # At best, an algorithm that was seldom let finish is like the one that did finish.
            hope = self._hope * doubt / (doubt + _SMALL_DOUBT) * np.isfinite(answered)
            levels -= hope * np.maximum(0, levels - answered)
        costs, deviation = scale.costs(levels, variance), np.sqrt(variance)
        if not scale.by_ratio:
            bounds = rows["cost"][exact]
            return (
                np.maximum(costs, 0 if bounds.min() >= 0 else -np.inf),
                deviation[:, 0] * scale.unit,
                late,
            )
        if self._timeout:
            margin = (scale.levels(np.array(self._timeout)) - levels) / deviation
            in_time = normal_cdf(margin)
            finished = normal_cdf(margin - deviation) / np.maximum(in_time, 1e-9)
            # Far in the tail the ratio is lost to rounding, and a run that ends does so late.
            costs = np.where(finished > 0, costs * finished, np.minimum(costs, self._timeout))
            late = 1 - in_time
            runs = np.flatnonzero(self._is_short & (self._places >= 0))
            cells = self._owner[runs], slice(None), self._places[runs]
            outlasting = normal_cdf((levels[cells] - observed[runs, None]) / deviation[cells])
            late[cells] = np.minimum(1, late[cells] / np.maximum(outlasting, 1e-9))
            late *= 1 - hope
            costs[cells] = np.maximum(costs[cells], rows["cost"][runs, None])
        costs *= self._smearing(fit, scale, exact, rows["cost"])[:, :, None]
        costs = np.clip(costs, 0, self._timeout or MAX_COST)
        spread = np.minimum(costs[:, 0], costs[:, DRAWS // 2]) * np.sqrt(
            np.expm1(np.minimum(variance[:, 0], 2))
        )
        return costs, spread, late

    def _answered(self, observed: Floats, exact: Mask) -> Floats:
        """For each instance, the level of the run that solved it, or infinity."""
        runs = np.flatnonzero(exact & (self._places >= 0))
        answered = np.full(len(self._sample.instances), np.inf)
        np.minimum.at(answered, self._places[runs], observed[runs])
        return answered

    def _unexplained(self, fit: Posterior, observed: Floats) -> Floats:
        """For each run that was stopped: near 0 if the algorithm is well known to need longer."""
        runs = np.flatnonzero(self._is_cut)
        owner, episodes = self._owner[runs], self._sample.episodes[runs]
        design = self._basis.values[runs]
        levels = np.einsum("ij,ij->i", design, fit.means[owner]) + fit.hardness[episodes]
        doubt = np.einsum("ij,ij->i", design, fit.draws[owner, 0] - fit.means[owner]) ** 2
        variance = fit.noise[owner] + fit.hardness_variance[episodes]
        outlasting = normal_cdf((levels - observed[runs]) / np.sqrt(variance))
        unexplained: Floats = 1 - outlasting * np.exp(-((doubt + variance) ** 2))
        return unexplained

    def _smearing(self, fit: Posterior, scale: _Scale, exact: Mask, costs: Floats) -> Floats:
        """Draws of a factor for noise that is not lognormal, as with slow runs (Duan, 1983)."""
        factors = np.ones((self._count, DRAWS))
        for algorithm in range(self._count):
            own = self._owner == algorithm
            runs = np.flatnonzero(own & exact)
            if len(runs) <= 10 * np.count_nonzero(own & self._is_cut):
                continue
            levels = self._basis.values[runs] @ fit.means[algorithm]
            levels += fit.hardness[self._sample.episodes[runs]]
            expected = scale.costs(levels, fit.noise[algorithm]) + scale.shift
            # Large runs matter most to a total, but a few of them must not decide alone.
            weights = np.minimum(1, expected / expected.mean())
            # So do those where it seldom ran, and the fit is least sure: they stand for the rest.
            doubt = (self._basis.values[runs] @ fit.draws[algorithm, ::3].T).var(axis=1)
            weights *= doubt / doubt.mean()
            excess = weights * ((costs[runs] + scale.shift) / expected - 1)
            total = weights.sum() + 2
            mean, error = excess.sum() / total, np.sqrt(excess @ excess) / total
            factors[algorithm] = (1 + mean) * np.exp(
                self._random.normal(0, error / (1 + mean), DRAWS)
            )
        return factors

    def _unsolved(self, late: Floats) -> Floats:
        """Draws of the chance that an instance is left unsolved, given that of being `late`."""
        if not (stopped := self._is_final & ~self._solved).any():
            return late
        sides = np.where(self._solved, -1.0, 1.0)
        _, levels, variance = self._fit(self._is_final, np.zeros(len(sides)), sides)
        levels /= np.sqrt(variance)
        stopping = normal_cdf(levels)

        def share(runs: Mask | Floats) -> Floats:
            counts = np.bincount(self._owner, stopped).clip(1)
            shares: Floats = (np.bincount(self._owner, runs) / counts)[:, None, None]
            return shares

        stuck = self._dread * share(self._may_hang)
        failing = share(stopped & ~self._is_cut)
        unsolved: Floats = np.maximum(late, stopping * stuck.astype(np.float32))
        if failing.any():
            unsolved += stopping * failing.astype(np.float32) * (1 - unsolved)
        runs = np.flatnonzero(self._is_short & (self._places >= 0))
        cells = self._owner[runs], slice(None), self._places[runs]
        hung = self._hung[self._owner[runs]] * self._may_hang[runs, None]
        unsolved[cells] += hung * (1 - unsolved[cells])
        return unsolved


def _scale_for(costs: Floats, are_times: bool) -> _Scale:
    positive = costs[costs > 0]
    if len(positive) and costs.min() >= 0 and (are_times or len(positive) > 0.9 * len(costs)):
        # Ratios among the very cheapest runs matter little, and would set the scale of all bends.
        shift = float(np.quantile(positive, _CHEAP))
        return _Scale(True, shift, float(np.exp(np.log(costs + shift).mean())))
    size = float(np.abs(costs).max()) or 1.0
    return _Scale(False, -float(costs.mean()), size * (float((costs / size).std()) or 1.0))
