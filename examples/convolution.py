"""Beat scipy.signal.convolve by learning, on this machine, which method suits which sizes.

python examples/convolution.py
"""

import time

import numpy as np
from scipy import signal

from yielory import Selector


def learning_convolve() -> Selector:
    return Selector(
        {"direct": np.convolve, "fft": signal.fftconvolve, "overlap_add": signal.oaconvolve}
    )


def signals_and_filters(count: int, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """Signals of 256 to 131,072 samples, and filters of 4 to 8,192."""
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal(1 << 17)
    lengths = 2 ** rng.uniform(8, 17, count)
    taps = 2 ** rng.uniform(2, np.log2(np.minimum(lengths, 8192)))
    return [(noise[: int(n)], noise[-int(m) :]) for n, m in zip(lengths, taps, strict=True)]


if __name__ == "__main__":
    convolve, work = learning_convolve(), signals_and_filters(3000)
    for name, function in (("scipy.signal.convolve", signal.convolve), ("Yielory", convolve)):
        started = time.perf_counter()
        for a, b in work:
            function(a, b)
        print(f"{name}: {time.perf_counter() - started:.2f} s")
    for n, m in ((1000, 16), (100_000, 1000), (8000, 6000)):
        beliefs = convolve.explain({"a.shape[0]": n, "v.shape[0]": m})
        print(f"{n:,} by {m:,}: {beliefs['best']}")
