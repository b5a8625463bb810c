"""Bad arguments. Each is also the built-in error that NumPy would raise."""

from yielory.protocol.errors import InputError


class DTypeError(InputError, TypeError):
    """Values that have no order, or arguments of the wrong type."""


class RankError(InputError, IndexError):
    """A rank or an axis that the array does not have."""
