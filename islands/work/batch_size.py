"""How many instances to take at a time."""


class BatchSizer:
    """Aims at batches of `seconds`. They start with one instance, and at most double."""

    def __init__(self, seconds: float, largest: int) -> None:
        self.size = 1
        self._seconds, self._largest = seconds, largest

    def update(self, done: int, seconds: float) -> None:
        fitting = self._seconds * done / max(seconds, 1e-9)
        self.size = max(1, int(min(fitting, 2 * self.size, self._largest)))
