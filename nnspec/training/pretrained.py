"""`init_from`: starting weights from a safetensors file, which may be a model of ours or anyone's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nnspec import model_file
from nnspec.data.preprocessing import Preprocessing
from nnspec.errors import NnspecError
from nnspec.graph.network import Network
from nnspec.graph.settings import WeightsFile
from nnspec.loading import MODEL_FILE
from nnspec.training.minibatch import Arrays

COUNTERS = "num_batches_tracked"  # PyTorch keeps one for each batchnorm, and nothing reads it
SHOWN = 6


@dataclass(frozen=True)
class Pretrained:
    request: WeightsFile
    arrays: Arrays
    preprocessing: Preprocessing | None

    @classmethod
    def read(cls, request: WeightsFile) -> Pretrained:
        path = request.path / MODEL_FILE if request.path.is_dir() else request.path
        arrays, metadata = model_file.read_safetensors(path)
        stored = model_file.verified(path, arrays, metadata)["preprocessing"] if model_file.KEY in metadata else None
        return cls(request, arrays, Preprocessing.from_json(stored) if stored else None)

    def weights_for(self, network: Network) -> Arrays:
        """Every weight that is not skipped must be on both sides, with one shape."""
        ours, skip, weights = network.parameters, self.request.skip, {}
        skipped, faults, seen = set(), [], [*ours]
        for key, array in self.arrays.items():
            names = list(_renamings(key.split("."), self.request.rename))
            name = next((name for name in names if name in ours), names[0])
            seen += [key, name]
            if _is_under(key, skip) or _is_under(name, skip) or key.endswith(COUNTERS) or ":" in key:
                skipped.add(name)
            elif name not in ours:
                faults.append(
                    f"the file's {key}" + (f", renamed {name}," if name != key else "") + " is not in the network"
                )
            elif name in weights:
                faults.append(f"two of the file's weights would become {name}")
            elif array.shape != ours[name].shape:
                skipped.add(name)
                faults.append(f"{name} is {list(ours[name].shape)}, but the file's is {list(array.shape)}")
            else:
                weights[name] = array.astype(np.float32)
        absent = (name for name in ours if name not in weights and name not in skipped and not _is_under(name, skip))
        faults += [f"{name} is not in the file" for name in absent]
        faults += [
            f"skip names {part}, which neither side has" for part in skip if not any(_is_under(n, [part]) for n in seen)
        ]
        faults += [
            f"rename names {old}, which the file does not have"
            for old, _ in self.request.rename
            if not any(f".{old}." in f".{key}." for key in self.arrays)
        ]
        if faults:
            more = [f"and {len(faults) - SHOWN} more"] if len(faults) > SHOWN else []
            message = "\n  ".join([f"{self.request.path} does not match the network:", *faults[:SHOWN], *more])
            raise NnspecError(
                message, 'match names with rename=[["theirs", "ours"]], and leave steps out with skip=[...]'
            )
        return weights

    def compare(self, network: Network, new: Preprocessing) -> None:
        """Weights that stand for particular classes, symbols or columns must not be loaded for other ones."""
        old, loaded = self.preprocessing, set(self.weights_for(network))
        weighted = [step for step in network.steps.values() if step.parameters]
        if old is None or not weighted:
            return
        first, last = weighted[0], weighted[-1]
        if old.schema and new.schema and old.schema.features != new.schema.features and loaded & set(first.parameters):
            message = f"{self.request.path} was trained on other columns, so the weights of {first.name} do not fit"
            raise NnspecError(message, f"start that step afresh with skip=[{first.name}]")
        for before, now in zip(old.targets.values(), new.targets.values()):
            if before.classes and now.classes and before.classes != now.classes and loaded & set(last.parameters):
                message = (
                    f"{self.request.path} has the classes {list(before.classes)}, but the data has {list(now.classes)}"
                )
                raise NnspecError(message, f"start the last step afresh with skip=[{last.name}]")


def _is_under(name: str, parts: Sequence[str]) -> bool:
    return f"{name}.".startswith(tuple(f"{part}." for part in parts))


def _renamings(parts: list[str], rules: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Each way to apply the rules to runs of a dotted name's parts, the most thorough first."""
    readings = [(old.count(".") + 1, new) for old, new in rules if parts[: old.count(".") + 1] == old.split(".")]
    for length, new in [*sorted(readings, reverse=True), (1, parts[0])]:
        if length == len(parts):
            yield new
        else:
            yield from (f"{new}.{rest}".lstrip(".") for rest in _renamings(parts[length:], rules))
