"""Types and small idioms for writing LLVM IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

VOID, BIT, BYTE, INT16, INT32, INT, FLOAT = ir.VoidType(), *map(ir.IntType, (1, 8, 16, 32, 64)), ir.FloatType()
IN_MEMORY = {"bool": BYTE, "uint8": BYTE, "int32": INT32, "float32": FLOAT, "float64": ir.DoubleType()}
IN_MEMORY |= {"bfloat16": INT16, "bfloat16x2": INT32}


def call(builder: ir.IRBuilder, name: str, result: ir.Type, args: Sequence[ir.Value] = ()) -> ir.Value:
    """Calls a function by its symbol, declaring it on first use."""
    module = builder.module
    function = module.globals.get(name) or ir.Function(module, ir.FunctionType(result, [a.type for a in args]), name)
    return builder.call(function, args)


def define(module: ir.Module, name: str, args: Sequence[ir.Type]) -> ir.IRBuilder:
    """Starts a function that returns nothing."""
    function = ir.Function(module, ir.FunctionType(VOID, args), name)
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block())


def variable(builder: ir.IRBuilder, kind: ir.Type) -> ir.Value:
    """A stack slot, which the optimizer turns into a register where it can."""
    with builder.goto_entry_block():
        return builder.alloca(kind)


def slot(builder: ir.IRBuilder, address: ir.Value, number: int) -> ir.Value:
    """A pointer into the array of integers at an address."""
    return builder.gep(builder.inttoptr(address, INT.as_pointer()), [INT(number)])


def smaller(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


@contextmanager
def counting(builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """A loop that runs at least once."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    counter = builder.phi(INT)
    counter.add_incoming(start, before)
    yield counter
    following = builder.add(counter, INT(step), flags=["nuw", "nsw"])
    counter.add_incoming(following, builder.block)
    after = builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
    builder.position_at_end(after)
