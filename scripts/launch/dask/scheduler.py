"""The launcher's connection to Dask."""

import contextlib
import logging
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from yielory.protocol.addresses import Address
from yielory.protocol.errors import InputError, UnreachableError

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_GATHER_SECONDS = 1.0


@contextlib.contextmanager
def connect(scheduler: str) -> Iterator["Client"]:
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` writes."""
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError(
            "--dask needs Dask: install Yielory with its extra, as in `pip install '.[dask]'`"
        ) from None
    # Its complaints come back as errors, which are told in one line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    is_file = scheduler.lower().endswith(".json")
    if is_file and not Path(scheduler).is_file():
        raise InputError(f"the scheduler file {scheduler} does not exist")
    try:
        if not is_file:  # a client that fails on its address takes 20 s to close
            get_address_host_port(scheduler)
        client = Client(
            None if is_file else scheduler,
            scheduler_file=scheduler if is_file else None,
            timeout=_CONNECT_SECONDS,
            set_as_default=False,
        )
    except OSError:
        raise UnreachableError(f"no Dask scheduler answers at {scheduler}") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot use the Dask scheduler {scheduler!r}: {error}") from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=2)


def await_workers(client: "Client") -> int:
    """How many there are, once there are any."""
    if not client.nthreads():
        client.wait_for_workers(1)
        time.sleep(_GATHER_SECONDS)  # those that were started together
    return max(1, len(client.nthreads()))


def as_workers_see_it(bound: str, client: "Client") -> str:
    """For a wildcard, this machine's address on the network that leads to the scheduler."""
    address = Address.parse(bound)
    if address == address.from_this_machine():
        return bound
    assert client.scheduler is not None
    scheduler = Address.parse(str(client.scheduler.address).rpartition("://")[2]).resolved()
    if scheduler.is_local or (scheduler.is_ipv6 and not address.is_ipv6):
        return str(Address(socket.gethostname(), address.port))
    family = socket.AF_INET6 if scheduler.is_ipv6 else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((scheduler.host, scheduler.port))  # sends nothing
        return str(Address(probe.getsockname()[0], address.port))
