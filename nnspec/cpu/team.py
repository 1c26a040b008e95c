"""The threads that help the caller run a program. They stay in native code, so a job reaches them without the GIL."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref

import numpy as np

from nnspec.cpu import linker
from nnspec.cpu.entry import POST, SERVE
from nnspec.cpu.waiting import Board

SLOT_BYTES = 8


class Team:
    """The caller is thread 0."""

    def __init__(self, threads: int) -> None:
        self.process = os.getpid()  # threads do not survive a fork
        board = np.zeros(Board.SIZE, np.int64)
        self.board = board.ctypes.data
        system = ctypes.CDLL(None)
        system.pthread_mutex_init(ctypes.c_void_p(self.board + SLOT_BYTES * Board.MUTEX), None)
        system.pthread_cond_init(ctypes.c_void_p(self.board + SLOT_BYTES * Board.CONDITION), None)
        weakref.finalize(self, _dismiss, board, self.process).atexit = False  # exit handlers may still need it
        for number in range(1, threads):
            threading.Thread(target=_serve, args=(board, number), name=f"nnspec-{number}", daemon=True).start()


class Teams:
    """One of each size, hired when it is first needed."""

    def __init__(self) -> None:
        self._hired: dict[int, Team] = {}

    def board(self, threads: int) -> int:
        team = self._hired.get(threads)
        if team is None or team.process != os.getpid():
            team = self._hired[threads] = Team(threads)
        return team.board


def _serve(board: np.ndarray, number: int) -> None:
    linker.entries()[SERVE](board.ctypes.data, number)


def _dismiss(board: np.ndarray, process: int) -> None:
    if process == os.getpid():
        linker.entries()[POST](board.ctypes.data, 0)
