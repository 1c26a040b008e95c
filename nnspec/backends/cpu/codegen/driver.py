"""Has Numba compile a generated module's `prepare`, `forward` and `backward`. Nothing else here needs Numba."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from llvmlite import binding, ir
from numba import cfunc, types
from numba.core import cgutils
from numba.extending import intrinsic

from nnspec.backends.cpu.codegen import dsl
from nnspec.backends.cpu.codegen.entry import BARRIER, Job, Where
from nnspec.backends.cpu.codegen.llvm_basics import INT, VOID, call, slot
from nnspec.backends.cpu.passes.plan import BufferSlot

_WHERE = types.UniTuple(types.int64, len(Where._fields))


def numba_module(function: Callable[..., None], symbols: Mapping[dsl.Kernel, str]) -> tuple[str, str]:
    """The LLVM IR that Numba makes of the function, and the function's symbol in it."""

    places: list[BufferSlot] = []

    def meaning(value: Any) -> Any:
        if isinstance(value, BufferSlot):
            places.append(value)
            return len(places) - 1  # a number costs Numba far less to compile than a tuple
        return _launcher(symbols[value], places) if isinstance(value, dsl.Kernel) else _BUILTINS[value]

    for symbol in (*symbols.values(), BARRIER):
        binding.add_symbol(symbol, 1)  # Numba links a copy of its own, which nothing calls, and insists on addresses
    used = function.__globals__.keys() & function.__code__.co_names
    scope = {name: meaning(function.__globals__[name]) for name in used}
    compiled = cfunc(types.void(_WHERE))(FunctionType(function.__code__, scope | {"__name__": "generated"}))
    return compiled.inspect_llvm(), compiled.native_name


def _builtin(result: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Makes a Numba intrinsic of a function that emits IR, given a builder, a Where and further arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            where, *rest = cgutils.unpack_tuple(builder, args[0])
            value = emit(builder, Where(*cgutils.unpack_tuple(builder, where)), *rest)
            if result is types.void:
                return context.get_dummy_value()
            return (cgutils.pack_array if result is _WHERE else cgutils.make_anonymous_struct)(builder, list(value))

        return intrinsic(lambda typing, *args: (result(types.StarArgTuple.from_types(args)), generate))

    return decorate


def _launcher(symbol: str, places: list[BufferSlot]) -> Any:
    """An intrinsic that calls a kernel. Its arguments are a Where and constant positions in `places`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        where = Where(*cgutils.unpack_tuple(builder, builder.extract_value(args[0], 0)))
        pointers = [_pointer(builder, where, places[number.literal_value]) for number in signature.args[0][1:]]
        call(builder, symbol, VOID, [*pointers, where.part, where.parts])
        return context.get_dummy_value()

    def typed(typing: Any, *args: types.Type) -> Any:
        return types.void(types.StarArgTuple(args)), generate

    return intrinsic(prefer_literal=True)(typed)


def _pointer(builder: ir.IRBuilder, where: Where, place: BufferSlot) -> ir.Value:
    region, offset, *moves = place
    address = builder.add(builder.load(slot(builder, where.table, region)), INT(offset))
    for move, counter in zip(moves, (where.sample, where.time, where.thread, where.step), strict=True):
        if move:
            address = builder.add(address, builder.mul(counter, INT(move)))
    return builder.inttoptr(address, cgutils.voidptr_t)


def _alone(where: Where) -> Where:
    return where._replace(thread=where.part, part=INT(0), parts=INT(1))


@_builtin(types.range_state64_type)
def _share(builder: ir.IRBuilder, where: Where, batch: ir.Value, size: ir.Value) -> tuple[ir.Value, ...]:
    def edge(part: ir.Value) -> ir.Value:
        return builder.mul(builder.udiv(builder.mul(builder.udiv(batch, size), part), where.parts), size)

    return edge(where.part), edge(builder.add(where.part, INT(1))), size


@_builtin(types.void)
def _clock(builder: ir.IRBuilder, where: Where, counter: ir.Value) -> None:
    """Thread 0 keeps the time. Before the counters lies the last reading."""
    with builder.if_then(builder.icmp_signed("==", where.part, INT(0))):
        counters = slot(builder, builder.load(slot(builder, where.table, Job.CLOCKS)), 0)
        charged, now = (
            builder.gep(counters, [builder.add(counter, INT(1))]),
            call(builder, "llvm.readcyclecounter", INT),
        )
        last = builder.load(counters)
        elapsed = builder.select(builder.icmp_signed("==", last, INT(0)), INT(0), builder.sub(now, last))
        builder.store(builder.add(builder.load(charged), elapsed), charged)
        builder.store(now, counters)


_BUILTINS = {
    dsl.share: _share,
    dsl.clock: _clock,
    dsl.own: _builtin(_WHERE)(lambda builder, where: _alone(where)),
    dsl.at_sample: _builtin(_WHERE)(lambda builder, where, n: _alone(where)._replace(sample=n)),
    dsl.at_time: _builtin(_WHERE)(lambda builder, where, t: where._replace(time=t)),
    dsl.barrier: _builtin(types.void)(lambda builder, where: call(builder, BARRIER, VOID, [where.table, where.parts])),
}
