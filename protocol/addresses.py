"""Addresses as users type them, checked and put in ZeroMQ's form."""

import contextlib
import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from yielory.protocol.errors import AddressError

DEFAULT_CIA = "tcp://127.0.0.1:7460"
DEFAULT_KERNELS = "tcp://127.0.0.1:7461"
_PROBE_SECONDS = 0.5


@dataclass(frozen=True)
class Address:
    """A host and port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        scheme, _, place = text.strip().rpartition("://")
        if scheme.lower() == "ipc" and place:
            return cls(path=place)
        if place.endswith(":*"):
            place = place[:-1] + "0"
        try:
            parts = urlsplit(f"//{place}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if scheme.lower() not in ("", "tcp") or not host or port is None:
            raise AddressError(
                f"{text!r} is not an address: write host:port, tcp://host:port, "
                "[IPv6 address]:port or ipc://path"
            )
        return cls("0.0.0.0" if host == "*" else host, port)

    def __str__(self) -> str:
        if self.path:
            return f"ipc://{self.path}"
        return (
            f"tcp://[{self.host}]:{self.port}" if self.is_ipv6 else f"tcp://{self.host}:{self.port}"
        )

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    def resolved(self) -> "Address":
        """The numeric address. IPv4 is preferred where a name has both."""
        return self._lookup()[0]

    def first_listening(self) -> "Address":
        """The numeric address. If a name has several, the first where a server listens."""
        places = self._lookup()
        for place in places if len(places) > 1 else ():
            with contextlib.suppress(OSError):
                socket.create_connection((place.host, place.port), _PROBE_SECONDS).close()
                return place
        return places[0]

    def _lookup(self) -> list["Address"]:
        if self.path:
            return [self]
        try:
            found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise AddressError(f"cannot resolve the host name {self.host!r}: {error}") from None
        places = dict.fromkeys(Address(str(entry[4][0]), self.port) for entry in found)
        return sorted(places, key=lambda place: place.is_ipv6)

    def from_this_machine(self) -> "Address":
        """Where to connect, if this is where a local server listens."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return Address(host, self.port, self.path)

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        return bool(self.path) or ipaddress.ip_address(self.resolved().host).is_loopback
