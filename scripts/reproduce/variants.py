"""What the sorting and robot experiments share: the variants of a policy, and their comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yielory.islands.policies import Policy, make_policy
from yielory.islands.policies.paper import EXTRINSIC
from yielory.scripts.reproduce.results import Claim, ResultTable, SampleMean
from yielory.scripts.reproduce.simulate import IslandLog

G_ISLAND = 1  # the second island, in both experiments
PLAIN, WITH_G, GREEDY, ADAPTIVE = "paper", "paper, G-Island", "greedy", "adaptive"

Samples = Mapping[str, NDArray[Any]]  # by variant; the first axis is over the seeds


class Variant(NamedTuple):
    policy: str
    firsts: Sequence[str] = ()  # each island's first algorithm. Default: the policy's own choice
    g_island: int | None = None
    parameters: Mapping[str, float] = {}

    def policies(self, islands: int) -> Sequence[str | Policy]:
        made = [make_policy(self.policy, first=first, **self.parameters) for first in self.firsts]
        return made or [self.policy] * islands


class Measurements:
    """Collects one value for each measure, variant and seed."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def __getitem__(self, measure: str) -> Samples:
        return {variant: np.array(values) for variant, values in self._values[measure].items()}

    def add(self, variant: str, **values: Any) -> None:
        for measure, value in values.items():
            self._values[measure][variant].append(value)

    def add_switches(self, variant: str, logs: Sequence[IslandLog]) -> None:
        self.add(variant, switches=[len(log.switches) for log in logs])
        if variant != ADAPTIVE:
            reasons = [switch.text for log in logs for switch in log.switches]
            self.add(variant, extrinsic=sum(reason.startswith(EXTRINSIC) for reason in reasons))

    def means(self, measure: str, last: int = 0) -> Samples:
        """For each seed, the mean over the measure's own axis, or over its `last` entries."""
        return {variant: values[:, -last:].mean(1) for variant, values in self[measure].items()}

    def g_island_claims(self) -> list[Claim]:
        """What the paper says of the G-Island in both experiments."""
        switches, extrinsic = self["switches"][WITH_G], self["extrinsic"]
        own, others = switches[:, G_ISLAND], np.delete(switches, G_ISLAND, axis=1).mean(1)
        return [
            Claim.exceeds("The G-Island switches more than the others", "switches", own, others),
            Claim.exceeds(
                "A G-Island brings more extrinsic explorations",
                "explorations",
                extrinsic[WITH_G],
                extrinsic[PLAIN],
            ),
        ]


def table_of_means(title: str, columns: Mapping[str, Samples]) -> ResultTable:
    """A row for each variant of the first column. A variant that lacks a measure has no cell."""
    rows = {
        name: {key: SampleMean.of(c[name]) if name in c else None for key, c in columns.items()}
        for name in next(iter(columns.values()))
    }
    return ResultTable(title, "policy", rows)
