"""nnspec check."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnspec.cli.options import Json, Set, overrides
from nnspec.cli.output import print_json
from nnspec.errors import NnspecError

if TYPE_CHECKING:
    from nnspec.syntax.diagnostics import Diagnostic


def check(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="Any number of .nn files.")],
    set_: Set = None,
    json: Json = False,
) -> None:
    """Report every error and warning in specs, without training anything."""
    found: list[Diagnostic] = []
    for path in specs:
        diagnostics, verdict = _check(path, overrides(set_))
        found += diagnostics
        if not json:
            print(*diagnostics, f"{path}: {verdict}", sep="\n\n")
    if json:
        print_json({"diagnostics": [diagnostic.to_json() for diagnostic in found]})
    if any(diagnostic.severity == "error" for diagnostic in found):
        raise typer.Exit(1)


def _check(path: Path, changes: dict[str, str]) -> tuple[list[Diagnostic], str]:
    from nnspec.syntax.diagnostics import SpecError

    try:
        diagnostics, summary = _warnings(path, changes)
    except SpecError as fault:
        diagnostics, summary = list(fault.diagnostics), ""
    severities = [diagnostic.severity for diagnostic in diagnostics]
    counts = {severity: severities.count(severity) for severity in ("error", "warning")}
    totals = [f"{count} {severity}{'s' * (count > 1)}" for severity, count in counts.items() if count]
    return diagnostics, ", ".join(filter(None, [summary, *totals]))


def _warnings(path: Path, changes: dict[str, str]) -> tuple[list[Diagnostic], str]:
    from nnspec.cli.networks import network_from_data
    from nnspec.frontend.spec import Spec
    from nnspec.syntax.diagnostics import SpecError

    spec = Spec.from_path(path, changes)
    if not spec.has_net and spec.files.definitions:
        return [], "ok, with no net of its own"
    if spec.needs_data and spec.data.path and not spec.data.path.exists():
        return spec.warnings_without_data(), "ok as far as can be told"
    try:
        network = network_from_data(spec)
    except SpecError:
        raise
    except NnspecError as fault:
        raise spec.error_at("data.path", fault.message, fault.help) from None
    return network.warnings, f"ok, {network.params:,} parameters"
