"""What a user asked a local archipelago to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yielory.islands.tasks.loader import TaskSource
from yielory.islands.work.instances import Shard


@dataclass(frozen=True)
class LaunchOptions:
    source: TaskSource
    islands: int | None
    episodes: int | None  # per island
    out: Path | None
    policy: str
    parameters: Mapping[str, Any]
    seed: int | None
    g_island: bool | None
    shard: Shard | None
    isolate: bool
    retry_unsolved: bool
    learn_from: Path | None
    bind: str
    secret_file: Path | None
    dashboard: bool
    as_json: bool
    dask: str | None = None  # the scheduler whose workers are the islands
    pace: float = 0.0  # seconds per episode, for the demonstration
