"""A worker's copies of the caller's objects. `mirror.py` is the caller's side."""

import functools
import operator
import pickle
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, count, islice
from types import CellType, FunctionType, ModuleType
from typing import Any

from yielory.islands.execution.isolation import contents, origins
from yielory.islands.execution.isolation.channel import (
    CODE,
    PLAIN,
    Packer,
    Parts,
    SharingPacker,
    pack,
    unpack,
)
from yielory.islands.execution.isolation.contents import (
    ENTRIES,
    ITEMS,
    KINDS,
    Edit,
    Scope,
    Watch,
    apply_all,
    changed_among,
)


class Arguments:
    """The mutable objects in a call's arguments, as they were before it.

    There may be millions of lists and dictionaries, so those are copied and compared all at once.
    """

    def __init__(self, lists: list[Any], dicts: list[Any], others: list[Any]) -> None:
        self.objects = [*lists, *dicts, *(it for it, _ in others)] if others else lists + dicts
        self._lists, self._dicts = lists, dicts
        self._sizes, self._items = [*map(len, lists + dicts)], list(self._flat())
        self._watches = [Watch(it, KINDS[k], KINDS[k].read(it)) for it, ks in others for k in ks]

    def changed(self) -> list[Watch]:
        watches = self._watches
        is_resized = self._sizes != [*map(len, self._lists + self._dicts)]
        if is_resized or not all(map(operator.is_, self._flat(), self._items)):
            items, sizes = iter(self._items), iter(self._sizes)
            watches = watches + [
                Watch(it, ITEMS, [*islice(items, next(sizes))]) for it in self._lists
            ]
            keys = [[*islice(items, size)] for size in sizes]
            for it, its_keys in zip(self._dicts, keys, strict=True):
                watches.append(Watch(it, ENTRIES, dict(zip(its_keys, items, strict=False))))
        return changed_among(watches)

    def _flat(self) -> Iterator[Any]:
        return chain.from_iterable(chain(self._lists, self._dicts, map(dict.values, self._dicts)))


class Replica:
    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # by `id` in this process
        self._watches: dict[tuple[int, contents.Contents], Watch] = {}

    def update(self, packed: Parts) -> None:
        new, kept, watched, edits = unpack(packed, self.objects)
        self.objects = {
            number: new[number] if number in new else self.objects[number] for number in kept
        }
        self._numbers = {id(it): number for number, it in self.objects.items()}
        apply_all(edits)
        old, self._watches = self._watches, {}
        for number, index in watched:
            it, kind = self.objects[number], KINDS[index]
            watch = old.get((number, kind))
            is_current = watch is not None and kind.is_same(it, watch.seen)
            self._watches[number, kind] = (
                watch if watch and is_current else Watch(it, kind, kind.read(it))
            )

    def reply(self, seconds: float, value: Any, lent: Arguments) -> Parts:
        """The value as it is now, and apart from it what was written, which is then undone.

        If there are both, the first part is the number of parts that the value takes.
        """
        written, arguments = changed_among(self._watches.values()), lent.changed()
        if not written and not arguments and type(value) in PLAIN:
            return [pickle.dumps((seconds, value, "", None), 5)]
        numbers = self._numbers | dict(zip(map(id, lent.objects), count(-1, -1), strict=False))
        packer = self.packer()
        parts = packer.pack((seconds, value, "", None))
        if written:  # large buffers are sent from where they are
            parts = [parts[0], *(memoryview(bytes(part)) for part in parts[1:])]
        met = numbers.keys() & packer.memo.copy().keys()
        holds_ours = any(not isinstance(self.objects.get(numbers[i]), CODE) for i in met)
        refusal, edits = "", self._undo(written, numbers)
        for watch in arguments:
            try:
                edits.append(_edit(watch, watch.kind.read(watch.it)))
            except Exception as error:
                refusal = f"{type(watch.it).__name__}: {error}"
        if not (edits or refusal or holds_ours):
            return parts
        try:
            writes = SharingPacker(numbers).pack((refusal, edits, *[value] * holds_ours))
        except Exception as error:
            writes = pack((str(error), ()))
        return [pickle.dumps(len(parts)), *(memoryview(part) for part in parts + writes)]

    def packer(self) -> Packer:
        return Packer(self._numbers)

    def undo(self) -> None:
        self._undo(changed_among(self._watches.values()), self._numbers)

    def _undo(self, written: list[Watch], numbers: Mapping[int, int]) -> list[Edit]:
        """What cannot be sent or undone stays, such as a connection opened on first use."""
        edits = []
        for watch in written:
            it, kind = watch.it, watch.kind
            try:
                now = kind.read(it)
                edit = _edit(watch, now)
                if not _can_send(edit, numbers):
                    if not isinstance(watch.seen, dict):
                        raise contents.UnwritableError
                    removed, changed = edit[2]
                    local = {k: v for k, v in changed.items() if not _can_send(v, numbers)}
                    watch.seen = watch.seen | local
                    edit = (
                        *edit[:2],
                        (removed, {k: v for k, v in changed.items() if k not in local}),
                    )
                kind.apply(it, kind.edit(now, watch.seen))
                edits.append(edit)
            except Exception:
                pass
            try:
                watch.seen = kind.read(it)
            except Exception:
                self._watches = {key: w for key, w in self._watches.items() if w is not watch}
        return edits


class OwnSelector:
    """In a worker, the selector whose function is running. A recursive call stays here."""

    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


OWN_SELECTOR = OwnSelector()


def own_selector() -> OwnSelector:
    return OWN_SELECTOR


def _edit(watch: Watch, now: Any) -> Edit:
    return KINDS.index(watch.kind), watch.it, watch.kind.edit(watch.seen, now)


def _can_send(value: Any, numbers: Mapping[int, int]) -> bool:
    try:
        SharingPacker(numbers, _refuse_resources).pack(value)
    except Exception:
        return False
    return True


def _refuse_resources(it: Any) -> None:
    if contents.is_resource(it):
        raise contents.UnwritableError


def make_scope(facts: dict[str, Any], is_imported: bool) -> Scope:
    if is_imported:
        module = origins.imported(facts["__name__"])
    else:
        module = ModuleType(str(facts["__name__"]))
        vars(module).update(facts, __builtins__=__builtins__)
    return Scope(vars(module), module)


def make_function(code: Any, scope: Scope, name: str, cells: Any) -> FunctionType:
    return FunctionType(code, scope.namespace, name, None, cells)


def fill_function(it: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    set_attributes(it, state[0])
    it.__globals__.update(state[1])


def make_cell() -> CellType:
    return CellType()


def make_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def set_attributes(it: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(it, name, value)
