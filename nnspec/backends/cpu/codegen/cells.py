"""Loads, computes and stores one register of a nest's cells at a time, never working out a value twice."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from nnspec.backends.cpu.codegen import bfloat16
from nnspec.backends.cpu.codegen.llvm_basics import BIT, BYTE, INT, INT32, VOID, call
from nnspec.backends.cpu.codegen.vectors import Vector, filled, shuffled, splat, transposed, uniform, vector_type
from nnspec.backends.cpu.host import Target
from nnspec.backends.cpu.machine import LINE, QUAD
from nnspec.backends.cpu.passes.plan import Schedule
from nnspec.ir.types import BFLOAT16, BOOL, FLOAT32, UINT8, DType
from nnspec.loops.expr import REDUCTIONS, Expr, Ref
from nnspec.loops.index import Digit, Index
from nnspec.loops.nest import Nest

_EXACT = ["nuw", "nsw"]


class Point(NamedTuple):
    """One register of a tile: how far it lies from the loop counters, and how many of its lanes are in bounds."""

    offsets: dict[str, int]
    live: int

    def moved(self, other: Point) -> Point:
        return Point(self.offsets | other.offsets, min(self.live, other.live))


class Cells:
    def __init__(self, builder: ir.IRBuilder, nest: Nest, schedule: Schedule, pointers: dict, target: Target) -> None:
        self.builder, self.nest, self.pointers, self.target = builder, nest, pointers, target
        self.vector, self.lanes = schedule.vector or "", schedule.lanes
        self._counters: dict[str, ir.Value] = {}
        self._known: dict[Hashable, ir.Value] = {}
        self.tile: dict[str, int] = {}  # the extents of the tile that is being written

    @contextmanager
    def scope(self, **counters: ir.Value) -> Iterator[None]:
        """The body of a loop or a branch: what is worked out in it cannot be used after it."""
        outside = self._counters, self._known
        self._counters, self._known = self._counters | counters, dict(self._known)
        yield
        self._counters, self._known = outside

    def number(self, value: float, dtype: DType) -> Vector:
        return Vector(self.builder, filled(vector_type(dtype, self.lanes), value))

    def remember(self, expr: Expr, point: Point, value: Vector) -> None:
        self._known[self._key(expr, point)] = value.value

    def _key(self, expr: Expr, point: Point) -> Hashable:
        axes = expr.axes.difference(self.nest.reduced) if expr.op in REDUCTIONS else expr.axes
        return expr, tuple(map(point.offsets.get, axes)), point.live if self.vector in axes else None

    def value(self, expr: Expr, point: Point) -> Vector:
        """A reduction must have been remembered first."""
        key = self._key(expr, point)
        if key not in self._known:
            self._known[key] = self._computed(expr, point).value
        return Vector(self.builder, self._known[key])

    def _computed(self, expr: Expr, point: Point) -> Vector:
        match expr.op:
            case "number":
                return self.number(expr.data, expr.dtype)
            case "load":
                return self.load(expr.data, point)
            case "position":
                return self._positions(expr.data, point)
            case "cast":
                return self.value(expr.args[0], point).cast(expr.data)
            case "pair":
                first, second = (self.value(arg, point) for arg in expr.args)
                return bfloat16.paired(first, second, self.target, expr.args[0].data.buffer.dtype is BFLOAT16)
            case "random":
                key, position = (self.value(arg, point) for arg in expr.args)
                return uniform(key, expr.data, position)
        return Vector.apply(expr.op, *(self.value(arg, point) for arg in expr.args))

    def _moving_part(self, index: Index, point: Point) -> ir.Value:
        """The part of an index that is known only at run time."""
        builder, result = self.builder, INT(0)
        for atom, coefficient in sorted(index.terms, key=lambda term: -term[1]):
            if isinstance(atom, Expr):
                id = builder.extract_element(self.value(atom, point).value, INT32(0))
                counter = builder.sext(id, INT)
            else:
                counter = self._counters.get(atom.axis if isinstance(atom, Digit) else str(atom))
                if counter is None:
                    continue
                if isinstance(atom, Digit):
                    counter = (builder.udiv if atom.high else builder.urem)(counter, INT(atom.block))
            result = builder.add(result, builder.mul(counter, INT(coefficient), flags=_EXACT), flags=_EXACT)
        return result

    def _positions(self, index: Index, point: Point) -> Vector:
        first = splat(self.builder, self.builder.trunc(self._moving_part(index, point), INT32), self.lanes)
        fixed = [index.offset + index.shift(point.offsets) + k * index.stride(self.vector) for k in range(self.lanes)]
        return Vector(self.builder, self.builder.add(first, ir.Constant(first.type, fixed)))

    def _pointer(self, ref: Ref, point: Point, lane: int = 0) -> ir.Value:
        address = ref.address
        running = frozenset(address.axes & self._counters.keys())
        key = (ref.buffer, address.terms, ref.paired, running, *(self._key(id, point) for id in ref.ids))
        if key not in self._known:
            start = self.pointers[ref.buffer]
            start = self.builder.bitcast(start, ir.IntType(8 * ref.itemsize).as_pointer()) if ref.paired else start
            self._known[key] = self.builder.gep(start, [self._moving_part(address, point)])
        fixed = address.offset + address.shift(point.offsets) + lane * address.stride(self.vector)
        return self.builder.gep(self._known[key], [INT(fixed)])

    def _as_vector(self, pointer: ir.Value, lanes: int) -> ir.Value:
        return self.builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, lanes).as_pointer())

    def live_lanes(self, point: Point) -> ir.Constant:
        return ir.Constant(ir.VectorType(BIT, self.lanes), [lane < point.live for lane in range(self.lanes)])

    def load(self, ref: Ref, point: Point) -> Vector:
        builder, stride, pointer = self.builder, ref.address.stride(self.vector), self._pointer(ref, point)
        kind = ir.VectorType(pointer.type.pointee, self.lanes)
        if ref.paired and ref.buffer.dtype is FLOAT32 and (across := self._across(ref, point)) and stride > 1:
            return Vector(builder, self._transposed(ref, point, across))
        if stride == 0 and ref.buffer.dtype is BFLOAT16 and not ref.paired:
            return bfloat16.broadcast(builder, builder.load(pointer), self.lanes)
        if stride == 0:
            value = splat(builder, builder.load(pointer), self.lanes)
        elif stride == 1 and point.live == self.lanes:
            value = builder.load(self._as_vector(pointer, self.lanes), align=1)
        elif stride == 1:
            name = f"llvm.masked.load.v{self.lanes}{kind.element.intrinsic_name}.p0"
            args = [self._as_vector(pointer, self.lanes), INT32(1), self.live_lanes(point), kind(None)]
            value = call(builder, name, kind, args)
        elif across := self._across(ref, point):
            value = self._transposed(ref, point, across)
        else:
            value = kind(None)
            for lane in range(point.live):
                value = builder.insert_element(value, builder.load(self._pointer(ref, point, lane)), INT32(lane))
        if ref.paired or ref.buffer.dtype is BFLOAT16:
            return self._as_pairs(ref, value) if ref.paired else bfloat16.widened(Vector(builder, value))
        if ref.buffer in self.nest.writes and ref.buffer.dtype is FLOAT32:
            # Otherwise LLVM turns `x = where(c, new, x)` into a masked store, which AMD's cores do slowly.
            value = call(builder, f"llvm.arithmetic.fence.v{self.lanes}f32", kind, [value])
        return Vector(builder, value).cast(ref.buffer.dtype)

    def _as_pairs(self, ref: Ref, loaded: ir.Value) -> Vector:
        if ref.buffer.dtype is BFLOAT16:
            return Vector(self.builder, loaded)
        floats = self.builder.bitcast(loaded, vector_type(FLOAT32, 2 * loaded.type.count))
        return bfloat16.as_pairs(bfloat16.rounded(Vector(self.builder, floats), self.target))

    def _across(self, ref: Ref, point: Point) -> str | None:
        """An axis along which each lane's cell is one of a quad of neighbours that the tile wants too."""
        for axis, extent in self.tile.items():
            if ref.address.stride(axis) == 1 and point.offsets[axis] < extent - extent % QUAD:
                return axis
        return None

    def _transposed(self, ref: Ref, point: Point, across: str) -> ir.Value:
        place = point.offsets[across] % QUAD
        corner = point.moved(Point({across: point.offsets[across] - place}, point.live))
        key = (across, self._key(Expr("load", data=ref), corner))
        if (key, place) not in self._known:
            pointers = (self._pointer(ref, corner, min(lane, point.live - 1)) for lane in range(self.lanes))
            quads = [self.builder.load(self._as_vector(pointer, QUAD), align=1) for pointer in pointers]
            quads = [self._as_pairs(ref, quad).value for quad in quads] if ref.paired else quads
            self._known.update(((key, k), vector) for k, vector in enumerate(transposed(self.builder, quads)))
        return self._known[key, place]

    def prefetch(self, ref: Ref, points: Iterable[Point]) -> None:
        """Asks for each cache line of these cells to be brought into the first cache."""
        for point in {ref.address.shift(x.offsets) * ref.itemsize // LINE: x for x in points}.values():
            pointer = self.builder.bitcast(self._pointer(ref, point), BYTE.as_pointer())
            call(self.builder, "llvm.prefetch.p0", VOID, [pointer, INT32(0), INT32(3), INT32(1)])

    def store(self, ref: Ref, point: Point, value: Vector, adds: bool) -> None:
        builder, dtype = self.builder, ref.buffer.dtype
        value = (
            bfloat16.rounded(value, self.target) if dtype is BFLOAT16 else value.cast(UINT8 if dtype is BOOL else dtype)
        )
        if ref.address.stride(self.vector) == 1:
            vector = (self.load(ref, point) + value if adds else value).value
            vector = vector if point.live == self.lanes else shuffled(builder, vector, range(point.live))
            builder.store(vector, self._as_vector(self._pointer(ref, point), point.live), align=1)
            return
        for lane in range(point.live if self.vector in self.nest.axes else 1):
            pointer, scalar = self._pointer(ref, point, lane), builder.extract_element(value.value, INT32(lane))
            builder.store(builder.fadd(builder.load(pointer), scalar) if adds else scalar, pointer)
