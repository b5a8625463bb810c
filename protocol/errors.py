"""The errors whose message is written for the user."""


class YieloryError(Exception):
    """Something the user can act on; the command line prints it without a traceback."""


class InputError(YieloryError, ValueError):
    """An argument, file or task definition that cannot be used."""


class ProtocolError(YieloryError):
    """A message that is malformed or too large."""


class VersionError(ProtocolError):
    """A message from a program that speaks another version of the protocol."""


class AddressError(YieloryError):
    """An address that cannot be parsed, or cannot be bound."""


class SecretError(YieloryError):
    """A secret that is missing, unreadable or not the one that the other side holds."""


class UnreachableError(YieloryError, TimeoutError):
    """The other side did not answer in time."""


class RefusedError(YieloryError):
    """The other side understood the request and declined it."""


class StoreError(YieloryError):
    """Stored data that cannot be read or written."""


class OtherHostError(StoreError):
    """A store on a shared file system that another host is using."""
