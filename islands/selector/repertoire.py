"""The algorithms that an island holds, and those that it could import."""

from collections.abc import Iterable, Mapping

from yielory.islands.execution.run import Algorithm, check_algorithms
from yielory.protocol.errors import InputError


class Repertoire:
    """Names travel and code does not: importing an algorithm takes it from the local catalogue."""

    def __init__(
        self,
        algorithms: Mapping[str, Algorithm] | Iterable[str],
        held: Iterable[str] | None = None,
    ) -> None:
        self.runnable = isinstance(algorithms, Mapping)
        self.catalogue: dict[str, Algorithm | None]
        if isinstance(algorithms, Mapping):
            self.catalogue = dict(algorithms)
        else:
            names = list(algorithms)
            if isinstance(algorithms, str) or not all(isinstance(name, str) for name in names):
                raise InputError("give a mapping from names to functions, or a list of names")
            self.catalogue = dict.fromkeys(names)
            if len(self.catalogue) < len(names):
                raise InputError("an algorithm's name is listed twice")
        check_algorithms(self.catalogue, self.runnable)
        self._held = dict.fromkeys(self.catalogue if held is None else held)
        if not self._held:
            raise InputError("a repertoire needs at least one algorithm")
        for name in self._held:
            self._require(name)
        self.retired: frozenset[str] = frozenset()

    @property
    def held(self) -> list[str]:
        """Never empty: the work must go on even if all that it holds is retired."""
        active = [name for name in self.catalogue if name not in self.retired]
        return [name for name in active if name in self._held] or active or list(self._held)

    @property
    def functions(self) -> dict[str, Algorithm]:
        return {name: code for name, code in self.catalogue.items() if code is not None}

    @property
    def importable(self) -> list[str]:
        unavailable = self.retired.union(self.held)
        return [name for name in self.catalogue if name not in unavailable]

    def add(self, name: str, algorithm: Algorithm | None) -> None:
        if name in self.catalogue:
            if name in self._held or algorithm is not None:
                raise InputError(f"there is already an algorithm called {name!r}")
        else:
            if algorithm is not None and not self.runnable:
                raise InputError("this selector was given names only, so it takes no function")
            check_algorithms({**self.catalogue, name: algorithm}, self.runnable)
            self.catalogue[name] = algorithm
        self._held[name] = None

    def remove(self, name: str) -> None:
        self._require(name)
        if list(self._held) == [name]:
            raise InputError(f"cannot remove {name!r}: it is the only algorithm left")
        del self.catalogue[name]
        self._held.pop(name, None)

    def _require(self, name: str) -> None:
        if name not in self.catalogue:
            known = ", ".join(self.catalogue)
            raise InputError(f"there is no algorithm called {name!r}; there are: {known}")
