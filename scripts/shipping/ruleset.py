"""The rules to export, from a state file or a run's folder. They are the ones in its report."""

import logging
import time
from pathlib import Path
from typing import NamedTuple

from yielory.cia.estimates.advice import rankings
from yielory.cia.storage.store import StoreReader
from yielory.islands.selector.learned.rules import FULL, current_algorithm, fit_rules, is_too_soon
from yielory.islands.selector.learned.stored import read_state
from yielory.protocol.errors import InputError
from yielory.protocol.rules.tree import Tree
from yielory.scripts.text import counted

log = logging.getLogger(__name__)


class Ruleset(NamedTuple):
    tree: Tree[list[str]]  # each node has all the algorithms, the best first
    origin: str  # none of it is users' text
    features: tuple[str, ...] = ()
    parameters: tuple[str, ...] | None = None  # None unless features are read from arguments
    is_for_files: bool = False


def from_state(path: Path) -> Ruleset:
    saved, policy, beliefs = read_state(path)
    if beliefs is None and (current := current_algorithm(policy)):
        origin = f"a state of the {policy.name} policy, which runs one algorithm at a time"
        return Ruleset(Tree([current]), origin)
    if beliefs is None or (rules := fit_rules(beliefs, saved.feature_names, FULL)) is None:
        raise InputError(f"{path} holds no run yet, so there is nothing to export")
    if is_too_soon(beliefs):
        log.warning("%s holds very few runs, so these rules are little more than a guess", path)
    untried = [name for name in beliefs.records if name not in rules.algorithms]
    tree = rules.rankings().map(lambda ranking: ranking + untried)
    origin = f"a state after {counted(beliefs.episodes, 'episode')}"
    return Ruleset(tree, origin, saved.feature_names, saved.parameters)


def from_run(folder: Path, task: str | None) -> Ruleset:
    with StoreReader(folder) as store, store.frozen():
        tasks = store.tasks(task)
    if len(tasks) > 1:
        raise InputError(f"name one of this run's tasks with --task: {', '.join(tasks)}")
    snapshot = next((record.snapshot(time.time()) for record in tasks.values()), None)
    if snapshot is None or (tree := rankings(snapshot)) is None:
        raise InputError(f"{folder} holds no episode yet, so there is nothing to export")
    info, origin = snapshot.info, f"a run of {counted(snapshot.summary.episodes, 'episode')}"
    is_for_files = any(aspect.startswith("algorithm ") for aspect in info.definition)  # commands
    return Ruleset(tree, origin, snapshot.feature_names, info.parameters, is_for_files)
