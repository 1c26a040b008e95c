"""A progress bar for loading that takes long enough to need one."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from nnspec.data.spelling import printable

DELAY_SECONDS = 0.5


@contextmanager
def progress_bar(title: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much of `total` is done."""
    start, bar = time.monotonic(), None
    with ExitStack() as stack:

        def update(done: int) -> None:
            nonlocal bar
            if shown and bar is None and time.monotonic() - start > DELAY_SECONDS:
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bar.add_task(escape(printable(title)), total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield update
