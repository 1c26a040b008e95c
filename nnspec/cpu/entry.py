"""The native code around a generated module: the loop over steps that each thread enters, and the barrier."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from nnspec.cpu.host import Target
from nnspec.cpu.llvm_basics import INT, INT32, VOID, call, counting, define, variable

BARRIER, RUN = "nnspec_barrier", "nnspec_run"

# The table holds each region's address. Before it, on a cache line of its own, lies the barrier's count.
CLOCKS_SLOT, ARRIVALS_SLOT, SLOTS_BEFORE_TABLE = -1, -16, 32

SPINS, YIELDS, NAP_MICROSECONDS = 400, 4000, 50


class Where(NamedTuple):
    """A generated module's `cpu`: what moves a kernel's pointers, and which share of its work to do."""

    table: ir.Value
    step: ir.Value
    sample: ir.Value
    time: ir.Value
    thread: ir.Value
    part: ir.Value
    parts: ir.Value


def entry_module(target: Target) -> ir.Module:
    module = ir.Module()
    _define_barrier(module, target)
    _define_run(module, target)
    return module


def _return_when(builder: ir.IRBuilder, counter: ir.Value, reaches: ir.Value, attempts: int, target: Target) -> None:
    """Spins while the others are likely to be running, then gives up the core, then sleeps."""
    with counting(builder, INT(0), INT(attempts)) as attempt:
        with builder.if_then(builder.icmp_signed(">=", builder.load_atomic(counter, "acquire", 8), reaches)):
            builder.ret_void()
        with builder.if_else(builder.icmp_signed("<", attempt, INT(SPINS))) as (early, late):
            with early:
                if target.is_x86:
                    call(builder, "llvm.x86.sse2.pause", VOID)
                else:
                    call(builder, "llvm.aarch64.hint", VOID, [INT32(1)])
            with late:
                call(builder, "sched_yield", INT32)
        with builder.if_then(builder.icmp_signed(">", attempt, INT(SPINS + YIELDS))):
            call(builder, "usleep", INT32, [INT32(NAP_MICROSECONDS)])
    builder.ret_void()


def _define_barrier(module: ir.Module, target: Target) -> None:
    builder = define(module, BARRIER, [INT, INT])
    table, threads = builder.function.args
    arrivals = builder.gep(builder.inttoptr(table, INT.as_pointer()), [INT(ARRIVALS_SLOT)])
    ticket = builder.atomic_rmw("add", arrivals, INT(1), "acq_rel")
    complete = builder.mul(builder.add(builder.udiv(ticket, threads), INT(1)), threads)
    _return_when(builder, arrivals, complete, 2**62, target)


def _define_run(module: ir.Module, target: Target) -> None:
    """run(table, threads, steps, first, second, thread): each step calls those two functions, if they are not null.

    Threads other than the caller's then linger until the next run begins, as waking one takes longer than a small job.
    """
    runs = ir.GlobalVariable(module, INT, "nnspec_runs")
    runs.initializer, runs.linkage = INT(0), "internal"
    where = ir.ArrayType(INT, len(Where._fields))
    section = ir.FunctionType(VOID, [where]).as_pointer()
    builder = define(module, RUN, [INT, INT, INT, section, section, INT])
    table, threads, steps, *sections, thread = builder.function.args
    leads = builder.icmp_signed("==", thread, INT(0))
    builder.atomic_rmw("add", runs, builder.zext(leads, INT), "acq_rel")
    call(builder, BARRIER, VOID, [table, threads])
    next_run = builder.add(builder.load_atomic(runs, "acquire", 8), INT(1))

    with _flushing_denormals(builder, target), counting(builder, INT(0), steps) as step:
        packed = where(None)
        for field, value in enumerate(Where(table, step, INT(0), INT(0), INT(0), thread, threads)):
            packed = builder.insert_value(packed, value, field)
        for function in sections:
            with builder.if_then(builder.icmp_unsigned("!=", function, section(None))):
                builder.call(function, [packed])
    with builder.if_then(leads):
        builder.ret_void()
    _return_when(builder, runs, next_run, SPINS + YIELDS, target)


@contextmanager
def _flushing_denormals(builder: ir.IRBuilder, target: Target) -> Iterator[None]:
    """Tiny gradients would otherwise slow late training many times over. The caller's mode is restored."""
    if target.is_x86:
        saved, changed = variable(builder, INT32), variable(builder, INT32)
        call(builder, "llvm.x86.sse.stmxcsr", VOID, [saved])
        builder.store(builder.or_(builder.load(saved), INT32(0x8040)), changed)
        setter = "llvm.x86.sse.ldmxcsr"
    else:
        saved = call(builder, "llvm.aarch64.get.fpcr", INT)
        changed, setter = builder.or_(saved, INT(1 << 24)), "llvm.aarch64.set.fpcr"
    call(builder, setter, VOID, [changed])
    yield
    call(builder, setter, VOID, [saved])
