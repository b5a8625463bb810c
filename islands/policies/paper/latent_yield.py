"""The Yielory of Nair, Mathew and Nair: a store of yielons that the trend in credit squeezes."""

import math
from collections import deque
from numbers import Integral, Real

from yielory.protocol.errors import InputError


def check_number(name: str, value: object, low: float, high: float = math.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low <= number <= high and math.isfinite(number):
            return number
    wanted = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise InputError(f"{name} must be a finite number {wanted}, not {value!r}")


class Yielory:
    """Eq. 2 and 3, for the algorithm that is running now."""

    def __init__(self, y_max: float, y_min: float, y_initial: float, window: int) -> None:
        self.y_max = check_number("y_max", y_max, 0)
        self.y_min = check_number("y_min", y_min, 0)
        self.y_initial = check_number("y_initial", y_initial, 0)
        # Eq. 3 multiplies, so a Yielory that starts empty could never fill.
        if not (self.y_min <= self.y_initial <= self.y_max and self.y_initial > 0):
            raise InputError(
                "y_initial must be positive and lie from y_min to y_max, but they are "
                f"{y_initial:g}, {y_min:g} and {y_max:g}"
            )
        if not isinstance(window, Integral) or not 2 <= window <= 1_000_000:
            raise InputError(f"window must be a whole number from 2 to 1,000,000, not {window!r}")
        self.credits: deque[float] = deque(maxlen=int(window))
        self.level: float = self.y_initial

    @property
    def squeeze(self) -> float | None:
        """Eq. 2, whose sum of differences telescopes. None until there is a difference."""
        if len(self.credits) < 2:
            return None
        return (self.credits[-1] - self.credits[0]) / (len(self.credits) - 1)

    @property
    def is_low(self) -> bool:
        return self.level < self.y_min

    def charge(self, rate: float) -> None:
        """Eq. 3: the rate is the squeeze in 3a, and p in 3b."""
        self.level = min(max(self.level + rate * self.level / self.y_max, 0.0), self.y_max)

    def reset(self) -> None:
        self.level = self.y_initial
        self.credits.clear()
