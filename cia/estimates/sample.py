"""The surveyed runs of a task, and some of its episodes to stand for them all."""

import numpy as np

from yielory.cia.estimates.relevance import Indices, telling_features
from yielory.cia.estimates.trend import Floats
from yielory.cia.history.snapshot import Snapshot
from yielory.cia.state.pool import Names, Pool
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, FIRST, ROW, Runs
from yielory.protocol.summary import Summary

_INSTANCES = 1000


class Sample:
    """The surveyed runs as arrays, oldest first. `features` are the columns that matter."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.task = snapshot.info
        self.algorithms = tuple(snapshot.specimens)
        found = sorted(
            (specimen.moment, algorithm, specimen)
            for algorithm, name in enumerate(self.algorithms)
            for specimen in {*snapshot.specimens[name], *snapshot.earliest[name]}
        )
        specimens = [specimen for _, _, specimen in found]
        self.rows = np.frombuffer(b"".join(s.row for s in specimens), ROW).copy()
        self.rows["algorithm"] = [algorithm for _, algorithm, _ in found]
        self.rows["reason"] = self.rows["group"] = 0
        blank = np.full(len(snapshot.feature_names), np.nan, FEATURE).tobytes()
        packed = b"".join(s.features + blank[len(s.features) :] for s in specimens)
        self.all_features = np.frombuffer(packed, FEATURE).reshape(len(found), -1)
        self.columns = telling_features(self.rows, self.all_features)
        self.features = self.all_features[:, self.columns]
        self.feature_names = tuple(snapshot.feature_names[column] for column in self.columns)
        self._moments = np.array([specimen.moment for specimen in specimens])
        fair = [specimen.moment for drawn in snapshot.specimens.values() for specimen in drawn]
        self._is_fair = np.isin(self._moments, fair)
        self._islands = Names()
        self._origins = self._islands.number(specimen.island for specimen in specimens)
        # For each run, how many episodes its instance stands for. Most stand for none.
        self.weights = self._weigh(snapshot.summary)

    def fair_runs_of(self, algorithm: int) -> Indices:
        """Those that were drawn at random, and so stand for all its runs."""
        return np.flatnonzero((self.rows["algorithm"] == algorithm) & self._is_fair)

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

    def _weigh(self, summary: Summary) -> Floats:
        """Draw some of the episodes that each algorithm was given, however few those were."""
        random, weights = np.random.default_rng(0), np.zeros(len(self.rows))
        for algorithm, name in enumerate(self.algorithms):
            own = self.fair_runs_of(algorithm)
            firsts = own[self.rows["flags"][own] & FIRST > 0]
            episodes = summary.algorithms[name].episodes
            share = (episodes / summary.episodes + 1 / len(self.algorithms)) / 2
            drawn = random.permutation(firsts)[: max(1, round(share * _INSTANCES))]
            weights[drawn] = episodes / max(1, len(drawn))
        weights *= summary.episodes / max(1.0, weights.sum())
        return weights
