"""A job for an archipelago: the algorithms, the instances, and how to judge a run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from yielory.islands.execution.run import Algorithm, Run, check_algorithms, check_timeout
from yielory.protocol.errors import InputError
from yielory.protocol.limits import check_name, clip
from yielory.protocol.messages import TaskInfo
from yielory.protocol.runs import PENALTY_FACTOR

Stream = Callable[[np.random.Generator], Iterable[Any]]
# With its name, the aspect of a definition that holds an algorithm's command.
ALGORITHM_ASPECT = "algorithm "


def task_info(name: str, timeout: float | None, cost_is_time: bool) -> TaskInfo:
    """What any island can say of its task."""
    timeout = None if timeout is None else float(timeout)
    return TaskInfo(
        name,
        definition={"cost": "the default" if cost_is_time else "a function"},
        timeout=timeout,
        penalty=PENALTY_FACTOR * timeout if timeout and cost_is_time else None,
        unit="s" if cost_is_time else "",
    )


@dataclass(frozen=True)
class Task:
    """Each algorithm takes one instance.

    `instances` is a function from the island's generator to an iterable, finite or endless; or a
    fixed sequence, of which each item is solved once, by one island.
    """

    algorithms: Mapping[str, Algorithm]
    instances: Stream | Sequence[Any]
    _: KW_ONLY
    # None reads them from the instance, and False means that there are none.
    features: Callable[[Any], Any] | Literal[False] | None = None
    cost: Callable[[Run], float] | None = None
    verify: Callable[[Run], bool] | None = None
    timeout: float | None = None
    handover: bool | None = None
    # Run several algorithms on one instance until their ranking is clear, and keep the best answer.
    compare: bool = False
    switch_cost: float = 0.0
    # A reward for the `paper` and `greedy` policies, in place of the inverse of the cost.
    credit: Callable[[Run], float] | None = None
    # The name under which the CIA pools experience. Default: from the file or module.
    name: str | None = None
    # What the cost is measured in. Default: "s" without a cost function.
    unit: str | None = None
    # Instance -> the kind of input that it is, so that the summary can say what won where.
    group: Callable[[Any], str] | None = None
    # Under `up`, island i starts with subset i (in rotation) and imports the rest as it needs.
    repertoires: Sequence[Sequence[str]] = ()
    # Run functions in a worker process even without a timeout.
    isolate: bool = False
    # Aspects that must match for another island or a resumed run to count as the same task.
    definition: Mapping[str, str] = field(default_factory=dict)
    # Item of a fixed sequence -> its unique name, and a version that changes when it does.
    identify: Callable[[Any], tuple[str, str]] | None = None
    # Says that the items of a fixed sequence are distinct names of files, which start here.
    directory: Path | None = None
    # Item of a fixed sequence -> a key that sorts like ones together, the smallest first. With it
    # the items are taken in an order that shows every kind early; without it, as they are listed.
    sort_key: Callable[[Any], Any] | None = None
    # Marks a task of programs. Its name -> what `yielory exec` needs to run them again.
    portfolio: Callable[[str], bytes] | None = None
    # Solved item of a fixed sequence -> the file, already on disk, that holds its answer.
    # It is given the winning run and a path without a suffix, in the run's folder.
    store_answer: Callable[[Run, Path], Path] | None = None
    # Marks a replayed trace. Instance -> what each algorithm alone would cost, penalty included.
    hindsight: Callable[[Any], Mapping[str, float]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.algorithms, Mapping):
            raise InputError("a task's algorithms must be a mapping from names to functions")
        check_algorithms(self.algorithms)
        check_timeout(self.timeout)
        if self.name is not None:
            check_name(self.name, "a task's name")
        indexable = hasattr(self.instances, "__len__") and hasattr(self.instances, "__getitem__")
        if not callable(self.instances) and (
            not indexable or isinstance(self.instances, str | bytes | Mapping)
        ):
            raise InputError(
                "a task's instances must be a list, or a function that takes the island's random "
                f"generator and returns an iterable, not {type(self.instances).__name__}"
            )
        if not (self.features is None or self.features is False or callable(self.features)):
            raise InputError("a task's features must be a function, None or False")
        for keyword in ("cost", "verify", "credit", "group", "identify", "sort_key"):
            if (function := getattr(self, keyword)) is not None and not callable(function):
                raise InputError(f"a task's {keyword} must be a function")
        for subset in self.repertoires:
            if unknown := [name for name in subset if name not in self.algorithms]:
                raise InputError(f"a repertoire names {unknown[0]!r}, which the task lacks")

    @property
    def is_fixed(self) -> bool:
        return not callable(self.instances)

    @property
    def info(self) -> TaskInfo:
        info = task_info(self.name or "task", self.timeout, self.cost is None)
        stated = {clip(aspect): clip(str(value)) for aspect, value in self.definition.items()}
        return replace(
            info,
            definition=info.definition | stated,
            unit=info.unit if self.unit is None else clip(self.unit),
            algorithms=tuple(self.algorithms),
        )
