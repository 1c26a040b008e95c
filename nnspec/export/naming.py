"""Hands out names that differ from each other."""

from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._tries = Counter[str]()

    def claim(self, wanted: str) -> str:
        """`wanted`, or if that is taken, `wanted_2` and so on."""
        name = wanted
        while name in self._taken:
            self._tries[wanted] += 1
            name = f"{wanted}_{self._tries[wanted] + 1}"
        self._taken.add(name)
        return name
