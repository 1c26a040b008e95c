"""Users' names for things: how to match them, and how to show them."""

import re
import unicodedata
from collections.abc import Callable, Sequence

# Control characters but tab and line feed; those that reverse or break a line; and bytes that were not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Safe for a terminal or a UTF-8 file: what would act on the one or break the other becomes an escape, as \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1].replace("\\udc", "\\x"), text)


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
