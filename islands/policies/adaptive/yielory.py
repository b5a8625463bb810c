"""The Yielory: an island changes algorithm on accumulated evidence, never by reflex."""

FULL = 100.0
_FASTEST_REFILL = 0.25  # of the capacity, in one episode


class SwitchYielory:
    """It drains while a rival looks better than the incumbent, and fills while none does."""

    def __init__(self) -> None:
        self.yielons = FULL

    def holds(self, shortfall: float, capacity: float) -> bool:
        """Whether the incumbent stays, though it looks this much worse than its best rival.

        A full Yielory puts up with a total shortfall of `capacity`. An empty one is refilled for
        the successor.
        """
        left = self.yielons - FULL * max(shortfall / capacity, -_FASTEST_REFILL)
        self.yielons = left if 0 < left < FULL else FULL
        return left > 0
