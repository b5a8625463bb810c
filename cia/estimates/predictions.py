"""What each algorithm would cost on each sampled instance, as draws from a posterior.

Where it ran on the instance, that is what it cost. Elsewhere the draws spread out with the
distance from its runs. Every figure and rule of a summary or a report is read from these draws.
"""

from dataclasses import dataclass

import numpy as np

from yielory.cia.estimates.attempts import Attempts, Mask
from yielory.cia.estimates.comparisons import as_costs, as_gaps
from yielory.cia.estimates.costs import SolvedCosts, solved_costs
from yielory.cia.estimates.regression import normal_cdf
from yielory.cia.estimates.sample import DRAWS, WeightedSample
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import LAST, OK, PENALTY_FACTOR

# Nothing shows whether a run that was cut short was nearly done or would have hung. So each
# algorithm has these shares of draws that lean either way.
_NEARLY_DONE, _NEVER_FINISHING = 0.3, 0.5
_OFTEN_UNSOLVED = 0.02
_MODEL_ERROR = 0.025  # of a total that is predicted, however many runs it rests on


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
        counted = np.zeros(self.unsolved.shape)
        counted[:, inside] = sample.applies[:, sample.instances[inside]]
        weights = sample.drawn_weights
        size = np.maximum(counted @ sample.weights, 1e-9)[:, None]
        totals = np.einsum("adi,di,ai->ad", self.draws, weights, counted)
        drawn_size = counted @ weights.T
        means = totals / np.where(drawn_size > 0, drawn_size, size)
        unseen = counted * ~self.is_seen * sample.weights
        error = np.hypot(
            self.scale * np.sqrt((unseen * self.variances).sum(axis=1, keepdims=True)),
            _MODEL_ERROR * (unseen * self.draws[:, 0]).sum(axis=1, keepdims=True),
        )
        half = np.random.default_rng(1).standard_normal((len(means), DRAWS // 2))
        found = means + np.hstack([half, -half]) * error / size
        # Noise is drawn as if it were symmetric, but cannot halve a cost more than once.
        found = np.where(means > 0, np.maximum(found, means / 2), found)
        is_capped = sample.task.penalty is not None
        capped: Floats = np.minimum(found, self.unsolved_cost if is_capped else np.inf)
        return capped


def predict(sample: WeightedSample) -> Predictions:
    attempts, rows, random = Attempts(sample), sample.rows, np.random.default_rng(0)
    # How bleak each algorithm's draws are, from 0 to 1.
    outlooks = random.permuted(np.tile(np.linspace(0, 1, DRAWS), (attempts.algorithms, 1)), axis=1)
    gaps = as_gaps(rows)
    observed = (rows if gaps is None else gaps)["cost"]
    solved = solved_costs(attempts, observed, _leaning(outlooks, _NEARLY_DONE), random)
    costs, deviation = solved.draws, solved.deviation
    if gaps is not None:
        costs, deviation = as_costs(costs, rows[sample.instances], rows), np.zeros_like(deviation)
    unsolved, penalty = _unsolved(attempts, solved, outlooks), _unsolved_cost(attempts)
    draws = costs + unsolved * (penalty - costs)
    chance = unsolved.mean(axis=1, dtype=float)
    scale = float(np.abs(draws[:, 0]).max()) or 1.0
    variances = np.minimum((deviation / scale) ** 2, 1e12)

    runs, owner, place = attempts.on_instances(~attempts.is_short & ~sample.is_warm_up)
    is_solved = attempts.is_solved[runs]
    draws[owner, :, place] = np.where(is_solved, rows["cost"][runs], penalty)[:, None]
    draws += sample.surplus[:, None, None]
    is_seen = np.zeros(chance.shape, np.bool_)
    is_seen[owner, place], chance[owner, place] = True, ~is_solved
    return Predictions(sample, draws, variances, is_seen, chance, penalty, scale)


def _leaning(outlooks: Floats, share: float) -> Floats:
    """1 in the first few draws, falling to 0 at this share of them."""
    leaning: Floats = np.clip(1.1 * (1 - outlooks / share), 0, 1)[:, :, None]
    return leaning


def _unsolved_cost(attempts: Attempts) -> float:
    """The task's penalty. Without one, far more than any algorithm's usual answer costs."""
    sample = attempts.sample
    if sample.task.penalty is not None:
        return sample.task.penalty
    if not (usable := attempts.is_solved & ~sample.is_warm_up).any():
        return 1.0
    costs, owner = sample.rows["cost"][usable], attempts.owner[usable]
    if costs.min() < 0:
        return float(costs.max() + (np.ptp(costs) or -costs.min()))
    usual = (np.bincount(owner, costs) / np.bincount(owner).clip(1)).max()
    return float(max(PENALTY_FACTOR * usual, costs.max())) or 1.0


def _unsolved(attempts: Attempts, solved: SolvedCosts, outlooks: Floats) -> Floats:
    """Draws of the chance that an instance is left unsolved: by a timeout, a hang or a failure."""
    if not (is_unsolved := attempts.is_final & ~attempts.is_solved).any():
        return solved.late
    sides = np.where(attempts.is_solved, -1.0, 1.0)
    _, levels, variance = attempts.fit(attempts.is_final, np.zeros(len(sides)), sides)
    levels /= np.sqrt(variance)
    unfinished = normal_cdf(levels)

    def share(runs: Mask | Floats) -> Floats:
        counts = np.bincount(attempts.owner, is_unsolved).clip(1)
        shares: Floats = (np.bincount(attempts.owner, runs) / counts)[:, None, None]
        return shares

    # Hangs are less likely in a task whose instances all get solved in the end.
    ends = attempts.sample.rows["outcome"][attempts.sample.rows["flags"] & LAST > 0]
    rarity = 1 + 2 * np.exp(-np.count_nonzero(ends != OK) / max(1, len(ends)) / _OFTEN_UNSOLVED)
    hanging = _leaning(1 - outlooks, _NEVER_FINISHING) ** rarity * share(solved.may_hang)
    unsolved: Floats = np.maximum(solved.late, unfinished * hanging.astype(np.float32))
    if (failing := share(is_unsolved & ~attempts.is_stopped)).any():
        unsolved += unfinished * failing.astype(np.float32) * (1 - unsolved)
    runs, owner, place = attempts.on_instances(attempts.is_short)
    hung = outlooks[owner] ** rarity * solved.may_hang[runs, None]
    unsolved[owner, :, place] += hung * (1 - unsolved[owner, :, place])
    return unsolved
