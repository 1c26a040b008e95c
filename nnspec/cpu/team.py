"""Runs one native function on several threads at once."""

from __future__ import annotations

import functools
import operator
import os
import queue
import threading
import weakref
from collections.abc import Callable

Job = Callable[[int], None]  # takes the thread's number; it must end with a barrier, and hold no Python code


class Team:
    """The caller is thread 0. The others sleep between jobs."""

    def __init__(self) -> None:
        self._process = 0
        self._inboxes: list[queue.SimpleQueue] = []

    def run(self, job: Job, threads: int, memory: object) -> None:
        """`memory` is kept alive until the last thread has left the last barrier."""
        self._hire(threads - 1)
        wake = functools.partial(self._inboxes[0].put, (job, self._inboxes[1 : threads - 1], memory))
        # No bytecode runs between the two calls, so Ctrl-C cannot strand the others at a barrier.
        list(map(operator.call, (wake, functools.partial(job, 0))))

    def _hire(self, workers: int) -> None:
        if self._process != os.getpid():  # threads do not survive a fork
            self._process, self._inboxes = os.getpid(), []
        for number in range(len(self._inboxes) + 1, workers + 1):
            inbox: queue.SimpleQueue = queue.SimpleQueue()
            threading.Thread(target=_work, args=(number, inbox), name=f"nnspec-{number}", daemon=True).start()
            weakref.finalize(self, inbox.put, None)
            self._inboxes.append(inbox)


def _work(number: int, inbox: queue.SimpleQueue) -> None:
    while order := inbox.get():
        job, others, memory = order
        for other in others:
            other.put((job, [], memory))
        job(number)
