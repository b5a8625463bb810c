"""All that the page shows of a selector's state file, ready to be sent as JSON."""

import msgspec

from yielory.cia.estimates.advice import Rule, WinnerMap


class AlgorithmView(msgspec.Struct):
    runs: int = 0  # ever, by this selector
    remembered: int = 0  # of which these failed or timed out
    failures: int = 0
    timeouts: int = 0
    cost: float | None = None  # expected, over the remembered instances where it applies
    always_applies: bool = True
    wins: float = 0.0  # the share of those on which it is expected to be the cheapest


class Credits(msgspec.Struct):
    """What the `paper` and `greedy` policies keep, by the names under which they save it."""

    current: str | None
    records: dict[str, float]  # each algorithm's highest raw credit
    credit: float  # the latest, normalised
    yielons: float | None = None


class StateView(msgspec.Struct):
    name: str
    saved: float
    policy: str
    unit: str
    algorithms: dict[str, AlgorithmView]
    episodes: int = 0
    is_too_soon: bool = False
    rules: list[Rule] = []  # those of an export
    main_rules: list[Rule] | None = None  # fewer and coarser ones, if those are many
    map: WinnerMap | None = None
    credits: Credits | None = None
