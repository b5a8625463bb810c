"""One attempt that a selector has asked for."""

from collections.abc import Sequence

from yielory.islands.policies import Attempt


class Choice:
    """Run `algorithm` for at most `limit` seconds (None: no limit), then `tell` the selector."""

    __slots__ = (
        "__weakref__", "algorithm", "earlier", "features", "limit", "owner", "reason", "switched",
    )  # fmt: skip

    def __init__(
        self,
        algorithm: str,
        limit: float | None,
        reason: str,
        owner: object,
        features: Sequence[float],
        switched: bool,
        earlier: tuple[Attempt, ...] = (),
    ) -> None:
        self.algorithm = algorithm
        self.limit = limit
        self.reason = reason
        self.owner = owner  # None once it has been told
        self.features = features
        self.switched = switched  # the episode's first choice differed from the one before
        self.earlier = earlier  # attempts on the same instance

    def __repr__(self) -> str:
        return f"Choice({self.algorithm!r}, limit={self.limit!r}, reason={self.reason!r})"
