"""`@yielory.choose`, which is to a selector what `functools.singledispatch` is to a type switch."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from yielory.islands.selector.options import Keywords
from yielory.islands.selector.repertoire import Predicate, name_of
from yielory.islands.selector.selector import Selector

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator:
    def __init__(self, when: Predicate | None, keywords: Keywords) -> None:
        self._when, self._keywords = when, keywords

    def __call__(self, function: Callable[P, R], /) -> Selector[P, R]:
        if not callable(function):
            raise TypeError(f"choose takes a function or only keywords, not {function!r}")
        when = {name_of(function): self._when} if callable(self._when) else self._when
        return Selector([function], when=when, **(self._keywords | {"start_on_first_use": True}))


@overload
def choose(
    function: Callable[P, R], /, *, when: Predicate | None = None, **keywords: Unpack[Keywords]
) -> Selector[P, R]: ...
@overload
def choose(*, when: Predicate | None = None, **keywords: Unpack[Keywords]) -> _Decorator: ...
def choose(
    function: Any = None, /, *, when: Predicate | None = None, **keywords: Unpack[Keywords]
) -> Any:
    """Makes a function the first algorithm of a `Selector`, whose `register` adds the others.

    The keywords are `Selector`'s, and `when` is this function's own predicate. No file is
    opened and no thread is started before the first use, so importing stays harmless.
    """
    decorator = _Decorator(when, keywords)
    return decorator if function is None else decorator(function)
