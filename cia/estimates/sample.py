"""A task's sampled runs as arrays, with weights that make them represent all its episodes."""

import numpy as np

from yielory.cia.estimates.relevance import Indices, relevant_features
from yielory.cia.estimates.trend import Floats
from yielory.cia.history.history import TaskSnapshot
from yielory.cia.history.pool import NameIndex, RunPool, SavedPool
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, FIRST, ROW, Runs
from yielory.protocol.summary import Summary

_INSTANCES = 1000


class WeightedSample:
    """The sampled runs, oldest first. `features` has only the relevant columns."""

    def __init__(self, snapshot: TaskSnapshot) -> None:
        self.task = snapshot.info
        self.algorithms = tuple(snapshot.sampled_runs)
        found = sorted(
            (sampled.position, algorithm, sampled)
            for algorithm, name in enumerate(self.algorithms)
            for sampled in {*snapshot.sampled_runs[name], *snapshot.earliest[name]}
        )
        sampled_runs = [sampled for _, _, sampled in found]
        self.rows = np.frombuffer(b"".join(s.row for s in sampled_runs), ROW).copy()
        self.rows["algorithm"] = [algorithm for _, algorithm, _ in found]
        self.rows["reason"] = self.rows["group"] = 0
        blank = np.full(len(snapshot.feature_names), np.nan, FEATURE).tobytes()
        packed = b"".join(s.features + blank[len(s.features) :] for s in sampled_runs)
        self.all_features = np.frombuffer(packed, FEATURE).reshape(len(found), -1)
        self.columns = relevant_features(self.rows, self.all_features)
        self.features = self.all_features[:, self.columns]
        self.feature_names = tuple(snapshot.feature_names[column] for column in self.columns)
        self._positions = np.array([sampled.position for sampled in sampled_runs])
        uniform = [
            sampled.position for drawn in snapshot.sampled_runs.values() for sampled in drawn
        ]
        self._is_uniform = np.isin(self._positions, uniform)
        self._islands = NameIndex()
        self._origins = self._islands.number(sampled.island for sampled in sampled_runs)
        # For each run, how many episodes its instance represents. For most it is 0.
        self.weights = self._weigh(snapshot.summary)

    def uniform_runs_of(self, algorithm: int) -> Indices:
        """The runs that were drawn uniformly, without the earliest ones that were kept as well."""
        return np.flatnonzero((self.rows["algorithm"] == algorithm) & self._is_uniform)

    def pool(self, chosen: Indices) -> RunPool:
        runs = Runs(
            algorithms=self.algorithms,
            feature_names=self.feature_names,
            packed_rows=self.rows[chosen].tobytes(),
            packed_features=self.features[chosen].tobytes(),
        )
        origins = self._origins[chosen].astype("<u2").tobytes()
        positions = self._positions[chosen].tolist()
        pool = RunPool()
        pool.restore(
            SavedPool(Shared(runs, tuple(self._islands.names), origins), positions, positions)
        )
        return pool

    def _weigh(self, summary: Summary) -> Floats:
        """Draw some of the episodes that each algorithm was given, however few those were."""
        random, weights = np.random.default_rng(0), np.zeros(len(self.rows))
        for algorithm, name in enumerate(self.algorithms):
            own = self.uniform_runs_of(algorithm)
            firsts = own[self.rows["flags"][own] & FIRST > 0]
            episodes = summary.algorithms[name].episodes
            share = (episodes / summary.episodes + 1 / len(self.algorithms)) / 2
            drawn = random.permutation(firsts)[: max(1, round(share * _INSTANCES))]
            weights[drawn] = episodes / max(1, len(drawn))
        weights *= summary.episodes / max(1.0, weights.sum())
        return weights
