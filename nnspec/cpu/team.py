"""Runs one native function on several threads at once."""

from __future__ import annotations

import os
import queue
import threading
import weakref
from collections.abc import Callable

Job = Callable[[int], None]  # takes the thread's number


class Team:
    """The caller only hands over a job and waits, so Ctrl-C can never strand a thread at a barrier."""

    def __init__(self) -> None:
        self._process = 0
        self._inboxes: list[queue.SimpleQueue] = []

    def run(self, job: Job, threads: int) -> None:
        if threads == 1:
            return job(0)
        self._hire(threads)
        finished = threading.Event()
        self._inboxes[0].put((job, self._inboxes[1:threads], finished))
        try:
            finished.wait()
        finally:
            finished.wait()  # the threads are using the caller's arrays
        return None

    def _hire(self, threads: int) -> None:
        if self._process != os.getpid():  # threads do not survive a fork
            self._process, self._inboxes = os.getpid(), []
        for number in range(len(self._inboxes), threads):
            inbox: queue.SimpleQueue = queue.SimpleQueue()
            threading.Thread(target=_work, args=(number, inbox), name=f"nnspec-{number}", daemon=True).start()
            weakref.finalize(self, inbox.put, None)
            self._inboxes.append(inbox)


def _work(number: int, inbox: queue.SimpleQueue) -> None:
    while order := inbox.get():
        job, others, finished = order
        for other in others:
            other.put((job, [], None))
        job(number)
        if finished:
            finished.set()  # a job ends with a barrier, so the others are done too
        del order, job
