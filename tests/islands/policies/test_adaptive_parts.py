"""The adaptive policy's mathematics, against plain references."""

import itertools

import numpy as np
import pytest

from yielory.islands.policies.adaptive import slices
from yielory.islands.policies.adaptive.models import regression
from yielory.islands.policies.adaptive.models.basis import Basis
from yielory.islands.policies.adaptive.models.evidence import ROW, newest
from yielory.islands.policies.adaptive.models.posterior import Posterior
from yielory.islands.policies.adaptive.models.scales import CostScale, FeatureScale


@pytest.mark.parametrize("size", [7, 300])
def test_a_posterior_grown_by_blocks_equals_the_direct_solution(size):
    rng = np.random.default_rng(size)
    x, y = rng.random(size + 3), rng.standard_normal(size)
    full = np.exp(-np.abs(x[:, None] - x))
    posterior = Posterior(size)
    for start, end in itertools.pairwise([0, 1, 2, size // 2, size]):
        n = end - start
        posterior.extend(full[start:end, :end], np.full(n, 0.1), y[start:end], np.zeros(n, bool))
    mean, explained = posterior.project(full[size:, :size])
    gains = np.linalg.solve(full[:size, :size] + 0.1 * np.eye(size), full[:size, size:])
    assert mean == pytest.approx(y @ gains)
    assert explained @ explained.T == pytest.approx(full[size:, :size] @ gains)


@pytest.mark.parametrize("bound", [-1.0, 0.5, 2.0])
def test_a_lower_bound_moves_the_belief_as_sampling_says(bound):
    rng = np.random.default_rng(0)
    latent = rng.standard_normal(1_000_000)
    kept = latent[latent + 0.5 * rng.standard_normal(len(latent)) > bound]
    posterior = Posterior(1)
    posterior.extend(np.ones((1, 1)), np.array([0.25]), np.array([bound]), np.array([True]))
    mean, explained = posterior.project(np.ones((1, 1)))
    assert mean[0] == pytest.approx(kept.mean(), abs=0.01)
    assert 1 - explained[0, 0] ** 2 == pytest.approx(kept.var(), abs=0.01)


def test_the_division_of_time_is_near_the_best_of_all():
    rng, scale = np.random.default_rng(0), CostScale(np.zeros(0, ROW), 1.0, 0.0)
    grid = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) / 100
    for _ in range(30):
        mean, spread = rng.normal(0, 1.5, 3), rng.uniform(0.2, 4, 3)

        def chance(shares, mean=mean, spread=spread):
            odds = np.exp(1.7 * (scale.levels(shares) - mean) / spread)
            return 1 - np.prod(1 / (1 + odds), axis=-1)

        # Having outlasted a moment rules out probes, so each next attempt is a whole slice.
        shares = slices.plan(mean, spread, np.full(3, 1e-300), 1.0, scale, 0.0).seconds
        assert shares.sum() == pytest.approx(1)
        assert chance(shares) > chance(grid).max() - 0.03


def test_the_regression_equals_the_direct_solution():
    rng, size = np.random.default_rng(0), 7  # few enough for one fit, under the prior variances
    rows, features = np.zeros(size, ROW), rng.uniform(1, 100, (size + 1, 2))
    rows["algorithm"], rows["count"], rows["uses"] = rng.integers(3, size=size), 1, 1e4
    rows["outcome"], levels = 1, rng.standard_normal(size)  # unfinished runs get no smearing
    scale = FeatureScale(features)
    scores = scale.scores(features)
    basis = Basis(scale, scores[:size], rows["algorithm"], levels)
    model = regression.Regression(
        basis, rows, basis.expand(scores[:size]), levels, np.zeros(3), None
    )
    predicted = model.predict(features[size].tolist(), 0.0)

    # The same prior, as a Gaussian process over the runs and then the three queries.
    x = basis.expand(scores[[*range(size), size, size, size]])
    algorithm = np.append(rows["algorithm"], range(3))
    shared, own = (
        (x * prior[basis.groups] * basis.shares) @ x.T
        for prior in (regression._SHARED, regression._OWN)
    )
    full = shared + own * (algorithm[:, None] == algorithm)
    noise = 1.002 * regression._NOISE * np.eye(size)
    gains = np.linalg.solve(full[:size, :size] + noise, full[:size, size:])
    assert predicted.mean == pytest.approx(levels @ gains)
    assert predicted.variance == pytest.approx(
        np.diag(full[size:, size:] - full[size:, :size] @ gains)
    )


def test_the_largest_group_loses_its_oldest_rows_first():
    assert newest(np.array([1, 0, 0, 0, 2, 0, 0]), 4).tolist() == [0, 4, 5, 6]
