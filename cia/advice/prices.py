"""What every algorithm would have cost on one sample of the run's instances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from yielory.cia.pool import Names, Pool
from yielory.cia.ranking import rank
from yielory.cia.snapshot import Snapshot
from yielory.cia.trend import Floats, standardise
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, FIRST, LAST, OK, ROW, Rows, Runs

Indices = NDArray[np.intp]

_INSTANCES = 1200
_NO_LIMIT = 1 << 40
_NEIGHBOURS = 20
_RUNS_TO_PROVE = 4
_WEIGHT_OF_IGNORANCE = 2.0


class Sample:
    """The surveyed runs as arrays, oldest first."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.algorithms = tuple(snapshot.specimens)
        self.feature_names = snapshot.feature_names
        found = sorted(
            (specimen.moment, algorithm, specimen)
            for algorithm, specimens in enumerate(snapshot.specimens.values())
            for specimen in specimens
        )
        specimens = [specimen for _, _, specimen in found]
        self.rows = np.frombuffer(b"".join(s.row for s in specimens), ROW).copy()
        self.rows["algorithm"] = [algorithm for _, algorithm, _ in found]
        self.rows["reason"] = self.rows["group"] = 0
        blank = np.full(len(self.feature_names), np.nan, FEATURE).tobytes()
        packed = b"".join(s.features + blank[len(s.features) :] for s in specimens)
        self.features = np.frombuffer(packed, FEATURE).reshape(len(found), len(self.feature_names))
        self._moments = np.array([specimen.moment for specimen in specimens])
        self._islands = Names()
        self._origins = self._islands.number(specimen.island for specimen in specimens)

    def runs_of(self, algorithm: int) -> Indices:
        return np.flatnonzero(self.rows["algorithm"] == algorithm)

    def pool(self, chosen: Indices) -> Pool:
        runs = Runs(
            algorithms=self.algorithms,
            feature_names=self.feature_names,
            packed_rows=self.rows[chosen].tobytes(),
            packed_features=self.features[chosen].tobytes(),
        )
        origins = self._origins[chosen].astype("<u2").tobytes()
        moments = self._moments[chosen].tolist()
        pool = Pool()
        pool.restore(Shared(runs, tuple(self._islands.names), origins), moments, moments)
        return pool


@dataclass(frozen=True)
class Prices:
    """Each table has a line per instance and a column per algorithm."""

    sample: Sample
    instances: Indices  # the sample's rows that stand for them
    weights: Floats  # how many of the run's episodes each stands for
    costs: Floats
    low: Floats
    high: Floats
    # From two halves of the runs. What only one of them shows is taken for noise.
    halves: tuple[Floats, Floats]

    @property
    def features(self) -> Floats:
        return self.sample.features[self.instances].astype(float)


def price(snapshot: Snapshot) -> Prices | None:
    """None before the first episode."""
    if not snapshot.specimens:
        return None
    sample = Sample(snapshot)
    instances, weights = _draw_instances(sample, snapshot)
    if not len(instances):
        return None
    common = sample.pool(instances)
    places = standardise(sample.features.astype(float))

    def table(runs: Indices) -> Floats:
        estimates = rank(sample.pool(runs), common, snapshot.info, _NO_LIMIT) if len(runs) else {}
        each = np.full((3, len(instances), len(sample.algorithms)), np.inf)
        for column, name in enumerate(sample.algorithms):
            if name in estimates:
                costs, *bounds = estimates[name].each
                each[:, :, column] = costs, np.minimum(*bounds), np.maximum(*bounds)
        if len(runs) and places.shape[1]:
            nearby = _runs_nearby(sample, places, instances, runs)
            _doubt(each, nearby, sample.rows[instances], snapshot.info.penalty)
        return each

    by_algorithm = np.argsort(sample.rows["algorithm"], kind="stable")
    costs, low, high = table(np.arange(len(sample.rows)))
    one, other = (
        table(np.sort(by_algorithm[half::2]))[0] if sample.feature_names else costs
        for half in (0, 1)
    )
    return Prices(sample, instances, weights, costs, low, high, (one, other))


def _runs_nearby(sample: Sample, places: Floats, instances: Indices, runs: Indices) -> Indices:
    """How many of the runs closest to each instance are each algorithm's."""
    here, there = places[instances].astype(np.float32), places[runs].astype(np.float32)
    count, width = min(_NEIGHBOURS, len(runs)), len(sample.algorithms)
    nearest = np.argpartition((there**2).sum(axis=1) - 2 * here @ there.T, count - 1)[:, :count]
    cells = np.arange(len(here))[:, None] * width + sample.rows["algorithm"][runs][nearest]
    return np.bincount(cells.ravel(), minlength=len(here) * width).reshape(-1, width)


def _doubt(each: Floats, nearby: Indices, episodes: Rows, penalty: float | None) -> None:
    """Raise the prices that rest on runs far away.

    A good selector runs an algorithm only where it does well, so its runs flatter it everywhere
    else. Where it has hardly run, it is not taken to beat the best of those that have.
    """
    costs, _, high = each
    known = np.isfinite(costs)
    proven = nearby >= np.minimum(_RUNS_TO_PROVE, nearby.max(axis=1, keepdims=True))
    floor = ceiling = np.where(proven, costs, np.inf).min(axis=1, keepdims=True)
    if penalty is not None:
        # At worst it is only as good as the others there, and fails where the chosen one did.
        unsolved = (episodes["outcome"] != OK) & (episodes["flags"] & LAST > 0)
        ceiling = np.where(nearby > 0, costs, 0).sum(axis=1) / (nearby > 0).sum(axis=1)
        ceiling = np.where(unsolved, penalty, ceiling)[:, None]
    ignorance = _WEIGHT_OF_IGNORANCE / (nearby + _WEIGHT_OF_IGNORANCE)
    high += np.where(
        known, np.sqrt(ignorance) * np.maximum(0, np.maximum(floor, ceiling) - costs), 0
    )
    costs += np.where(known, ignorance * np.maximum(0, floor - costs), 0)
    if penalty is not None:
        each[:, unsolved, episodes["algorithm"][unsolved]] = penalty


def _draw_instances(sample: Sample, snapshot: Snapshot) -> tuple[Indices, Floats]:
    """Some of the episodes that each algorithm was given, weighted by how many it was given."""
    summary, random = snapshot.summary, np.random.default_rng(0)
    weights = np.zeros(len(sample.rows))
    for algorithm, name in enumerate(sample.algorithms):
        own = sample.runs_of(algorithm)
        firsts = own[sample.rows["flags"][own] & FIRST > 0]
        episodes = summary.algorithms[name].episodes
        share = (episodes / summary.episodes + 1 / len(sample.algorithms)) / 2
        drawn = random.permutation(firsts)[: max(1, round(share * _INSTANCES))]
        weights[drawn] = episodes / max(1, len(drawn))
    instances = np.flatnonzero(weights)
    return instances, weights[instances] * summary.episodes / max(1.0, weights.sum())
