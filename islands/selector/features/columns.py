"""Features, as sequences, mappings or a call's arguments, put into fixed columns."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import hypot, nan
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from yielory.islands.policies import Experience
from yielory.islands.selector.features.arguments import (
    LARGEST,
    MAX_PARTS,
    NO_COLUMN,
    SHORT_STRING,
    ArgumentReader,
    Kind,
    finite,
)
from yielory.islands.selector.features.categories import digest, label
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_FEATURES, MAX_NAME_LENGTH, clip
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, positional_names, positional_width

MAX_CATEGORIES = 16  # for each feature
MAX_ARGUMENT_COLUMNS = 64
_KEPT_FOR_NUMBERS = 16  # of those, so that strings cannot crowd out a size that comes later
_MAX_LAYOUTS = 1024
_MAX_STEM = MAX_NAME_LENGTH // 2  # so that a category's name always starts with its feature's
_NAN, _ZERO, _ONE, _FIRST_NUMBER = range(4)  # places in the numbers that `read_call` collects

Layout = Callable[[list[float]], Sequence[float]]


class UnknownFeatureError(InputError):
    def __init__(self, name: str, names: Sequence[str]) -> None:
        known = clip(", ".join(names)) or "none"
        super().__init__(f"there is no feature called {name!r}; the known ones are: {known}")


class FeatureColumns:
    """A mapping may bring new names at any time; sequences must all be of one length.

    Columns are only ever appended. Whoever uses it holds `lock`, except for `read_call`.
    """

    def __init__(
        self, functions: Iterable[Any] = (), lock: "threading.RLock | None" = None
    ) -> None:
        """`functions` is not looked at before the first call, so it may be a live view."""
        self._arguments = ArgumentReader(functions)
        self._lock = lock or threading.RLock()
        self._keys: set[str] = set()  # the names that mappings have had
        self._has_had_sequences = False
        self.parameters: tuple[str, ...] | None = None  # the positional ones, once a call is read
        self.names = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @names.setter
    def names(self, names: tuple[str, ...]) -> None:
        # The caches go first, so that an interrupt cannot leave them stale.
        self._layouts: dict[tuple[Kind, ...], Layout] = {}
        self._categories: dict[str, list[int]] = {}
        self._columns: dict[Any, int] = {}  # by the user's own keys, for those with no categories
        self._one_hots: dict[tuple[Any, str], list[tuple[int, float]]] = {}  # by key and string
        self._width = -1  # of a sequence that is the whole row
        self._places: dict[str, int] = {}
        self._names = names

    def read(self, features: Any, learns: bool = True) -> list[float]:
        """Finite numbers, and NaN for what is missing. Only if it `learns` are columns added."""
        kind = type(features)
        if kind is not tuple and kind is not list:
            if kind is ndarray:
                features = features.ravel().tolist()
            elif kind is dict or isinstance(features, Mapping) or hasattr(features, "items"):
                return self._read_mapping(features, learns)
            elif isinstance(features, Real):
                features = [features]
            elif isinstance(features, str | bytes) or not hasattr(features, "__iter__"):
                raise InputError(f"features must be a sequence or a mapping: {features!r}")
            else:
                features = list(features)
        if len(features) == self._width:
            try:
                numbers = [*map(float, features)]
                # One test for all: the norm is small only if each is small and none is NaN.
                if hypot(*numbers) <= LARGEST:
                    return numbers
            except (TypeError, ValueError, OverflowError):
                pass
            try:
                return [*map(finite, features)]
            except (TypeError, ValueError):
                pass
        return self._read_sequence(features, learns) if features else []

    def read_call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Sequence[float]:
        """The row for a call's arguments. It takes the lock itself, for a new kind of call only."""
        numbers, strings = [nan, 0.0, 1.0], self._arguments.string_kinds
        kinds: tuple[Kind, ...] = ()
        keywords: tuple[str, ...] = ()
        if kwargs or len(args) > MAX_PARTS:
            keywords = tuple(kwargs)[:MAX_PARTS]
            args = args[:MAX_PARTS] + tuple(kwargs.values())[:MAX_PARTS]
        for value in args:
            # The commonest types are read in line, which saves two calls each.
            cls = type(value)
            if cls is ndarray:
                numbers += value.shape
                kinds += ((value.ndim, value.dtype),)
            elif (cls is int or cls is float) and -LARGEST <= value <= LARGEST:
                numbers.append(value)
                kinds += (None,)
            elif cls is str and len(value) <= SHORT_STRING and (kind := strings.get(value)):
                numbers.append(len(value))
                kinds += (kind,)
            else:
                kinds += (self._arguments.read(value, numbers),)
        key = (*kinds, keywords, ...) if keywords else kinds
        layout = self._layouts.get(key)
        if layout is None:
            with self._lock:
                layout = self._lay_out(kinds, keywords)
                self._layouts[key] = layout
        return layout(numbers)

    def experience(self, shared: Shared) -> Experience | None:
        """The CIA's pooled runs, with their features in this island's columns."""
        runs = shared.runs
        if not runs.size:
            return None
        rows, features = runs.rows, runs.features
        if runs.feature_names != self.names:
            if len({positional_width(self.names), positional_width(runs.feature_names)} - {0}) > 1:
                return None  # another task's; the CIA says so when it sees our runs
            names = tuple(dict.fromkeys(self.names + runs.feature_names))[:MAX_FEATURES]
            if names != self.names:
                self.names = names
            theirs = {name: column for column, name in enumerate(runs.feature_names)}
            padded = np.column_stack([features, np.full(len(rows), np.nan, FEATURE)])
            features = padded[:, [theirs.get(name, -1) for name in self.names]]
        return Experience(
            algorithms=runs.algorithms,
            algorithm=rows["algorithm"],
            islands=shared.islands,
            island=shared.origins,
            outcome=rows["outcome"],
            flags=rows["flags"],
            cost=rows["cost"],
            seconds=rows["seconds"],
            features=np.where(np.isfinite(features), features, np.float32(np.nan)),
            credit=rows["credit"],
        )

    def _read_sequence(self, features: Sequence[Any], learns: bool) -> list[float]:
        width, known = len(features), positional_width(self.names)
        if width > MAX_FEATURES:
            raise InputError(f"{width:,} features are over the limit of {MAX_FEATURES:,}")
        if self._keys or known not in (0, width):
            raise InputError(
                f"got a sequence of {width} features, but this task has had "
                f"{'a mapping' if self._keys else known}; "
                "use None for a missing value, or a mapping throughout"
            )
        names = positional_names(width)
        if not known and learns:  # all of them, whatever they hold, since they record the length
            self.add(names)
        self._has_had_sequences |= learns
        row = self._row(zip(names, features, strict=True), learns)
        if self.names == names:
            self._width = width
        return row

    def _read_mapping(self, features: Mapping[Any, Any], learns: bool) -> list[float]:
        if learns:
            columns, row = self._columns, [nan] * len(self._names)
            try:
                for key, value in features.items():
                    if type(value) is str and (key, value) in self._one_hots:
                        for place, number in self._one_hots[key, value]:
                            row[place] = number
                    elif value is not None and -LARGEST <= (number := float(value)) <= LARGEST:
                        row[columns[key]] = number
                    else:
                        row[columns[key]] = finite(value)
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
            else:
                return row
        items = [(key, _column_name(key), value) for key, value in features.items()]
        if items and self._has_had_sequences:
            raise InputError("got features as a mapping, but this task has had sequences")
        if not learns:
            return self._row(((name, value) for _, name, value in items), learns)
        self._keys.update(name for _, name, _ in items[:MAX_FEATURES])
        row = self._row(((name, value) for _, name, value in items), learns)
        for key, name, value in items:
            column, places = self.find(name), self._category_columns(name)
            if column is not None and not places:
                self._columns[key] = column
            elif (
                column is None
                and type(value) is str
                and f"{name}={value}" in self._places
                and self._keys.isdisjoint(self.names[place] for place in places)
            ):
                self._one_hots[key, value] = [(place, row[place]) for place in places]
        return row

    def _row(self, items: Iterable[tuple[str, Any]], learns: bool) -> list[float]:
        cells: dict[str, float] = {}
        present: list[str] = []
        pending = list(items)[::-1]
        while pending:
            name, value = pending.pop()
            if isinstance(value, tuple):
                pending += [(f"{name}[{i}]", x) for i, x in enumerate(value[:MAX_PARTS])][::-1]
                continue
            if not learns and self.find(name) is None and not self._category_columns(name):
                raise UnknownFeatureError(name, self.names)
            if value is not None:
                present.append(name)
            if not learns and (column := self._known_category(name, value)):
                present.append(name)
                cells[column] = 1.0
                continue
            try:
                cells[name] = finite(value)
            except (TypeError, ValueError):
                if (text := label(value)) is None:
                    raise InputError(
                        f"the feature {name} must be a number, a string, an enum, a dtype, "
                        f"a tuple or None, not {clip(repr(value), 80)}"
                    ) from None
                column = self._known_category(name, value)
                if not column and learns and self._has_room(name, MAX_FEATURES - len(cells)):
                    column = _category_name(name, text)
                if column:
                    cells[column] = 1.0
        if learns:
            self.add(cells)
        row = [nan] * len(self.names)
        for name in present:
            for place in self._category_columns(name):
                if self.names[place] not in self._keys:  # else it is a feature of the user's own
                    row[place] = 0.0
        for name, number in cells.items():
            if (column_place := self.find(name)) is not None:
                row[column_place] = number
        return row

    def _lay_out(self, kinds: Sequence[Kind], keywords: Sequence[str]) -> Layout:
        if len(self._layouts) >= _MAX_LAYOUTS:
            # Probably strings that never repeat, each of which would cost a layout.
            self._arguments.allowed_digests = frozenset(name[-5:] for name in self.names)
            self._layouts = {}
        self.parameters = self._arguments.parameters
        limit = min(MAX_ARGUMENT_COLUMNS + positional_width(self.names), MAX_FEATURES)
        sources: dict[int | None, int] = {}
        number = _FIRST_NUMBER
        for name, category in self._arguments.describe(kinds, keywords):
            if category is None:
                column, source, may_add = _column_name(name), number, len(self.names) < limit
                number += 1
            else:
                column, source = _category_name(name, category), _ONE
                may_add = category != NO_COLUMN and self._has_room(name, limit - _KEPT_FOR_NUMBERS)
            if may_add:
                self.add([column])
            sources |= dict.fromkeys(self._category_columns(name), _ZERO)
            sources[self.find(column)] = source
        places = [sources.get(column, _NAN) for column in range(len(self.names))]
        if len(places) > 1:
            return itemgetter(*places)
        return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    def find(self, name: str) -> int | None:
        if not self._places:
            self._places = {known: column for column, known in enumerate(self.names)}
        return self._places.get(name)

    def add(self, names: Iterable[str]) -> None:
        if new := tuple(name for name in names if self.find(name) is None):
            if (room := MAX_FEATURES - len(self.names)) < len(new):
                raise InputError(
                    f"the feature {new[room]!r} is over the limit of {MAX_FEATURES:,} names"
                )
            self.names += new
            self.find(new[0])  # fills `_places` again

    def _category_columns(self, name: str) -> list[int]:
        if not self._categories:
            # Each "=" may be the one that ends a feature's name. The empty key marks it as built.
            found: dict[str, list[int]] = {"": []}
            for column, known in enumerate(self.names):
                end = 0
                while (end := known.find("=", end + 1)) > 0:
                    found.setdefault(known[:end], []).append(column)
            self._categories = found
        return self._categories.get(clip(name, _MAX_STEM), [])

    def _has_room(self, name: str, limit: int) -> bool:
        return len(self.names) < limit and len(self._category_columns(name)) < MAX_CATEGORIES

    def _known_category(self, name: str, value: Any) -> str | None:
        """Its column, which is named by a digest if the value was first seen as an argument."""
        if (text := "None" if value is None else label(value)) is not None:
            for column in (_category_name(name, text), _category_name(name, digest(text))):
                if self.find(column) is not None:
                    return column
        return None


def _column_name(key: Any) -> str:
    name = clip(str(key), MAX_NAME_LENGTH)
    return repr(name) if name in ("", "#0") else name


def _category_name(name: str, text: str) -> str:
    return f"{clip(name, _MAX_STEM)}={clip(text, MAX_NAME_LENGTH - _MAX_STEM - 1)}"
