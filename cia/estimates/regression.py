"""A Bayesian regression for all algorithms at once, in which an observation may be only a bound.

    level = basis @ (shared weights + the algorithm's own) + the instance's hardness + noise

Bounds and hardness are handled by expectation propagation (Minka, 2001). Variances are fitted by
MacKay's updates, but have floors: a curve that is flat where an algorithm ran may bend elsewhere.
"""

import math
from typing import NamedTuple

import numpy as np

from yielory.cia.estimates.basis import CONSTANT, Basis, Indices
from yielory.protocol.rules.cuts import Floats

# Prior variances, by the basis's groups: constant, trend, smooth, rough, time and island.
_SHARED_START = np.array([100.0, 4.0, 1.0, 0.1, 0.003, 0.1])
_OWN_START = np.array([4.0, 1.0, 0.5, 0.3, 0.003, 0.003])
_SHARED_FLOOR = np.array([100.0, 0.1, 0.01, 1e-4, 1e-6, 1e-6])
_OWN_FLOOR = np.array([1.0, 0.05, 0.15, 0.08, 1e-6, 1e-6])
# Bounds alone would let an algorithm's own variances grow without end, as nothing contradicts that.
_OWN_CEILING_WITH_BOUNDS = 2.0
_LEAST_NOISE_SHARE = 0.5  # of the variance of hardness, from which bounds cannot tell it
_MAX_VARIANCE = 400.0
_LEAST_NOISE = 0.02**2
_PRIOR_RUNS = 2.0  # the weight of what is usual, in each variance
_ROUNDS = 4
_ROUNDS_WITH_BOUNDS = 7
_DAMPING = 0.25

_GRID = np.linspace(-30, 8, 761)
_HAZARDS = np.array(
    [math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2)) * math.sqrt(2 / math.pi) for z in _GRID]
)


class Observations(NamedTuple):
    """Sorted by algorithm."""

    algorithms: Indices
    episodes: Indices
    levels: Floats
    sides: Floats  # 0: the level is exact; 1: the truth is above it; -1: below it


class Posterior(NamedTuple):
    means: Floats  # algorithm, column
    draws: Floats  # algorithm, draw, column
    noise: Floats  # each algorithm's variance
    hardness: Floats  # each episode's
    hardness_variance: Floats


class _Weights(NamedTuple):
    shared: Floats
    shared_covariance: Floats
    means: Floats
    conditional: Floats  # each algorithm's covariance, were the shared weights known
    inherited: Floats  # how each algorithm's weights move with the shared ones
    covariances: Floats


def normal_cdf(z: Floats) -> Floats:
    """Page's approximation (1977), good to 0.0002."""
    # In single precision and in place, since it is applied to every draw.
    single = z.astype(np.float32)
    chance: Floats = np.square(single)
    chance *= 0.0356774
    chance += 0.7978846
    chance *= single
    np.tanh(chance, out=chance)
    chance += 1
    chance /= 2
    return chance


def regress(
    basis: Basis, seen: Observations, algorithms: int, episodes: int, draws: int
) -> Posterior:
    """If no level is exact, the noise is 1, which makes it a probit regression."""
    design, groups = basis
    owner, episode, levels, sides = seen
    edges = np.searchsorted(owner, np.arange(algorithms + 1))
    parts = [slice(*edges[a : a + 2]) for a in range(algorithms)]
    shared_prior, own_prior = _SHARED_START, np.tile(_OWN_START, (algorithms, 1))
    is_probit, is_linked = sides.all(), np.bincount(episode)[episode] > 1
    bounded = np.bincount(owner, sides != 0, algorithms) / np.diff(edges).clip(1)
    noise = np.full(algorithms, 1.0 if is_probit or sides.any() else 0.1)
    spread = float(noise[0]) if is_linked.any() else 0.0  # the variance of hardness

    # What each run says of its fitted value and its instance: a precision, and that times a mean.
    precision = 1 / (noise[owner] + spread)
    to_fit, to_instance = (
        np.array([precision, precision * (levels + sides)]),
        np.zeros((2, len(owner))),
    )
    for _ in range(_ROUNDS_WITH_BOUNDS if sides.any() and not is_probit else _ROUNDS):
        weights = _solve(design, parts, to_fit, shared_prior[groups], own_prior[:, groups])
        fitted, variance = np.empty((2, len(owner)))
        for part, mean, covariance in zip(parts, weights.means, weights.covariances, strict=True):
            fitted[part] = design[part] @ mean
            variance[part] = np.einsum("ij,ij->i", design[part] @ covariance, design[part])
        # Each run is compared with what all the others predict of it.
        kept = np.maximum(1 - variance * to_fit[0], 1e-6)
        fitted, variance = (fitted - variance * to_fit[1]) / kept, variance / kept
        others = _by_episode(to_instance, episode, episodes)[:, episode] - to_instance
        hardness, doubt = _hardness(others, spread)
        rest = levels - fitted - hardness

        slope, curvature = _derivatives(rest, sides, variance + doubt + noise[owner])
        if not is_probit:
            noise = _updated_noise(noise, owner, slope, curvature)
            noise = np.maximum(noise, _LEAST_NOISE_SHARE * spread * sides.any())
        if spread:
            pull, firmness = _by_episode(to_instance * is_linked, episode, episodes)[::-1]
            shrunk = 1 / (1 + spread * firmness)
            spread *= ((pull * shrunk) @ (pull * shrunk) + 1e-9) / (firmness @ shrunk + 1e-9)
            spread = min(max(spread, 1e-9), _MAX_VARIANCE)
        slope, curvature = _derivatives(rest, sides, variance + doubt + noise[owner])
        damping = _DAMPING * np.abs(sides)
        to_fit = damping * to_fit + (1 - damping) * _message(fitted, variance, slope, curvature)
        to_instance = _message(hardness, doubt, slope, curvature)
        shared_prior, own_prior = _updated_priors(weights, groups, shared_prior, own_prior)
        own_prior = np.minimum(
            own_prior, _OWN_CEILING_WITH_BOUNDS / bounded.clip(1e-3)[:, None] ** 0.5
        )

    weights = _solve(design, parts, to_fit, shared_prior[groups], own_prior[:, groups])
    hardness, doubt = _hardness(_by_episode(to_instance, episode, episodes), spread)
    return Posterior(weights.means, _draw(weights, draws), noise, hardness, doubt)


