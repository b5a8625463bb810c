"""The algorithms that an island holds, and those that it could import."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from yielory.islands.execution.run import Algorithm, Kind, check_algorithms
from yielory.protocol.errors import InputError

Algorithms = Mapping[str, Algorithm] | Iterable[Callable[..., Any]] | Iterable[str]
Predicate = Callable[..., object]  # of a call's arguments
When = Mapping[str, Predicate] | None


class Repertoire:
    """Names travel and code does not: importing an algorithm takes it from the local catalogue."""

    def __init__(
        self,
        algorithms: Algorithms,
        held: Iterable[str] | None = None,
        when: When = None,
    ) -> None:
        self.catalogue = _catalogue(algorithms)
        self.is_mapping = isinstance(algorithms, Mapping)
        self.runnable = self.is_mapping or any(map(callable, self.catalogue.values()))
        check_algorithms(self.catalogue, self.runnable)
        self.kind = Kind.of(next(iter(self.catalogue.values())))
        self.when: dict[str, Predicate] = {}
        for name, algorithm in self.catalogue.items():
            self._check_kind(name, algorithm)
        if not isinstance(when, Mapping | None):
            raise InputError(f"when must be a mapping from names to functions, not {when!r}")
        for name, predicate in (when or {}).items():
            self.require(name)
            self.when[name] = self._checked(name, predicate)
        self._held = dict.fromkeys(self.catalogue if held is None else held)
        if not self._held:
            raise InputError("a repertoire needs at least one algorithm")
        for name in self._held:
            self.require(name)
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

    def excluded(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[str]:
        """The algorithms that do not apply to a call. It needs no lock."""
        return [name for name, applies in self.when.items() if not applies(*args, **kwargs)]

    def others(self, among: Iterable[str]) -> list[str]:
        if isinstance(among, str) or not isinstance(among, Iterable):
            raise InputError(f"among must be a list of names, not {among!r}")
        for name in (among := set(among)):
            self.require(name)
        return [name for name in self.catalogue if name not in among]

    def add(self, name: str, algorithm: Algorithm | None, when: Predicate | None = None) -> None:
        predicates = self.when if when is None else {**self.when, name: self._checked(name, when)}
        if name in self.catalogue:
            if name in self._held or algorithm is not None:
                raise InputError(f"there is already an algorithm called {name!r}")
        else:
            if algorithm is not None and not self.runnable:
                raise InputError("this selector was given names only, so it takes no function")
            check_algorithms({**self.catalogue, name: algorithm}, self.runnable)
            self._check_kind(name, algorithm)
        self.when = predicates
        self.catalogue.setdefault(name, algorithm)
        self._held[name] = None

    def remove(self, name: str) -> None:
        self.require(name)
        if list(self._held) == [name]:
            raise InputError(f"cannot remove {name!r}: it is the only algorithm left")
        del self.catalogue[name]
        self._held.pop(name, None)
        self.when = {other: when for other, when in self.when.items() if other != name}

    def require(self, name: str) -> None:
        if name not in self.catalogue:
            known = ", ".join(self.catalogue)
            raise InputError(f"there is no algorithm called {name!r}; there are: {known}")

    def _check_kind(self, name: str, algorithm: Algorithm | None) -> None:
        first, function = next(iter(self.catalogue.items()))
        if (kind := Kind.of(algorithm)) not in (self.kind, Kind.of(function)):
            raise InputError(
                f"{name!r} is {kind.value}, but {first!r} is {self.kind.value}; they cannot be "
                "mixed. An `async def` can run a plain function with asyncio.to_thread."
            )

    def _checked(self, name: str, predicate: Predicate) -> Predicate:
        if not self.runnable:
            raise InputError("when is for functions; with names, use ask(features, among=...)")
        if not callable(predicate) or Kind.of(predicate) is not Kind.PLAIN:
            raise InputError(f"when for {name!r} must be a plain function, not {predicate!r}")
        return predicate


def name_of(function: object) -> str:
    if not isinstance(name := getattr(function, "__name__", None), str):
        raise InputError(f"{function!r} has no __name__, so give it a name")
    return name


def _catalogue(algorithms: Algorithms) -> dict[str, Algorithm | None]:
    if isinstance(algorithms, Mapping):
        return dict(algorithms)
    listed: list[Any] = list(algorithms) if isinstance(algorithms, Iterable) else [None]
    if isinstance(algorithms, str) or not (
        all(isinstance(name, str) for name in listed) or all(map(callable, listed))
    ):
        raise InputError(
            "give a list of functions, a mapping from names to functions, or a list of names"
        )
    pairs = [(it, None) if isinstance(it, str) else (name_of(it), it) for it in listed]
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            advice = "; give a mapping from names to functions" if pairs[0][1] else ""
            raise InputError(f"the name {name!r} is listed twice{advice}")
    return dict(pairs)
