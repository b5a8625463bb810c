"""Arrays and errors as messages, and back."""

import logging
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import NDArray

from yielory.protocol.errors import InputError, ProtocolError, RefusedError, VersionError
from yielory.protocol.kernel_messages import Failure, InlineArray, Layout
from yielory.protocol.limits import clip

log = logging.getLogger(__name__)

# Raised again in the client as they were raised in the service. Subclasses come first.
_ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(InputError, VersionError, ProtocolError, RefusedError),
        *(AxisError, ValueError, TypeError, IndexError, OverflowError, MemoryError),
    )
}


def layout_of(array: NDArray[Any]) -> Layout:
    return Layout(array.dtype.str, array.shape)


def bytes_of(array: NDArray[Any]) -> memoryview:
    """An array's bytes in C order, without a copy if it is C-contiguous."""
    return array.ravel().view(np.uint8).data


def pack(value: NDArray[Any] | np.generic) -> InlineArray:
    array = np.asarray(value)
    return InlineArray(layout_of(array), array.tobytes(), array is not value)


def unpack(inline: InlineArray) -> Any:
    array = inline.layout.view(inline.data)
    return array[()] if inline.scalar else array.copy()


def failure_of(number: int, error: Exception) -> Failure:
    for name, kind in _ERRORS.items():
        if isinstance(error, kind):
            return Failure(number, name, clip(str(error)))
    log.error("a request failed", exc_info=error)
    return Failure(number, "RefusedError", clip(f"the kernel service failed: {error!r}"))


def error_of(failure: Failure) -> Exception:
    return _ERRORS.get(failure.kind, RefusedError)(failure.text)
