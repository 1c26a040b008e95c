"""The time of a training step, and the memory that training takes, on the standard networks."""

from benchmarks.chart import Bar, bar_chart
from benchmarks.contenders import ours
from benchmarks.job import Job
from benchmarks.report import Report, Table, megabytes
from benchmarks.step_race import PACKAGES, Race, StepTimes, peers_for
from benchmarks.suites import Options
from benchmarks.workloads import STANDARD
from nnspec.training.memory_use import training_memory
from nnspec.training.trainer import Trainer, Watcher

NAMES = tuple(STANDARD)


def run(names: list[str], options: Options) -> Report:
    steps = StepTimes()
    memory = Table(["Network", "nnspec, peak MB", "Leanest peer", "Share", "`inspect`, MB", "Buffers, MB", "Error"])
    for name in names:
        job = STANDARD[name].job(options.scratch)
        predicted, real = buffer_bytes(job)  # this also fills the cache, so the peak is not the compiler's
        race = Race.run(job, peers_for(job, options.quick))
        steps.add(name, race)
        peak, leanest = race.ours.peak_bytes, min(peer.peak_bytes for peer in race.peers.values())
        peaks = megabytes(peak), megabytes(leanest), f"{peak / leanest:.0%}"
        memory.add(name, *peaks, megabytes(predicted), megabytes(real), f"{predicted / real - 1:+.0%}")
    steps.add_mean()
    bars = [Bar(name, race.speed_up, race.fastest_peer) for name, race in steps.races.items()]
    return Report([steps.table, memory], PACKAGES, chart=bar_chart(bars, steps.mean))


class _Buffers(Watcher):
    def started(self, trainer: Trainer) -> None:
        self.bytes: int = trainer.stepper.program.memory_bytes


def buffer_bytes(job: Job) -> tuple[int, int]:
    """As `inspect` predicts them, and as the compiled step holds them."""
    epoch, buffers = ours.training(job), _Buffers()
    epoch(steps=1, watchers=[buffers])
    spec = ours.load(job).spec
    return training_memory(spec, spec.network(), job.batch), buffers.bytes
