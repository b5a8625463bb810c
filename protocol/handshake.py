"""Explains a failed handshake. ZeroMQ reports a wrong secret and a dropped connection alike."""

import socket

from yielory.protocol.addresses import Address
from yielory.protocol.security import SECRET_VARIABLE

# ZMTP 3.0's greeting: signature, version, mechanism, role and padding.
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_MECHANISM = slice(12, 32)


def explain_refusal(address: Address, has_secret: bool) -> str | None:
    """What is wrong with our secret, or None if no ZeroMQ server is there to object to it."""
    mechanism = _mechanism_of(address)
    fix = f"set {SECRET_VARIABLE} or pass --secret-file"
    if mechanism == b"CURVE" and has_secret:
        return f"wrong secret: {address} holds a different one; {fix} with the same secret"
    if mechanism == b"CURVE":
        return f"{address} requires a secret; {fix}"
    if mechanism == b"NULL" and has_secret:
        return f"{address} runs without a secret but this side has one; give it to both or neither"
    return None


def _mechanism_of(address: Address) -> bytes | None:
    family = socket.AF_INET6 if address.is_ipv6 else socket.AF_INET
    try:
        with socket.socket(socket.AF_UNIX if address.path else family) as probe:
            probe.settimeout(1.0)
            probe.connect(address.path or (address.host, address.port))
            # The server answers each part of the greeting; a whole one would make it hang up.
            probe.sendall(_GREETING[: _MECHANISM.start])
            with probe.makefile("rb") as stream:
                greeting = stream.read(_MECHANISM.stop)
    except OSError:
        return None
    return greeting[_MECHANISM].rstrip(b"\0") if greeting[:1] == b"\xff" else None
