"""Terminal colours. Only the basic ones, which every theme tunes to its own background."""

from itertools import cycle

from rich.text import Text

from yielory.scripts.text import printable


class Palette:
    """Gives each algorithm a colour, in order of appearance."""

    def __init__(self) -> None:
        self._unused = cycle(["cyan", "magenta", "blue", "yellow", "green"])
        self._colours: dict[str, str] = {}

    def colour(self, algorithm: str) -> str:
        if algorithm not in self._colours:
            self._colours[algorithm] = next(self._unused)
        return self._colours[algorithm]

    def name(self, algorithm: str) -> Text:
        return Text(printable(algorithm), self.colour(algorithm))
