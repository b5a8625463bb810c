"""The robot's body, and the interface to a simulator or a real robot. Units are SI."""

from collections.abc import Sequence
from typing import Protocol

# An e-puck.
DIAMETER = 0.071
AXLE = 0.052
WHEEL_RADIUS = 0.0205
TOP_WHEEL_SPEED = 6.28  # rad/s
SENSOR_RANGE = 0.07  # from the rim
# Anticlockwise from straight ahead, in the order of the e-puck's ps0 to ps7.
SENSOR_BEARINGS = (-0.30, -0.80, -1.57, -2.64, 2.64, 1.57, 0.80, 0.30)


class World(Protocol):
    """One robot among obstacles."""

    def drive(self, left: float, right: float, seconds: float) -> bool:
        """Turn the wheels at these speeds, in rad/s. True if the robot ran into something."""

    def sense(self) -> Sequence[float]:
        """The free distance along each of `SENSOR_BEARINGS`, at most `SENSOR_RANGE`."""

    def position(self) -> tuple[float, float]:
        """Where it is. Only differences over five seconds count, so odometry will do."""
