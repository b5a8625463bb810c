"""A walled square with random round obstacles, simulated by pymunk."""

import math
from typing import NamedTuple

import numpy as np

from yielory.islands.tasks.robot.world import (
    AXLE,
    DIAMETER,
    SENSOR_BEARINGS,
    SENSOR_RANGE,
    TOP_WHEEL_SPEED,
    WHEEL_RADIUS,
)
from yielory.protocol.errors import YieloryError

try:
    import pymunk
except ImportError as error:
    raise YieloryError("the simulated robot needs pymunk: pip install 'yielory[robot]'") from error

SIDE = 1.0
OBSTACLE_COUNTS = (6, 10)
OBSTACLE_RADII = (0.04, 0.08)
MIN_GAP = 1.3 * DIAMETER  # between any two things, so that the robot is never shut in
RADIUS = DIAMETER / 2
STRIDE = 0.005  # how far a wheel may roll in one step of the physics, when precision matters
WALL = 0.05  # half its thickness

_NOT_THE_ROBOT = pymunk.ShapeFilter(group=1)
_RAYS = [(math.cos(bearing), math.sin(bearing)) for bearing in SENSOR_BEARINGS]


class Obstacle(NamedTuple):
    x: float
    y: float
    radius: float


def random_obstacles(rng: np.random.Generator) -> list[Obstacle]:
    """Obstacles that leave the centre free for the robot to start in."""
    placed = [Obstacle(SIDE / 2, SIDE / 2, 0.0)]
    wanted = rng.integers(*OBSTACLE_COUNTS, endpoint=True)
    for _ in range(2_000):
        radius = rng.uniform(*OBSTACLE_RADII)
        x, y = rng.uniform(radius + MIN_GAP, SIDE - radius - MIN_GAP, 2).tolist()
        if all(math.dist((x, y), other[:2]) > radius + other.radius + MIN_GAP for other in placed):
            placed.append(Obstacle(x, y, radius))
            if len(placed) > wanted:
                break
    return placed[1:]


class Arena:
    """A `World`. The wheels do not slip, and stall for the rest of an action on contact."""

    def __init__(self, obstacles: list[Obstacle], heading: float = 0.0) -> None:
        self.obstacles = obstacles
        self._space = space = pymunk.Space()
        space.collision_slop = 1e-4
        space.collision_bias = 0.0  # undo an overlap in one step
        ground = space.static_body
        low, high = -WALL, SIDE + WALL
        corners = [(low, low), (high, low), (high, high), (low, high)]
        space.add(*(pymunk.Segment(ground, corners[i - 1], corners[i], WALL) for i in range(4)))
        space.add(*(pymunk.Circle(ground, radius, (x, y)) for x, y, radius in obstacles))
        self._body = pymunk.Body()
        self._body.position, self._body.angle = (SIDE / 2, SIDE / 2), heading
        shell = pymunk.Circle(self._body, RADIUS)
        shell.mass, shell.filter = 0.15, _NOT_THE_ROBOT
        space.add(self._body, shell)
        self._update_position()

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Arena":
        return cls(random_obstacles(rng), rng.uniform(0, math.tau))

    def position(self) -> tuple[float, float]:
        return self._position

    def drive(self, left: float, right: float, seconds: float) -> bool:
        left, right = (
            WHEEL_RADIUS * max(-TOP_WHEEL_SPEED, min(wheel, TOP_WHEEL_SPEED))
            for wheel in (left, right)
        )
        speed, spin = (left + right) / 2, (right - left) / AXLE
        body = self._body
        if speed == 0:  # a round body that turns on the spot meets nothing new
            body.angle += spin * seconds
            return False
        while seconds > 0:
            # A straight run can cross all the free space around the robot in one step.
            stride = STRIDE if spin else max(STRIDE, self._clearance)
            step = min(seconds, stride / max(abs(left), abs(right)))
            heading = body.angle + spin * step / 2
            body.velocity = speed * math.cos(heading), speed * math.sin(heading)
            body.angular_velocity = spin
            self._space.step(step)
            seconds -= step
            self._update_position()
            if self._clearance <= 0:
                body.velocity, body.angular_velocity = (0, 0), 0
                self._space.step(step)  # the solver pushes the robot back to the surface
                self._update_position()
                return True
        return False

    def sense(self) -> list[float]:
        if self._clearance >= SENSOR_RANGE:
            return [SENSOR_RANGE] * len(_RAYS)
        centre = x, y = self._position
        reach, heading = RADIUS + SENSOR_RANGE, self._body.angle
        cos, sin = reach * math.cos(heading), reach * math.sin(heading)
        distances = []
        for ahead, aside in _RAYS:
            tip = x + ahead * cos - aside * sin, y + ahead * sin + aside * cos
            hit = self._space.segment_query_first(centre, tip, 0, _NOT_THE_ROBOT)
            distances.append(max(hit.alpha * reach - RADIUS, 0.0) if hit else SENSOR_RANGE)
        return distances

    def _update_position(self) -> None:
        x, y = self._body.position
        self._position = x, y
        nearest = self._space.point_query_nearest((x, y), RADIUS + SENSOR_RANGE, _NOT_THE_ROBOT)
        self._clearance = nearest.distance - RADIUS if nearest else SENSOR_RANGE
