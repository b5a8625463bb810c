"""A state file, read without the program that wrote it. Nothing is written or locked."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from yielory.islands.policies import POLICY_NAMES, Policy, Setting, make_policy
from yielory.islands.policies.beliefs import Beliefs
from yielory.islands.selector.state_file import SavedSelector, damaged, restore_policy, unpack
from yielory.protocol.errors import InputError, StoreError


class StoredSelector(NamedTuple):
    saved: SavedSelector
    policy: Policy
    beliefs: Beliefs | None


def read_state(path: Path) -> StoredSelector:
    try:
        saved = unpack(path.read_bytes(), path)
    except OSError as error:
        raise StoreError(f"cannot read state from {path}: {error.strerror}") from None
    if saved.policy not in POLICY_NAMES:
        raise InputError(
            f"{path} holds what the custom policy {saved.policy!r} learned, which only it can read"
        )
    stored = _restored(saved, path)
    if saved.algorithms is None and stored.beliefs:
        # Format 1 has no timeout. If a run timed out, no run took longer than it.
        records = stored.beliefs.records.values()
        longest = max((record.highest_cost for record in records), default=0.0)
        if longest > 0 and any(record.timeouts for record in records):
            return _restored(msgspec.structs.replace(saved, timeout=longest), path)
    return stored


def _restored(saved: SavedSelector, path: Path) -> StoredSelector:
    policy = make_policy(saved.policy)
    policy.start(
        Setting(
            np.random.default_rng(0),
            lambda *_: None,
            timeout=saved.timeout,
            handover=saved.handover,
            cost_is_time=saved.cost_is_time,
        )
    )
    policy.set_repertoire(saved.algorithms or _named_in(saved, path), ())
    restore_policy(policy, saved, path)
    with np.errstate(all="ignore"):
        return StoredSelector(saved, policy, policy.beliefs())


class _Names(msgspec.Struct):
    """Where the policies of format 1 kept algorithms' names."""

    roster: list[list[object]] = []
    records: dict[str, float] = {}
    current: str | None = None


def _named_in(saved: SavedSelector, path: Path) -> list[str]:
    """Format 1 does not say which are still in use, so all are taken to be."""
    try:
        found = msgspec.convert(saved.knowledge, _Names)
    except msgspec.ValidationError:
        raise damaged(path) from None
    names = [*(name for fields in found.roster for name in fields[:1]), *found.records]
    return list(dict.fromkeys(name for name in [*names, found.current] if isinstance(name, str)))
