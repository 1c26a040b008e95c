"""Hands out names that differ from each other."""

from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._tries = Counter[str]()

    def claim(self, preferred: str) -> str:
        """`preferred`, or if that is taken, `preferred_2` and so on."""
        name = preferred
        while name in self._taken:
            self._tries[preferred] += 1
            name = f"{preferred}_{self._tries[preferred] + 1}"
        self._taken.add(name)
        return name
