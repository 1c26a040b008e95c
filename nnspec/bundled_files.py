"""Where the grammars and example specs are: inside an installed wheel, or beside the package in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

GRAMMARS = _ROOT / "grammars"
SPECS = _ROOT / "specs"
