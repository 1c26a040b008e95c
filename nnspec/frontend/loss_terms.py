"""Reads a `loss`: a sum of weighted terms, such as `cross_entropy(digit) + 0.5 * mse(angle)`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from nnspec.argument_types import Choice, Identifier, OneOf
from nnspec.config.train import LossTerm
from nnspec.formulas.losses import LOSSES
from nnspec.frontend.binding import Binder
from nnspec.frontend.values import Names
from nnspec.ir.tensor import Tensor
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import error


def mean(result: Tensor) -> Tensor:
    """Makes a result a loss of its own. As with any loss, the caller takes the mean."""
    return result


def read_loss(node: tree.Expression, names: Names, binder: Binder, weight: float = 1.0) -> tuple[LossTerm, ...]:
    losses = {**LOSSES, "mean": mean}

    def has_loss(part: tree.Expression) -> bool:
        return any(isinstance(leaf, tree.Name) and leaf.text in losses for leaf in tree.walk(part))

    def factor(part: tree.Expression) -> float:
        return binder.checked(part, names, "a loss's weight", float)

    match node:
        case tree.OperatorExpr(operator="+" | "-" as sign, operands=(*firsts, last)):
            terms = [term for first in firsts for term in read_loss(first, names, binder, weight)]
            return (*terms, *read_loss(last, names, binder, weight if sign == "+" else -weight))
        case tree.OperatorExpr(operator="*", operands=(left, right)) if not (has_loss(left) and has_loss(right)):
            number, loss = (right, left) if has_loss(left) else (left, right)
            return read_loss(loss, names, binder, weight * factor(number))
        case tree.OperatorExpr(operator="/", operands=(left, right)) if factor(right):
            return read_loss(left, names, binder, weight / factor(right))
        case tree.OperatorExpr():
            raise error("bad-expression", "losses can only be added up, each times a number", node.span)
    result = None
    if isinstance(node, tree.CallExpr) and node.arguments and _names_a_result(node.arguments[0], names):
        result = binder.checked(node.arguments[0].value, Names(), "an output", Identifier)
        node = replace(node, arguments=node.arguments[1:])
    loss = binder.checked(node, names, "loss", Annotated[Choice, OneOf(losses)])
    if loss.name == "mean" and result is None:
        raise error("argument-count", "mean needs the name of a result", node.span, help="write mean(name)")
    return (LossTerm(weight, loss, result, node.span),)


def _names_a_result(argument: tree.Argument, names: Names) -> bool:
    match argument:
        case tree.Argument(keyword=None, value=tree.Name(text=text)):
            return text not in names
        case tree.Argument(keyword=None, value=tree.LiteralExpr(value=str())):
            return True
    return False
