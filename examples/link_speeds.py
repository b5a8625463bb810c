"""Three islands compress the same kind of data, for links of very different speeds.

They share what they learn, yet each ends on the codec that suits its own link. The codecs really
run; the time to send is worked out from the size.

    python examples/link_speeds.py
"""

import bz2
import zlib
from collections import Counter

import numpy as np

from yielory import LocalCIA, Selector

CODECS = {"none": bytes, "zlib": lambda data: zlib.compress(data, 1), "bz2": bz2.compress}
BITS_PER_SECOND = {"satellite": 250e3, "broadband": 50e6, "datacentre": 25e9}


def log_file(rng):
    requests = rng.zipf(1.5, (rng.integers(300, 900), 3)) % 250
    line = "10.0.0.{} GET /shop/items/{}/reviews HTTP/1.1 200 {} Mozilla/5.0\n"
    return "".join(line.format(*request) for request in requests.tolist()).encode()


def island(link, cia):
    return Selector(
        CODECS,
        features=lambda data: [len(data)],
        cost=lambda run: run.seconds + 8 * len(run.value) / BITS_PER_SECOND[link],
        cia=cia,
        name=link,
    )


rng, cia = np.random.default_rng(0), LocalCIA()
islands = {link: island(link, cia) for link in BITS_PER_SECOND}
chosen = {link: [] for link in islands}
for _ in range(200):
    for link, compress in islands.items():
        chosen[link].append(compress.solve((log_file(rng),)).winner.algorithm)
        compress.sync()

for link, codecs in chosen.items():
    codec, times = Counter(codecs[-100:]).most_common(1)[0]
    print(f"{link}: {codec}, for {times} of the last 100 files")
