"""Users' features, as sequences or mappings, put into fixed columns."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from yielory.islands.policies import Experience
from yielory.protocol.errors import InputError
from yielory.protocol.limits import MAX_FEATURES, MAX_NAME_LENGTH, clip
from yielory.protocol.messages import Shared
from yielory.protocol.runs import FEATURE, positional_names

LARGEST = float(np.finfo(FEATURE).max)


class FeatureColumns:
    """A mapping may bring new names at any time; sequences must all be of one length."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names: tuple[str, ...] = tuple(names)
        self._columns: dict[Any, int] = {}  # by the user's own keys
        self._width = -1

    def read(self, features: Any) -> list[float]:
        """Finite numbers, and NaN for what is missing."""
        kind = type(features)
        if kind is not tuple and kind is not list:
            if kind is np.ndarray:
                features = features.ravel().tolist()
            elif kind is dict or isinstance(features, Mapping) or hasattr(features, "items"):
                return self._numbers(self._arrange(features))
            elif isinstance(features, Real):
                features = [features]
            elif isinstance(features, str | bytes) or not hasattr(features, "__iter__"):
                raise InputError(f"features must be a sequence or mapping of numbers: {features!r}")
            else:
                features = list(features)
        if len(features) != self._width:
            if not features:
                return []
            self._fix_width(len(features))
        return self._numbers(features)

    def experience(self, shared: Shared) -> Experience | None:
        """The CIA's pooled runs, with their features in this island's columns."""
        runs = shared.runs
        if not runs.size:
            return None
        rows, features = runs.rows, runs.features
        if not self.names:
            self.names = runs.feature_names
        if runs.feature_names != self.names:
            if self._is_positional or runs.feature_names[:1] == positional_names(1):
                if runs.feature_names:
                    return None  # another task's; the CIA says so when it sees our runs
            else:
                self.names = tuple(dict.fromkeys(self.names + runs.feature_names))[:MAX_FEATURES]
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
        )

    @property
    def _is_positional(self) -> bool:
        return self.names[:1] == positional_names(1)

    def _fix_width(self, width: int) -> None:
        if width > MAX_FEATURES:
            raise InputError(f"{width:,} features are over the limit of {MAX_FEATURES:,}")
        if self.names and self.names != positional_names(width):
            before = f"{len(self.names)}" if self._is_positional else "a mapping"
            raise InputError(
                f"got a sequence of {width} features, but this task has had {before}; "
                "use None for a missing value, or a mapping throughout"
            )
        self.names, self._width = positional_names(width), width

    def _arrange(self, features: Mapping[Any, Any]) -> list[Any]:
        columns = self._columns
        values: list[Any] = [math.nan] * len(self.names)
        for key, value in features.items():
            if key not in columns:
                self._add_column(key)
                values += [math.nan] * (len(self.names) - len(values))
            values[columns[key]] = value
        return values

    def _add_column(self, key: Any) -> None:
        if self._is_positional:
            raise InputError("got features as a mapping, but this task has had sequences")
        name = clip(str(key), MAX_NAME_LENGTH)
        if name in ("", "#0"):
            name = repr(name)
        if name not in self.names:
            if len(self.names) >= MAX_FEATURES:
                raise InputError(
                    f"the feature {name!r} is over the limit of {MAX_FEATURES:,} names"
                )
            self.names += (name,)
        self._columns[key] = self.names.index(name)

    def _numbers(self, values: Sequence[Any]) -> list[float]:
        try:
            numbers = list(map(float, values))
            # One test for all: the norm is small only if each is small and none is NaN.
            if math.hypot(*numbers) <= LARGEST:
                return numbers
        except (TypeError, ValueError, OverflowError):
            pass
        return [self._number(value, column) for column, value in enumerate(values)]

    def _number(self, value: Any, column: int) -> float:
        try:
            number = math.nan if value is None else float(value)
        except OverflowError:
            number = LARGEST if value > 0 else -LARGEST
        except (TypeError, ValueError):
            raise InputError(
                f"the feature {self.names[column]} must be a number or None, "
                f"not {clip(repr(value), 80)}"
            ) from None
        return max(-LARGEST, min(LARGEST, number)) if math.isfinite(number) else math.nan
