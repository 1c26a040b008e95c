"""Names that people spell in more than one way."""

import unicodedata
from collections.abc import Callable, Sequence


def tidy(text: str) -> str:
    """Without the differences that nobody can see: spaces, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def loose(text: str) -> str:
    """Also without letter case, full-width forms and a final period."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")


def letters_and_digits(text: str) -> str:
    """Makes `Body Mass (g)` and `body_mass_g` the same."""
    return "".join(filter(str.isalnum, loose(text))) or text


class Spellings:
    """Finds a name among known ones: as it is spelt, or else by `key` where only one fits."""

    def __init__(self, names: Sequence[str], key: Callable[[str], str] = loose) -> None:
        self._key = key
        self._exact = {name: position for position, name in enumerate(names)}
        self._by_key: dict[str, int] = {}
        for position, name in enumerate(map(key, names)):
            self._by_key[name] = -1 if name in self._by_key else position

    def find(self, name: str) -> int:
        """Its position, or -1."""
        return self._exact[name] if name in self._exact else self._by_key.get(self._key(name), -1)
