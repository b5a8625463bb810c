"""Text and numbers as a terminal should show them."""

import math


def printable(text: str, keep_lines: bool = False) -> str:
    """Spell out control characters, so that a name or an error cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (keep_lines and char == "\n") else repr(char)[1:-1]
        for char in text
    )


def amount(value: float | None, unit: str = "") -> str:
    """A cost to three significant figures or more; small times get a unit that suits them."""
    if value is None or not math.isfinite(value):
        return "-"
    if unit == "s" and 0 < abs(value) < 1:
        value, unit = (value * 1e3, "ms") if abs(value) >= 1e-3 else (value * 1e6, "µs")
    number = f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
    return f"{number} {printable(unit)}".rstrip()


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
