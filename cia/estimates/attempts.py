"""The sampled runs by how they ended, and regressions on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.cia.estimates.basis import Basis, Indices, build_basis
from yielory.cia.estimates.regression import Observations, Posterior, regress
from yielory.cia.estimates.sample import DRAWS, WeightedSample
from yielory.protocol.rules.cuts import Floats
from yielory.protocol.runs import OK, TIMED_OUT

Mask = NDArray[np.bool_]

_CENTRES, _MIN_CENTRES, _MAX_CENTRES = 140, 9, 48
_WHOLE_TIMEOUT = 0.95


class Fit(NamedTuple):
    posterior: Posterior
    levels: Floats  # algorithm, draw, instance
    variance: Floats  # of a single run about them


class Attempts:
    """Its arrays have an entry for each run."""

    def __init__(self, sample: WeightedSample) -> None:
        self.sample, rows = sample, sample.rows
        self.owner, self.algorithms = rows["algorithm"].astype(np.intp), len(sample.algorithms)
        self.is_solved = rows["outcome"] == OK
        # With a penalty, costs are times, and a run that was stopped gives a bound on its own.
        self.timeout = sample.task.timeout if sample.task.penalty is not None else None
        is_stopped = (rows["outcome"] == TIMED_OUT) & (rows["cost"] > 0) & bool(self.timeout)
        is_short = is_stopped & (rows["cost"] < _WHOLE_TIMEOUT * (self.timeout or 0))
        # An attempt that was cut short says nothing more once the algorithm has had a longer one.
        cells = sample.episodes * self.algorithms + self.owner
        order = np.lexsort((np.nan_to_num(rows["cost"]), ~is_short, cells))
        self.is_final = np.zeros(len(rows), np.bool_)
        self.is_final[order[np.diff(cells[order], append=-1) != 0]] = True
        self.is_stopped, self.is_short = is_stopped & self.is_final, is_short & self.is_final

        places = np.full(sample.episodes[-1] + 1, -1)
        places[sample.episodes[sample.instances]] = np.arange(len(sample.instances))
        self._places = places[sample.episodes]
        # The time taken grows with the algorithms, and bounds support less detail than costs do.
        detail = _CENTRES / np.sqrt(self.algorithms) * max(0.45, self.is_solved.mean())
        centres = int(np.clip(detail, _MIN_CENTRES, _MAX_CENTRES))
        times = sample.positions.astype(float)
        self.basis = build_basis(sample.features, times, sample.islands, centres)

    def on_instances(self, kind: Mask) -> tuple[Indices, Indices, Indices]:
        """The final runs of this kind on the sample's instances, their algorithms and those."""
        runs = np.flatnonzero(kind & self.is_final & (self._places >= 0))
        return runs, self.owner[runs], self._places[runs]

    def fit(self, usable: Mask, levels: Floats, sides: Floats) -> Fit:
        sample, (design, groups) = self.sample, self.basis
        runs = np.flatnonzero(usable)
        runs = runs[np.argsort(self.owner[runs], kind="stable")]
        seen = Observations(self.owner[runs], sample.episodes[runs], levels[runs], sides[runs])
        basis = Basis(design[runs], groups)
        found = regress(basis, seen, self.algorithms, sample.episodes[-1] + 1, DRAWS)
        episodes = sample.episodes[sample.instances]
        draws = found.draws @ design[sample.instances].T + found.hardness[episodes]
        return Fit(
            found, draws, (found.noise[:, None] + found.hardness_variance[episodes])[:, None]
        )

    def fitted(self, posterior: Posterior, runs: Indices) -> Floats:
        """The mean level of each of these runs."""
        weights = posterior.means[self.owner[runs]]
        levels: Floats = np.einsum("ij,ij->i", self.basis.values[runs], weights)
        return levels + posterior.hardness[self.sample.episodes[runs]]
