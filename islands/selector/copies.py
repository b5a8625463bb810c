"""Pickling a selector. All the copies of one selector that reach a process are one object there."""

import os
import secrets
import threading
from contextvars import ContextVar
from typing import Any

from yielory.protocol.system import forking

_MAX_RECEIVED = 64
_PROGRAM = secrets.token_hex(8)  # pids repeat from one machine to the next

# A pool pickles its function again for every chunk of work.
_received: dict[str, Any] = {}
_receiving = threading.RLock()
# A selector's own functions may refer to it.
_being_pickled = ContextVar("being_pickled", default=frozenset[str]())
_being_unpickled: dict[str, Any] = {}


def reduce(selector: Any, token: str) -> tuple[Any, ...]:
    """Its state goes by cloudpickle, so that lambdas work with any pool."""
    import cloudpickle

    if token in (outer := _being_pickled.get()):
        return _refer_back, (token,)
    reset = _being_pickled.set(outer | {token})
    try:
        state = cloudpickle.dumps(selector.__getstate__())
    finally:
        _being_pickled.reset(reset)
    return _receive, (type(selector), token, (_PROGRAM, os.getpid()), state)


def _refer_back(token: str) -> Any:
    return _being_unpickled[token]


def _receive(kind: type, token: str, origin: tuple[str, int], state: bytes) -> Any:
    import cloudpickle

    with _receiving:
        selector = _received.get(token)
        if selector is None or selector.is_closed:
            selector = _being_unpickled[token] = object.__new__(kind)
            try:
                selector.__setstate__(cloudpickle.loads(state))
            finally:
                del _being_unpickled[token]
            if origin != (_PROGRAM, os.getpid()):
                _received[token] = selector
                if len(_received) > _MAX_RECEIVED:
                    del _received[next(iter(_received))]
    return selector


forking.hold(forking.Rank.COPIES, lambda: [_receiving])