def _solve(
    design: Floats, parts: list[slice], messages: Floats, shared_prior: Floats, own_prior: Floats
) -> _Weights:
    identity, rooted = np.eye(design.shape[1]), design * np.sqrt(messages[0])[:, None]
    grams = np.array([rooted[part].T @ rooted[part] for part in parts])
    pulls = np.array([messages[1, part] @ design[part] for part in parts])
    conditional = np.linalg.inv(grams + identity / own_prior[:, None, :])
    inherited = conditional / own_prior[:, None, :]
    alone = np.einsum("aij,aj->ai", conditional, pulls)
    evidence = ((identity - inherited) / own_prior[:, :, None]).sum(axis=0)
    covariance = np.linalg.inv(evidence + identity / shared_prior)
    shared = covariance @ (alone / own_prior).sum(axis=0)
    covariances = conditional + inherited @ covariance @ inherited.transpose(0, 2, 1)
    means = alone + inherited @ shared
    return _Weights(shared, covariance, means, conditional, inherited, covariances)


def _by_episode(messages: Floats, episode: Indices, episodes: int) -> Floats:
    return np.array([np.bincount(episode, row, episodes) for row in messages], float)


def _hardness(messages: Floats, spread: float) -> tuple[Floats, Floats]:
    variance = spread / (1 + spread * messages[0])
    return variance * messages[1], variance


def _derivatives(rest: Floats, sides: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Of each run's log likelihood by its predicted level: the first, and minus the second."""
    deviation = np.sqrt(variance)
    z = np.clip(-sides * rest / deviation, _GRID[0], _GRID[-1])
    hazard = np.interp(z, _GRID, _HAZARDS)
    slope = np.where(sides, sides * hazard / deviation, rest / variance)
    return slope, np.where(sides, np.clip(hazard * (hazard + z), 1e-9, 1), 1) / variance


def _message(mean: Floats, variance: Floats, slope: Floats, curvature: Floats) -> Floats:
    message: Floats = np.array([curvature, slope + mean * curvature]) / (1 - curvature * variance)
    return message


def _updated_noise(noise: Floats, owner: Indices, slope: Floats, curvature: Floats) -> Floats:
    squares = np.bincount(owner, slope**2, len(noise)) * noise**2
    counts = np.bincount(owner, curvature, len(noise)) * noise
    # Until some runs have been predicted from others, a sizeable noise is assumed.
    usual = (squares.sum() + 0.1) / (counts.sum() + 1)
    updated = (squares + _PRIOR_RUNS * usual) / (counts + _PRIOR_RUNS)
    return np.asarray(np.clip(updated, _LEAST_NOISE, _MAX_VARIANCE), float)


def _updated_priors(
    weights: _Weights, groups: Indices, shared_prior: Floats, own_prior: Floats
) -> tuple[Floats, Floats]:
    member = groups[:, None] == np.arange(len(shared_prior))
    variance = np.diag(weights.shared_covariance)
    learned = np.clip(1 - variance / shared_prior[groups], 0, 1) @ member
    shared = (weights.shared**2 @ member + _SHARED_START) / (learned + 1)

    both = np.einsum("aij,ji->ai", weights.inherited, weights.shared_covariance)
    variance = np.einsum("aii->ai", weights.covariances) - 2 * both + variance
    learned = np.clip(1 - variance / own_prior[:, groups], 0, 1) @ member
    squares = (weights.means - weights.shared) ** 2 @ member
    usual = (squares.sum(axis=0) + _OWN_START) / (learned.sum(axis=0) + 1)
    own = (squares + _PRIOR_RUNS * usual) / (learned + _PRIOR_RUNS)
    own[:, CONSTANT] = usual[CONSTANT]
    return np.clip(shared, _SHARED_FLOOR, _MAX_VARIANCE), np.clip(own, _OWN_FLOOR, _MAX_VARIANCE)


def _draw(weights: _Weights, count: int) -> Floats:
    """In mirrored pairs, so that a few draws are centred on the mean."""
    random, (algorithms, width) = np.random.default_rng(0), weights.means.shape
    normal = random.standard_normal((algorithms + 1, count // 2, width))
    shared = normal[0] @ _root(weights.shared_covariance)
    half = shared @ weights.inherited.transpose(0, 2, 1) + normal[1:] @ _root(weights.conditional)
    draws: Floats = weights.means[:, None] + np.concatenate([half, -half], axis=1)
    return draws


def _root(covariance: Floats) -> Floats:
    steadied = (covariance + covariance.swapaxes(-1, -2)) / 2 + 1e-8 * np.eye(covariance.shape[-1])
    return np.asarray(np.linalg.cholesky(steadied, upper=True), float)
