"""What the package's CI runs before it builds a wheel, with `learned.state` in it.

SMALLEST_LEARN=1 python examples/shipping/learn.py
"""

import random

from smallest import smallest

rng = random.Random(0)
lists = [[rng.random() for _ in range(round(10 ** rng.uniform(1, 4)))] for _ in range(100)]
with smallest:
    for _ in range(5000):
        values = rng.choice(lists)
        smallest(values, round(len(values) ** rng.random()))
