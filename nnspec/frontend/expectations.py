"""Checks an `expect` against the figures of a network or of a training run."""

from __future__ import annotations

from collections.abc import Mapping

from nnspec.config.train import Expectation, is_metric
from nnspec.frontend.expressions import ConstantEvaluator
from nnspec.frontend.values import is_number
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import error, listed


def check_expectation(expectation: Expectation, measured: Mapping[str, float]) -> None:
    """Raises a SpecError unless the claim holds for these figures."""
    claim, evaluator = expectation.node.claim, ConstantEvaluator()
    figures = {name: n if isinstance(n, int) else float(n) for name, n in measured.items() if n is not None}
    names = expectation.names.new_child(figures)
    mentioned = [part for part in tree.walk(claim) if isinstance(part, tree.Name)]
    for name in mentioned:
        if is_metric(name.text) and name.text not in names:
            message = f"this run does not measure `{name.text}`"
            raise error("expect-failed", message, name.span, help=f"it has {listed(list(measured))}")
    if not evaluator.truth(claim, names):
        values = {name.text: evaluator.value(name, names) for name in mentioned}
        shown = {name: f"{n:,}" if isinstance(n, int) else f"{n:.6g}" for name, n in values.items() if is_number(n)}
        label = ", ".join(f"{name} is {figure}" for name, figure in shown.items())
        raise error("expect-failed", f"expected {' '.join(expectation.text.split())}", claim.span, label=label)
