"""A training step of nnspec beside every peer that suits the network; three suites share this."""

import statistics
from dataclasses import dataclass
from functools import partial

from benchmarks.contenders import jax_scan, ours, pytorch
from benchmarks.job import Job
from benchmarks.report import NOT_RUN, Table, milliseconds, times
from benchmarks.turns import Contender, Result, take_turns

OURS = "nnspec"
PEERS = EAGER, CHANNELS_LAST, COMPILED, JAX = "PyTorch", "PyTorch channels-last", "torch.compile", "JAX"
PACKAGES = ["torch", "jax"]
_LOOPS = {"recurrent", "lstm", "gru", "scan"}  # torch.compile leaves the first three alone, and unrolls the last


@dataclass(frozen=True)
class Race:
    job: Job
    ours: Result
    peers: dict[str, Result]

    @classmethod
    def run(cls, job: Job, peers: dict[str, Contender]) -> "Race":
        results = take_turns({OURS: partial(ours.training, job), **peers})
        return cls(job, results.pop(OURS), results)

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name].seconds)

    @property
    def speed_up(self) -> float:
        return self.peers[self.fastest_peer].seconds / self.ours.seconds

    def step_time(self, result: Result | None) -> str:
        return milliseconds(result.seconds / self.job.steps) if result else NOT_RUN


def peers_for(job: Job, quick: bool) -> dict[str, Contender]:
    peers: dict[str, Contender] = {EAGER: partial(pytorch.training, job)}
    if job.takes_images:
        peers[CHANNELS_LAST] = partial(pytorch.training, job, channels_last=True)
    if not quick and not job.kinds & _LOOPS:
        peers[COMPILED] = partial(pytorch.training, job, channels_last=job.takes_images, compiled=True)
    if jax_scan.can_run(job):
        peers[JAX] = partial(jax_scan.training, job)
    return peers


class StepTimes:
    """Races by name, and their table."""

    def __init__(self) -> None:
        self.table = Table(["Network", "Batch", f"{OURS}, ms a step", *PEERS, "Speed-up"])
        self.races: dict[str, Race] = {}

    def add(self, name: str, race: Race) -> None:
        self.races[name] = race
        steps = map(race.step_time, [race.ours, *map(race.peers.get, PEERS)])
        self.table.add(name, race.job.batch, *steps, times(race.speed_up))

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(race.speed_up for race in self.races.values())

    def add_mean(self) -> None:
        self.table.add("**Geometric mean**", *[""] * (len(self.table.header) - 2), f"**{times(self.mean)}**")
