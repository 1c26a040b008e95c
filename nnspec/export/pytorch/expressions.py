"""Each operation of a simplified graph, as a Python expression."""

from __future__ import annotations

from nnspec.export.operations import MatMul, Softmax, Take, Values, unsupported
from nnspec.export.pytorch.layers import TorchCall
from nnspec.export.pytorch.members import Members
from nnspec.export.pytorch.spelling import call, number
from nnspec.ir.program import needs
from nnspec.ir.reductions import Einsum, Reduce
from nnspec.ir.sources import Iota, State, Variable
from nnspec.ir.tensor import Broadcast, Cast, Constant, Map, Tensor
from nnspec.ir.types import BOOL, FLOAT32, INT32, Batch, Shape
from nnspec.ir.views import Concat, Crop, Margins, Pad, Reshape, Transpose

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "less": "<", "less_equal": "<=", "equal": "=="}
_BINDINGS = {"<": 0, "<=": 0, "==": 0, "+": 1, "-": 1, "*": 2, "/": 2, "@": 2}
_TIGHTEST = 3
_TYPES = {FLOAT32: "float", INT32: "long", BOOL: "bool"}


class InfixSource(str):
    """Source with an operator at its top, which may need brackets round it."""

    binding: int


def _operation(source: str, binding: int) -> InfixSource:
    operation = InfixSource(source)
    operation.binding = binding
    return operation


def _bracketed(source: str, below: int = _TIGHTEST) -> str:
    return f"({source})" if isinstance(source, InfixSource) and source.binding < below else source


def _infix(left: str, sign: str, right: str) -> str:
    binding = _BINDINGS[sign]
    return _operation(f"{_bracketed(left, max(1, binding))} {sign} {_bracketed(right, binding + 1)}", binding)


def expression(node: Tensor, shape: Shape, args: list[str], members: Members) -> str:
    """It may read the variables `batch` and `device`."""
    x = _bracketed(args[0]) if args else ""
    match node.op:
        case TorchCall(template, module):
            operands = [x, *args[1:]] if template.startswith("{0}") else args
            return template.format(*operands, module=module and f"self.{members.path(module.owner)}")
        case Variable(name):
            return f"self.{members.path(name)}"
        case Values() as op:
            return f"self.{members.constants[op]}"
        case Constant(value):
            return call("torch.full", (), number(value), dtype=f"torch.{_TYPES[node.dtype]}", device="device")
        case Iota():
            numbers = call("torch.arange", node.size, device="device")
            return numbers if node.rank == 1 else call(f"{numbers}.reshape", shape)
        case Map(name):
            return _elementwise(name, node, args)
        case Cast(target):
            return f"{x}.{_TYPES[target]}()"
        case MatMul():
            return _infix(args[0], "@", args[1])
        case Einsum(left, right, result):
            return call("torch.einsum", repr(f"{left},{right}->{result}"), *args)
        case Softmax(axis):
            return call("F.softmax", *args, dim=axis)
        case Concat(axis):
            return call("torch.cat", f"[{', '.join(args)}]", dim=axis)
        case Take(axis):
            return f"{x}[{':, ' * axis}{args[1]}]"
        case Reduce(kind, axes):
            return call(f"{x}.{'amax' if kind == 'max' else kind}", axes if axes[1:] else axes[0], keepdim=True)
        case Transpose(axes):
            return f"{x}.T" if node.rank == 2 else call(f"{x}.permute", *axes)
        case Reshape():
            return call(f"{x}.reshape", *lengths(shape, batch="-1") or ["()"])
        case Broadcast():
            return call(f"{x}.expand", *lengths(shape))
        case Pad(margins, fill):
            return _pad(args[0], margins, fill)
        case Crop(margins):
            cuts = [f"{cut[0] or ''}:{cut[0] + n}" if any(cut) else ":" for cut, n in zip(margins, shape)]
            return f"{x}[{', '.join(cuts[: 1 + max(axis for axis, cut in enumerate(margins) if any(cut))])}]"
        case State(reverse):  # a delay: pads one end of time, and cuts the other by padding it negatively
            return _pad(args[0], ((-1, 1) if reverse else (1, -1), *[(0, 0)] * (node.rank - 2)), 0)
    raise unsupported(node)


def lengths(shape: Shape, batch: str = "batch") -> list[str]:
    return [batch if isinstance(length, Batch) else str(length) for length in shape]


def _elementwise(name: str, node: Tensor, args: list[str]) -> str:
    constants = [arg.op.value if isinstance(arg.op, Constant) else None for arg in needs(node)]
    plain = [source if value is None else number(value) for source, value in zip(args, constants)]
    if None not in constants[-2:]:  # one must stay a tensor, which settles the type
        plain[-1] = args[-1]
    if name in _SIGNS:
        return _infix(plain[0], _SIGNS[name], plain[1])
    if name == "neg":
        return _operation(f"-{_bracketed(args[0])}", _BINDINGS["*"])
    if name == "maximum" and plain != args:
        tensor, bound = plain if constants[0] is None else plain[::-1]
        return call("torch.clamp", tensor, min=bound)
    return call(f"torch.{name}", *plain)


def _pad(x: str, margins: Margins, fill: float) -> str:
    first = min(axis for axis, margin in enumerate(margins) if any(margin))
    cells = tuple(side for margin in reversed(margins[first:]) for side in margin)
    return call("F.pad", x, cells, **({"value": number(fill)} if fill else {}))
