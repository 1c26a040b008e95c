"""`nnspec gradcheck`."""

from dataclasses import asdict

from nnspec.cli.opening import open_model
from nnspec.cli.options import Json, Seed, Set, SpecPath, Threads
from nnspec.cli.output import print_json
from nnspec.cli.tables import print_table
from nnspec.errors import NnspecError


def gradcheck(spec: SpecPath, seed: Seed = None, threads: Threads = None, set_: Set = None, json: Json = False) -> None:
    """Compare each step's compiled gradient with float64 finite differences."""
    from nnspec.data.progress import progress_bar
    from nnspec.training import gradcheck as checking

    model = open_model(spec, set_, seed, threads)
    steps = {weight.step for weight in model.network.parameters.values() if weight.trained}
    with progress_bar("checking", len(steps), shown=True) as done:
        checks = checking.gradcheck(model.resolved, model.engine, done)
    failed = [check.step for check in checks if not check.ok]
    if json:
        layers = [asdict(check) | {"ok": check.ok} for check in checks]
        print_json({"ok": not failed, "tolerance": checking.TOLERANCE, "layers": layers})
    else:
        rows = (
            [
                check.step,
                check.params,
                f"{check.compiled:.6g}",
                f"{check.numeric:.6g}",
                f"{check.error:.1e}",
                "ok" if check.ok else "WRONG",
            ]
            for check in checks
        )
        print_table(["step", "weights", "compiled", "finite difference", "error", ""], rows)
        print(f"Slopes are along a random direction. The error is relative, and must be under {checking.TOLERANCE:g}.")
    if failed:
        raise NnspecError(f"the gradient is wrong for {', '.join(failed)}")
