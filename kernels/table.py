"""The learned table on disk, and the plan for each value of `algorithm`."""

import functools
import logging
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import platformdirs

from yielory.kernels.learner import Entry, Learner
from yielory.kernels.native.compiler import MACHINE, VECTOR_BITS
from yielory.kernels.plan import ACTIONS, STATE_COUNT, Plan, fixed_plan
from yielory.protocol.errors import InputError, StoreError
from yielory.protocol.system.files import atomic_write

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("tables") / f"{max(VECTOR_BITS, 256)}.json"

_State = Annotated[int, msgspec.Meta(ge=0, lt=STATE_COUNT)]
_Action = Annotated[int, msgspec.Meta(ge=0, lt=len(ACTIONS))]
_Amount = Annotated[float, msgspec.Meta(ge=0)]


class _TableFile(msgspec.Struct, frozen=True):
    version: Literal[1]
    machine: str
    entries: list[tuple[_State, _Action, _Amount, _Amount]]


def tuned_path() -> Path:
    """Where `yielory tune` keeps this machine's table."""
    chosen = os.environ.get("YIELORY_TABLE")
    return Path(chosen) if chosen else platformdirs.user_state_path("yielory") / "table.json"


def save_table(learner: Learner, path: Path) -> None:
    entries = [(s, a, float(f"{cost:.4g}"), round(n, 2)) for s, a, cost, n in learner.entries()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(msgspec.json.encode(_TableFile(1, MACHINE, entries)) + b"\n")
    except OSError as error:
        raise StoreError(f"cannot write the table to {path}: {error.strerror}") from None


def load_entries(*paths: Path) -> list[Entry]:
    """The first usable table of `paths` (by default the tuned one), or else the shipped one."""
    for path in (*(paths or [tuned_path()]), SHIPPED):
        try:
            table = msgspec.json.decode(path.read_bytes(), type=_TableFile)
            if table.machine == MACHINE or path == SHIPPED:
                return table.entries
            fault = f"was learned on {table.machine!r}, and this is {MACHINE!r}"
        except FileNotFoundError:
            continue
        except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
            fault = f"cannot be read ({error})"
        log.warning("The table %s %s, so it is not used. `yielory tune` learns one.", path, fault)
    return []  # an empty table costs time, never correctness


@functools.cache
def learned_plan() -> Plan:
    return Learner(entries=load_entries()).plan


class _PlanAddresses(dict[str | Plan, int]):
    """Maps an `algorithm` to its plan's address. A dict, since every kernel call looks one up."""

    def __init__(self) -> None:
        self._plans: list[Plan] = []  # an address is good only while its plan lives

    def __missing__(self, algorithm: str | Plan) -> int:
        if isinstance(algorithm, Plan):
            return algorithm.address
        if algorithm == "learned":
            plan = learned_plan()
        elif algorithm in ACTIONS:
            plan = fixed_plan(algorithm)
        else:
            names = ", ".join(("learned", *ACTIONS))
            raise InputError(f"algorithm must be one of {names}, not {algorithm!r}")
        self._plans.append(plan)
        self[algorithm] = plan.address
        return plan.address


PLANS = _PlanAddresses()
