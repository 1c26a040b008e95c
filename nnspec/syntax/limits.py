"""How far a spec may go. Each limit turns a hang or a crash into a quick message."""

from nnspec.syntax.diagnostics import SpecError, error
from nnspec.syntax.source import Span

FILE_BYTES = 500_000
FILES = 64
NESTING = 64  # of brackets, of expressions, and of blocks within blocks
STEPS = 5_000
WORK = 80_000  # statements, parts of expressions and IR nodes, once loops are unrolled
LARGEST_NUMBER = 2**63


def exceeded(message: str, span: Span, help: str | None = None) -> SpecError:
    return error("limit", message, span, help=help)


class Exhausted(Exception):
    """A limit on unrolling was reached. Unlike a SpecError, it ends the whole check."""

    def __init__(self, message: str, span: Span, help: str | None = None) -> None:
        self.fault = exceeded(message, span, help)


def check_steps(count: int, span: Span) -> None:
    if count > STEPS:
        raise Exhausted(f"a network may have at most {STEPS:,} steps", span)
