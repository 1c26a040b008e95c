"""Libraries that the base install leaves out."""

from importlib.util import find_spec

from nnspec.errors import NnspecError


class MissingExtra(NnspecError, ImportError):
    """A feature's library is not installed."""


def require(module: str, extra: str, purpose: str) -> None:
    """Call it before importing the top-level `module`, which comes with `extra`. `purpose` starts the message."""
    if find_spec(module) is None:
        raise MissingExtra(
            f"{purpose} needs the package {module}, which is not installed",
            f'in your clone of nnspec, run  pip install ".[{extra}]"',
        )
