"""`init_from`: starting weights from a safetensors file, which may be a model of ours or anyone's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nnspec.config.train import WeightsFile
from nnspec.data.parts import listed
from nnspec.data.preprocessing import Preprocessing
from nnspec.errors import NnspecError, itemized
from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.storage import model_file
from nnspec.storage.loading import MODEL_FILE
from nnspec.storage.model_file import Arrays

COUNTERS = "num_batches_tracked"  # PyTorch keeps one for each batchnorm, and nothing reads it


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
        ours, names = network.parameters, self._names(network)
        taken = {key: name for key, name in names.items() if not self._skips(key) and not self._skips(name)}
        faults = []
        for key, name in taken.items():
            shape = self.arrays[key].shape
            if name not in ours:
                faults.append(f"the file's {key}{f', renamed {name},' if name != key else ''} is not in the network")
            elif shape != ours[name].shape:
                faults.append(f"{name} is {list(ours[name].shape)}, but the file's is {list(shape)}")
        repeated = (name for name, count in Counter(taken.values()).items() if count > 1)
        faults += [f"several of the file's weights would become {name}" for name in repeated]
        absent = (name for name in ours if name not in names.values() and not self._skips(name))
        faults += [f"{name} is not in the file" for name in absent]
        faults += self._idle_options([*ours, *names, *names.values()])
        if faults:
            help = 'match names with rename=[["theirs", "ours"]], and leave steps out with skip=[...]'
            raise NnspecError(itemized(f"{self.request.path} does not match the network:", faults), help)
        return {name: np.asarray(self.arrays[key], np.float32) for key, name in taken.items()}

    def _names(self, network: Network) -> dict[str, str]:
        """Our name for each of the file's weights. What a checkpoint keeps beside them has a colon in its name."""
        names = {}
        for key in self.arrays:
            if not key.endswith(COUNTERS) and ":" not in key:
                readings = list(_renamings(key.split("."), self.request.rename))
                names[key] = next((name for name in readings if name in network.parameters), readings[0])
        return names

    def _skips(self, name: str) -> bool:
        return any(_is_under(name, part) for part in self.request.skip)

    def _idle_options(self, names: list[str]) -> Iterator[str]:
        for part in self.request.skip:
            if not any(_is_under(name, part) for name in names):
                yield f"skip names {part}, which neither side has"
        for old, _ in self.request.rename:
            if not any(f".{old}." in f".{key}." for key in self.arrays):
                yield f"rename names {old}, which the file does not have"

    def compare(self, network: Network, new: Preprocessing) -> None:
        """Weights that stand for particular classes, symbols or columns must not be loaded for other ones."""
        old, loaded = self.preprocessing, set(self.weights_for(network))
        weighted = [layer for layer in network.steps.values() if layer.parameters]
        if old is None or not weighted:
            return

        def refuse(layer: LayerNode, difference: str) -> None:
            if loaded & set(layer.parameters):
                help = f"start the step that stands for them afresh, with skip=[{layer.name}]"
                raise NnspecError(f"{self.request.path} {difference}", help)

        if old.schema and new.schema and old.schema.features != new.schema.features:
            refuse(weighted[0], "was trained on other columns")
        for before, now in zip(old.targets.values(), new.targets.values()):
            if before.classes and now.classes and before.classes != now.classes:
                refuse(weighted[-1], f"has the classes {listed(before.classes)}; the data has {listed(now.classes)}")


def _is_under(name: str, part: str) -> bool:
    return f"{name}.".startswith(f"{part}.")


def _renamings(parts: list[str], rules: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Each way to apply the rules to runs of a dotted name's parts, the most thorough first."""
    readings = [(old.count(".") + 1, new) for old, new in rules if parts[: old.count(".") + 1] == old.split(".")]
    for length, new in [*sorted(readings, reverse=True), (1, parts[0])]:
        if length == len(parts):
            yield new
        else:
            yield from (f"{new}.{rest}".lstrip(".") for rest in _renamings(parts[length:], rules))
