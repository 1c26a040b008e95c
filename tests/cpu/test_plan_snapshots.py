"""The plans of three networks on three machines, so that a pass that stops firing is noticed.

After a deliberate change, run this file as a script to write the snapshots again, and read their diff.
"""

from pathlib import Path

import pytest

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.pipeline import plan
from nnspec.backends.cpu.passes.plan import Barrier, KernelCall, OverSamples
from nnspec.frontend.spec import Spec
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import total

SNAPSHOTS = Path(__file__).parent / "plans"
MACHINES = {
    "avx2": Machine(8, 16, 2),
    "avx512": Machine(16, 32, 8, 48 * 1024, 1024 * 1024),
    "neon": Machine(4, 32, 4, 64 * 1024, 1024 * 1024),
}
NETWORKS = {
    "convnet": "input x: [3, 24, 24] -> conv(6, 5) -> relu -> conv(48, 3) -> relu -> conv(48, 3) -> pool(max, global)",
    "mlp": "input x: [300] -> dense(512) -> relu -> dense(256) -> relu -> dense(10)",
    "lstm": "input x: [20] of 50 -> embedding(32) -> lstm(96) -> dense(50)",
}


def outline(statements, indent=""):
    for statement in statements:
        if isinstance(statement, Barrier):
            yield f"{indent}barrier"
        elif isinstance(statement, KernelCall):
            nest, schedule = statement.nest, statement.schedule
            written, shape = "+".join(buffer.name for buffer in nest.writes), "x".join(map(str, nest.extents.values()))
            tile = "x".join(map(str, schedule.tile.values()))
            yield f"{indent}{written} [{shape}] tile {tile or 1}, {len(schedule.loops)} loops, {statement.workers.name}"
        else:
            yield indent + (f"{statement.size} samples at a time" if isinstance(statement, OverSamples) else "in time")
            yield from outline(statement.body, indent + "  ")


def snapshot(name, machine):
    network = Spec.from_text(f"net {{ {NETWORKS[name]} }}").network()
    trace = network.trace(network.placeholders(64))
    loss = total(trace.outputs["output"] ** 2)
    planned = plan(Program({"loss": loss}, {w: w - gradient(loss, w) for w in trace.variables.values()}), machine)
    lines = [line for statements in planned.sections.values() for line in outline(statements)]
    return "\n".join([f"{planned.threads} threads, {planned.arena:,} bytes", *lines, ""])


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", NETWORKS)
def test_the_plan_is_as_recorded(name, machine):
    assert snapshot(name, MACHINES[machine]) == (SNAPSHOTS / f"{name}-{machine}.txt").read_text()


if __name__ == "__main__":
    for name in NETWORKS:
        for label, machine in MACHINES.items():
            (SNAPSHOTS / f"{name}-{label}.txt").write_text(snapshot(name, machine))
