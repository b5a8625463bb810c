"""The adaptive policy's model, as a table of expected costs."""

from collections.abc import Mapping, Sequence

import numpy as np

from yielory.islands.policies.adaptive.models.evidence import Floats, Rows
from yielory.islands.policies.adaptive.models.predictor import Predictor
from yielory.islands.policies.adaptive.schedule import RetrialSchedule
from yielory.islands.policies.beliefs import Beliefs, Record
from yielory.protocol.runs import FAILED, TIMED_OUT


def beliefs_of(
    predictor: Predictor,
    schedule: RetrialSchedule,
    names: Sequence[str],
    uncounted: Mapping[str, int],
) -> Beliefs:
    """`uncounted` has the runs that the schedule has not yet been told of."""
    evidence = predictor.evidence
    rows, stats = evidence.rows, [schedule.stats[name] for name in names if name in schedule.stats]
    records = {
        s.name: _record(s.uses + uncounted.get(s.name, 0), rows[rows["algorithm"] == s.index])
        for s in stats
    }
    known = [s for s in stats if records[s.name].remembered]
    columns = [s.index for s in known]

    def price(instances: Floats) -> Floats:
        expected = [predictor.forecast(features).expected for features in instances.tolist()]
        costs: Floats = np.array(expected)[:, columns] * predictor.scale.unit
        return costs

    return Beliefs(
        schedule.episodes + sum(uncounted.values()),
        records,
        evidence.features.astype(np.float64),
        [s.name for s in known],
        price,
        predictor.scale.origin,
    )


def _record(runs: int, rows: Rows) -> Record:
    counts, outcomes = rows["count"], rows["outcome"]
    return Record(
        runs,
        int(counts.sum()),
        int(counts[outcomes == FAILED].sum()),
        int(counts[outcomes == TIMED_OUT].sum()),
        float(np.fmax.reduce(rows["cost"], initial=0.0)),
    )
