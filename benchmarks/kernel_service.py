"""What the kernel service adds to the library's time. Prints Markdown tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from yielory.kernels import KernelClient, select
from yielory.protocol.security import SECRET_VARIABLE, Secret

SIZES = (1_000, 100_000, 1_000_000)
UPLOADED = 10_000_000


@contextmanager
def service(bind: str, encrypted: bool, folder: str) -> Iterator[KernelClient]:
    os.environ[SECRET_VARIABLE] = Secret.generate().reveal() if encrypted else ""
    command = [sys.executable, "-m", "yielory.scripts.cli", "kernels", f"--bind={bind}"]
    command.append(f"--table={folder}/table.json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            with KernelClient(process.stdout.readline().removeprefix("listening on ")) as client:
                yield client
        finally:
            process.terminate()


def timings(call: Callable[[], object], count: int) -> list[float]:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times


def added_microseconds(client: KernelClient, size: int) -> float:
    """The median round trip, less the library's median on the same array, in alternate bursts."""
    a = np.random.default_rng(size).random(size)
    handle = client.put(a)
    here, there = partial(select, a, size // 2), partial(client.select, handle, size // 2)
    assert here() == there()
    local, remote = [], []
    for _ in range(30):
        local += timings(here, 100)
        remote += timings(there, 100)
    client.release(handle)
    return 1e6 * (statistics.median(remote) - statistics.median(local))


def upload_milliseconds(address: str, mapped: bool) -> float:
    a = np.random.default_rng(0).random(UPLOADED)
    client = KernelClient(address, share_memory=mapped)
    times = []
    for _ in range(5):
        began = time.perf_counter()
        handle = client.put(a)
        times.append(time.perf_counter() - began)
        assert handle.mapped == mapped
        client.release(handle)
    return 1e3 * statistics.median(times)


def main() -> None:
    columns = [f"Added µs, n = {size:,}" for size in SIZES] + ["80 MB mapped, ms", "80 MB sent, ms"]
    print(f"| Connection | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    with tempfile.TemporaryDirectory() as folder:
        for name, bind in (("ipc", f"ipc://{folder}/kernels"), ("tcp", "127.0.0.1:0")):
            for encrypted in (False, True):
                with service(bind, encrypted, folder) as client:
                    cells = [added_microseconds(client, size) for size in SIZES]
                    cells += [
                        upload_milliseconds(client.address, mapped) for mapped in (True, False)
                    ]
                label = f"{name}, with a secret" if encrypted else name
                print(f"| {label} | {' | '.join(f'{cell:.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
