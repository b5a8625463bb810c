"""What the adaptive policy shows of its model. Nothing here changes it.

`uncounted` always has the runs that the schedule has not yet been told of.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yielory.islands.policies.adaptive.cache import usual_choice
from yielory.islands.policies.adaptive.models.evidence import Floats, Rows
from yielory.islands.policies.adaptive.models.predictor import Predictor
from yielory.islands.policies.adaptive.schedule import AlgorithmStats, RetrialSchedule
from yielory.islands.policies.base import Ranking
from yielory.islands.policies.beliefs import Beliefs, Record
from yielory.protocol.runs import FAILED, TIMED_OUT


def explain(
    predictor: Predictor,
    candidates: Sequence[AlgorithmStats],
    features: Sequence[float],
    uncounted: Mapping[str, int],
) -> dict[str, Any]:
    forecast = None
    if predictor.evidence.size:
        features = predictor.completed(features)[: predictor.feature_scale.width]
        forecast = predictor.forecast(features)
    algorithms: dict[str, dict[str, Any]] = {}
    costs = {}
    for stats in candidates:
        belief, k = dict.fromkeys(("cost", "low", "high", "failure")), stats.index
        if forecast and stats.known:
            spread = math.sqrt(abs(forecast.variance[k]))
            for key, side in (("cost", 0), ("low", -2), ("high", 2)):
                belief[key] = predictor.scale.cost(forecast.mean[k] + side * spread)
            belief["failure"] = forecast.failure[k] * (1 - predictor.share_declined(k))
            if forecast.expected[k] < math.inf:
                costs[stats.name] = forecast.expected[k]
        runs = stats.uses + uncounted.get(stats.name, 0)
        algorithms[stats.name] = {**belief, "runs": runs, "benched": stats.benched}
    return {"best": min(costs, key=costs.__getitem__, default=None), "algorithms": algorithms}


def ranking(predictor: Predictor, held: Sequence[AlgorithmStats], is_timed: bool) -> Ranking:
    known = [s for s in held if predictor.evidence.size and predictor.known[s.index]]
    names, indices = [stats.name for stats in known], [stats.index for stats in known]
    rest = [stats.name for stats in held if stats.name not in names]
    if not known:
        return rest

    def ordered(costs: Sequence[float]) -> list[str]:
        return [name for _, name in sorted(zip(costs, names, strict=True))] + rest

    if not predictor.is_rugged and not usual_choice(predictor, indices, is_timed)[1]:
        return ordered(predictor.sample_costs()[0][:, indices].mean(axis=0).tolist())
    log_costs = predictor.compile(indices, np.zeros(len(indices)))
    return lambda features: ordered(log_costs(features[: predictor.feature_scale.width]))


def beliefs(
    predictor: Predictor,
    schedule: RetrialSchedule,
    names: Sequence[str],
    uncounted: Mapping[str, int],
) -> Beliefs:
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
