"""Does selection pay? The best fixed algorithm against an oracle, net of noise and overhead."""

import math
import time
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from yielory.islands.selector.selector import Selector
from yielory.islands.tasks.task import Task
from yielory.islands.tasks.traces.trace import Floats, Replay, Trace
from yielory.protocol.runs import FAILED, OK, PENALTY_FACTOR, TIMED_OUT

Verdict = Literal["pays", "does not pay", "unclear", "needs features"]

# A learner gets only part of an oracle's gain, so less than this is not worth having.
MIN_GAIN = 0.05
MIN_GAIN_IN_SCORE = 0.01
MAX_REPLAYED = 5_000
COMPILING_SECONDS = 0.1  # a decision this slow is loading compiled code, which happens once


class FixedAlgorithmResult(msgspec.Struct):
    cost: float
    solved: float  # as a share of its runs
    wins: int
    failure: str | None  # the cause of the first


class Audit(msgspec.Struct):
    """Costs and seconds are means over the instances."""

    task: str
    unit: str  # empty for times in a unit that the trace does not name
    cutoff: float | None
    reading: dict[str, list[str]]  # the columns of a table, by role
    instances: int
    verdict: Verdict
    pays: bool
    algorithms: dict[str, FixedAlgorithmResult]
    best: str
    best_cost: float
    same_run_oracle_cost: float
    oracle_cost: float  # picked on one run and scored on another
    from_stream: bool  # the instances are the start of a stream, not a sample of a set
    second_run: bool  # if not, the two oracles are the same
    feature_seconds: float | None
    decision_seconds: float
    net_cost: float  # the oracle's, with features and decisions if the cost is time
    net_gain: float  # as a share of `best_cost`
    margin: float | None  # two standard errors of `net_gain`
    learned_cost: float  # of the default policy, from nothing, on `replayed` instances
    learned_gain: float
    replayed: int


def audit(task: Task, trace: Trace, causes: Mapping[str, str], seed: int) -> Audit:
    costs = trace.costs
    best = int(costs.mean(axis=0).argmin())
    fixed = costs[:, best]
    first = trace.run_costs[:, :, 0]
    second = np.where(trace.repetitions > 1, trace.run_costs[:, :, :2][:, :, -1], first)
    oracle = (_cross_scored(first, second) + _cross_scored(second, first)) / 2

    replayed = min(len(fixed), MAX_REPLAYED)
    learned, decision_seconds = _replay_policy(task, trace, replayed, seed)
    overhead, needed = np.zeros(len(fixed)), np.ones(len(fixed))
    if trace.is_timed:
        overhead += decision_seconds
        overhead += 0.0 if trace.feature_seconds is None else trace.feature_seconds
        needed -= 0.0 if trace.presolved is None else trace.presolved
    net = oracle * needed + overhead
    learned = learned * needed[:replayed] + overhead[:replayed]

    gain = _share(fixed - net, fixed)
    learned_gain = _share(fixed[:replayed] - learned, fixed[:replayed])
    margin = None
    if len(fixed) > 1:
        margin = _share(2 * (fixed - net).std(ddof=1, keepdims=True) / math.sqrt(len(net)), fixed)
    min_gain = MIN_GAIN_IN_SCORE if costs.max() <= 0 else MIN_GAIN
    verdict: Verdict = "pays"
    if gain < min_gain:
        verdict = "does not pay"
    elif margin is None or gain < margin:
        verdict = "unclear"
    elif not trace.feature_names and learned_gain < min_gain:
        verdict = "needs features"

    solved = (trace.outcomes == OK) & (trace.run_costs == trace.values)
    solvable = solved.any(axis=(1, 2))
    wins = np.bincount(costs.argmin(axis=1)[solvable], minlength=costs.shape[1])
    shares = solved.sum(axis=(0, 2)) / trace.repetitions.sum(axis=0)
    return Audit(
        task=task.name or "task",
        unit=trace.unit,
        cutoff=trace.cutoff,
        reading=dict(trace.reading),
        instances=len(fixed),
        verdict=verdict,
        pays=verdict == "pays",
        algorithms={
            name: FixedAlgorithmResult(
                float(costs[:, i].mean()), float(shares[i]), int(wins[i]), causes.get(name)
            )
            for i, name in enumerate(trace.algorithms)
        },
        best=trace.algorithms[best],
        best_cost=float(fixed.mean()),
        same_run_oracle_cost=float((first.min(axis=1) + second.min(axis=1)).mean() / 2),
        oracle_cost=float(oracle.mean()),
        from_stream=not task.is_fixed,
        second_run=bool((trace.repetitions > 1).any()),
        feature_seconds=None
        if trace.feature_seconds is None or not trace.feature_names
        else float(trace.feature_seconds.mean()),
        decision_seconds=decision_seconds,
        net_cost=float(net.mean()),
        net_gain=gain,
        margin=margin,
        learned_cost=float(learned.mean()),
        learned_gain=learned_gain,
        replayed=replayed,
    )


def _cross_scored(picking: Floats, scoring: Floats) -> Floats:
    """Per instance, the cost in `scoring` of the algorithm that is cheapest in `picking`."""
    return np.take_along_axis(scoring, picking.argmin(axis=1, keepdims=True), axis=1)[:, 0]


def _share(saved: Floats, of: Floats) -> float:
    return float(saved.mean() / abs(of.mean())) if of.mean() else 0.0


def _replay_policy(task: Task, trace: Trace, count: int, seed: int) -> tuple[Floats, float]:
    """What the default policy pays on each of the first instances, and its seconds to decide."""
    replays = {name: Replay(trace, column) for column, name in enumerate(trace.algorithms)}
    paid, times, incumbent = np.zeros(count), [], None
    with Selector(
        trace.algorithms,
        timeout=trace.cutoff,
        handover=task.handover,
        switch_cost=task.switch_cost,
        seed=seed,
    ) as selector:
        for row in range(count):
            features = trace.features[row].tolist()
            began = time.perf_counter()
            choice = opening = selector.ask(features)
            deciding = time.perf_counter() - began
            while True:
                run = replays[choice.algorithm].run(choice.algorithm, (row,), {}, choice.limit)
                cost = run.seconds if trace.is_timed else run.value
                paid[row] += cost or 0.0
                began = time.perf_counter()
                following = selector.tell(
                    choice, cost, timed_out=run.outcome == TIMED_OUT, failed=run.outcome == FAILED
                )
                deciding += time.perf_counter() - began
                if following is None:
                    break
                choice = following
            if run.outcome != OK:
                worst = np.nanmax(trace.run_costs[row])
                paid[row] = PENALTY_FACTOR * trace.cutoff if trace.cutoff else worst
            paid[row] += task.switch_cost * (incumbent not in (None, opening.algorithm))
            incumbent = opening.algorithm
            times.append(deciding)
    usual = [seconds for seconds in times[1:] if seconds < COMPILING_SECONDS]
    return paid, float(np.mean(usual)) if usual else 0.0
