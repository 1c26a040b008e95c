"""The time of a training step, and the memory that training takes, on the standard networks."""

from benchmarks.chart import Bar, bar_chart
from benchmarks.contenders import ours
from benchmarks.report import Report, Table, megabytes
from benchmarks.step_race import PACKAGES, Race, StepTimes, peers_for
from benchmarks.suites import Options
from benchmarks.workloads import STANDARD

NAMES = tuple(STANDARD)


def run(names: list[str], options: Options) -> Report:
    steps = StepTimes()
    memory = Table(["Network", "nnspec, peak MB", "Leanest peer", "Share"])
    for name in names:
        job = STANDARD[name].job(options.scratch)
        ours.training(job)(steps=1)  # fills the cache, so the peak is not the compiler's
        race = Race.run(job, peers_for(job, options.quick))
        steps.add(name, race)
        peak, leanest = race.ours.peak_bytes, min(peer.peak_bytes for peer in race.peers.values())
        memory.add(name, megabytes(peak), megabytes(leanest), f"{peak / leanest:.0%}")
    steps.add_mean()
    bars = [Bar(name, race.speed_up, race.fastest_peer) for name, race in steps.races.items()]
    return Report([steps.table, memory], PACKAGES, chart=bar_chart(bars, steps.mean))
