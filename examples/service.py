"""An asyncio service with three back ends. The fastest slows down for a while, then recovers.

python examples/service.py
"""

import asyncio
from collections import Counter

import yielory

DELAYS = {"cache": 0.002, "replica": 0.015, "archive": 0.04}  # seconds
CLIENTS, REQUESTS = 8, 100  # each, in every phase
ports: dict[str, int] = {}


async def start_back_end(name: str) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        key = await reader.readline()
        await asyncio.sleep(DELAYS[name])
        writer.write(name.encode() + b" " + key)
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1")
    ports[name] = server.sockets[0].getsockname()[1]
    return server


async def request(name: str, key: str) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", ports[name])
    try:
        writer.write(f"{key}\n".encode())
        return (await reader.readline()).decode()
    finally:
        writer.close()


# An attempt that takes too much of the timeout is cancelled, and another back end gets the key.
@yielory.choose(timeout=5, features=False)
async def fetch(key: str) -> str:
    return await request("archive", key)


@fetch.register
async def from_replica(key: str) -> str:
    return await request("replica", key)


@fetch.register
async def from_cache(key: str) -> str:
    return await request("cache", key)


async def client() -> list[str]:
    return [(await fetch(f"key-{number}")).split()[0] for number in range(REQUESTS)]


async def main() -> None:
    servers = [await start_back_end(name) for name in DELAYS]
    for phase, delay in (("healthy", 0.002), ("degraded", 0.06), ("recovered", 0.002)):
        DELAYS["cache"] = delay
        answers = await asyncio.gather(*(client() for _ in range(CLIENTS)))
        served = Counter(name for names in answers for name in names)
        print(f"{phase}: {', '.join(f'{name} {count}' for name, count in served.most_common())}")
    for server in servers:
        server.close()


if __name__ == "__main__":
    asyncio.run(main())
