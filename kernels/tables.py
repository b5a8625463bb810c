"""Q-tables on disk: the one tuned for this machine if there is one, else the packaged one."""

import logging
import os
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from platformdirs import user_state_path

from yielory.kernels.learner import SIZES, Learner
from yielory.kernels.native.compiler import PROCESSOR, VECTOR_BITS
from yielory.kernels.plan import ACTIONS
from yielory.protocol.errors import StoreError

log = logging.getLogger(__name__)

FORMAT = 1
TABLE_VARIABLE = "YIELORY_KERNEL_TABLE"
MACHINE = f"{PROCESSOR}-{VECTOR_BITS}"
PACKAGED = Path(__file__).with_name("trained") / f"{VECTOR_BITS}.json"

_State = Annotated[int, msgspec.Meta(ge=0, lt=SIZES.size)]
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]


class _Header(msgspec.Struct):
    format: int


class _Table(_Header):
    machine: str
    # For each action: state, nanoseconds per element, visits.
    actions: dict[str, list[tuple[_State, _Amount, _Amount]]]


def tuned_path() -> Path:
    """Named by the processor, since machines of several kinds may share a home folder."""
    default = user_state_path("yielory") / f"kernel-table-{MACHINE}.json"
    return Path(os.environ.get(TABLE_VARIABLE) or default)


def save(learner: Learner, path: Path) -> None:
    actions = {
        name: [
            (state, float(f"{costs[state]:.4g}"), round(visits[state]) or 1)
            for state in np.flatnonzero(np.isfinite(costs)).tolist()
        ]
        for name, costs, visits in zip(ACTIONS, learner.costs.T, learner.visits.T, strict=True)
    }
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.encode(_Table(FORMAT, MACHINE, actions)) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise StoreError(f"cannot write the kernel table {path}: {error.strerror}") from None


def load(path: Path, machine: str | None = MACHINE) -> Learner:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise StoreError(f"the kernel table {path} has format {found}, not {FORMAT}")
        table = msgspec.json.decode(text, type=_Table)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise StoreError(f"the kernel table {path} cannot be read: {error}") from None
    if machine and table.machine != machine:
        raise StoreError(f"the kernel table {path} was tuned on {table.machine!r}, not {machine!r}")
    if set(table.actions) != set(ACTIONS):
        raise StoreError(f"the kernel table {path} is for other actions")
    learner = Learner()
    for action, name in enumerate(ACTIONS):
        states, costs, visits = np.array(table.actions[name]).reshape(-1, 3).T
        learner.costs[states.astype(int), action] = costs
        learner.visits[states.astype(int), action] = visits
    learner.refresh()
    return learner


def current_learner() -> Learner:
    """A table that cannot be used is reported and passed over: it could only cost speed."""
    tuned = tuned_path()
    if os.environ.get(TABLE_VARIABLE) or os.path.exists(tuned):  # noqa: PTH110 (never raises)
        try:
            return load(tuned)
        except StoreError as error:
            log.warning("%s; using the packaged one. `yielory tune` makes a new one.", error)
    try:
        return load(PACKAGED, machine=None)
    except StoreError as error:
        log.warning("%s; going on without one.", error)
        return Learner()
