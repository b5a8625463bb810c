"""The settings of a run, and of each of its islands."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yielory.islands.tasks.loader import TaskSource
from yielory.islands.work.instances import Shard


@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    source: TaskSource
    episodes: int | None  # per island
    out: Path | None
    policy: str
    parameters: Mapping[str, Any]
    seed: int | None
    shard: Shard | None
    isolate: bool
    secret_file: Path | None
    seconds: float | None = None  # for which a local island works on a stream


@dataclass(frozen=True, kw_only=True)
class LaunchOptions(CommonOptions):
    """Those of `yielory up` and `yielory run`."""

    islands: int | None
    g_island: bool | None
    retry_unsolved: bool
    learn_from: Path | None
    bind: str
    dashboard: bool
    as_json: bool
    dask: str | None  # the scheduler whose workers are the islands
    is_demonstration: bool = False


@dataclass(frozen=True, kw_only=True)
class IslandConfig(CommonOptions):
    """Those of `yielory island`."""

    cia: str
    name: str | None
    g_island: bool
    repertoire: tuple[str, ...]
    patience: float  # seconds for which it waits for an absent CIA at the end


def _hash_seed() -> str:
    return seed if (seed := os.environ.get("PYTHONHASHSEED", "")).isdecimal() else "0"


@dataclass(frozen=True)
class RunConfig:
    """What a launcher has settled for all its islands. It never holds the secret itself."""

    options: LaunchOptions
    islands: int
    has_g_island: bool
    repertoires: Sequence[Sequence[str]]
    cia: str
    seed: int
    # With one seed, a list that is made from a set has one order in every island.
    hash_seed: str = field(default_factory=_hash_seed)
    runs_programs: bool = False

    def island(self, index: int, name: str, out: Path) -> IslandConfig:
        common = {key: getattr(self.options, key) for key in CommonOptions.__dataclass_fields__}
        common.update(out=out, seed=self.seed, secret_file=None)
        subsets = self.repertoires or [()]
        return IslandConfig(
            **common,
            cia=self.cia,
            name=name,
            g_island=self.has_g_island and index == min(1, self.islands - 1),
            repertoire=tuple(subsets[index % len(subsets)]),
            patience=1.5,  # the launcher delivers whatever is left
        )
