"""From raw parts to a Dataset: fit the codings on the training rows, apply them, and look for leaks."""

from dataclasses import dataclass, field, replace

import numpy as np

from nnspec.config.data import DataSettings, Normalize, RandomCrop
from nnspec.config.request import DataRequest, DataShapes
from nnspec.data.dataset import Dataset, coded_fields
from nnspec.data.field_split import Augmentation, FieldSplit, digest
from nnspec.data.fields import Field, feature_axis, per_feature
from nnspec.data.input_coding import InputCoding, fit_scaling, fixed_scaling, oriented, unscaled_coding
from nnspec.data.parts import Kind, Part, Report, listed
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.tables.schema import Schema
from nnspec.data.target_coding import TargetCoding, fit_copy, fit_target, with_baseline
from nnspec.errors import NnspecError


@dataclass(frozen=True)
class Assembly:
    """`scaled` holds inputs whose reader has fitted their scaling. `as_given` is for arrays passed to `fit`."""

    kind: Kind
    parts: dict[str, Part]
    settings: DataSettings
    request: DataRequest
    inherited: Preprocessing | None
    report: Report
    as_given: bool = False
    schema: Schema | None = None
    scaled: dict[str, InputCoding] = field(default_factory=dict)
    default_normalize: Normalize | None = None

    def data_shapes(self) -> DataShapes:
        inputs = self._unscaled_inputs()
        shapeless = [replace(want, shape=None) for want in self.request.targets]
        return replace(self, request=replace(self.request, targets=tuple(shapeless)))._preprocessing(inputs).data_shapes

    def dataset(self, fitted: Preprocessing | None = None) -> Dataset:
        preprocessing = fitted or self._preprocessing(
            {name: self._with_scaling(name, coding) for name, coding in self._unscaled_inputs().items()}
        )
        coded: dict[int, tuple[dict[str, Field], dict[str, Field]]] = {}  # parts that share fields share arrays
        splits = {}
        for name, part in self.parts.items():
            if id(part.inputs) not in coded:
                coded[id(part.inputs)] = coded_fields(preprocessing, part, targets=True)
            splits[name] = FieldSplit(*coded[id(part.inputs)], part.rows)
        train = splits["train"] = replace(splits["train"], augmentation=self._augmentation(preprocessing))
        targets = {
            name: with_baseline(coding, train.targets[name], train.rows)
            for name, coding in preprocessing.targets.items()
        }
        preprocessing = replace(preprocessing, targets=targets)
        fingerprint = self._described(preprocessing)
        if not self.as_given or len(splits) > 1:  # `fit` is never resumed, and may be called very often
            fingerprint |= self._read_through(splits)
        warnings = list(dict.fromkeys(self.report.warnings))
        return Dataset(splits, preprocessing, fingerprint, warnings, self.report.columns, self.parts)

    def _unscaled_inputs(self) -> dict[str, InputCoding]:
        fields = self.parts["train"].inputs
        return {want.name: unscaled_coding(want, fields[want.name]) for want in self.request.inputs}

    def _with_scaling(self, name: str, coding: InputCoding) -> InputCoding:
        train, normalize = self.parts["train"], self.settings.normalize
        earlier = self._inherited_input(name, coding)
        # `fit` may be given one batch after another, and the scaling must not follow each.
        is_fitted = self.as_given and normalize and not fixed_scaling(coding, normalize)
        if earlier and (normalize is None or (is_fitted and earlier.scale)):
            return replace(coding, scale=earlier.scale, shift=earlier.shift)
        if name in self.scaled:
            return self.scaled[name]
        if self.as_given and coding.dtype == "float32" and normalize is None:
            return replace(coding, pixels=coding.pixels and None)
        coding.check_kind(name, train.inputs[name].dtype, train.origin)
        normalize = normalize or self.default_normalize
        return fit_scaling(
            coding, oriented(train.inputs[name], coding.shape, name, train.origin), train.rows, normalize
        )

    def _inherited_input(self, name: str, coding: InputCoding) -> InputCoding | None:
        """The earlier model's coding of this input, if it was for the same kind of values."""
        if (
            not self.inherited
            or bool(self.inherited.schema) != bool(self.schema)
            or (self.as_given and not coding.pixels and self.settings.normalize is None)
        ):
            return None
        inputs = self.inherited.inputs
        earlier = inputs.get(name) or (next(iter(inputs.values())) if len(inputs) == 1 else None)
        if earlier and earlier.pixels == coding.pixels and _features(earlier) == _features(coding):
            return earlier
        return None

    def _preprocessing(self, inputs: dict[str, InputCoding]) -> Preprocessing:
        labelled = [part for name, part in self.parts.items() if name != "test"]
        earlier = self.inherited.targets if self.inherited else {}
        targets: dict[str, TargetCoding] = {}
        for number, want in enumerate(self.request.targets):
            if self.settings.target_is_input and number == 0:
                targets[want.name] = fit_copy(want, *next(iter(inputs.items())))
            elif want.name in labelled[0].targets:
                before = earlier.get(want.name)
                known = before.classes if before and before.shape == want.shape else None
                coding = targets[want.name] = fit_target(want, labelled, self.as_given, known)
                if known and coding.classes and coding.classes != known:
                    change = f"were {listed(known)}, and are now {listed(coding.classes)}"
                    self.report.warnings.append(f"the classes of the model that training starts from {change}")
        return Preprocessing(self.kind, inputs, targets, schema=self.schema, encoding=self.settings.encoding)

    def _augmentation(self, preprocessing: Preprocessing) -> Augmentation:
        steps = self.settings.augment
        if not steps:
            return Augmentation()
        inputs, targets, sizes = {}, {}, set()
        for name, image in preprocessing.inputs.items():
            if len(image.shape) == 3:
                black = image.shift if image.shift and image.dtype == "float32" else (0,)
                inputs[name] = per_feature(black, image.shape)
                sizes.add(image.shape[1:])
        if not inputs:
            raise NnspecError("`augment` is for images, but no input has the shape [channels, height, width]")
        if any(isinstance(step, RandomCrop) and not 0 <= step.pad < min(map(min, sizes)) for step in steps):
            raise NnspecError(f"crop's pad must be less than the image's size, {list(min(sizes))}")
        for name, target in preprocessing.targets.items():
            if len(target.shape) == 3 and target.shape[1:] in sizes:
                targets[name] = per_feature(tuple(-np.divide(target.mean or 0.0, target.std or (1,))), target.shape)
            elif len(target.shape) == 3 or target.copies:
                raise NnspecError(f"`augment` cannot move a target of {list(target.shape)} with its image")
        return Augmentation(steps, inputs, targets)

    def _described(self, preprocessing: Preprocessing) -> dict[str, str]:
        described = {"augment": str(list(self.settings.augment)), "normalize": str(self.settings.normalize)}
        if self.schema:
            described["input columns"] = listed((feature.column for feature in self.schema.features), 100)
        for name, coding in preprocessing.targets.items():
            described[f"target of {name}"] = listed(coding.classes or coding.columns, 100) or "numbers"
        scalings = [coding.scale or () for coding in preprocessing.inputs.values()]
        scalings += [(*(coding.mean or ()), *(coding.std or ())) for coding in preprocessing.targets.values()]
        return described | {"scaling values": digest(*(np.array(scaling, np.float32) for scaling in scalings))}

    def _read_through(self, splits: dict[str, FieldSplit]) -> dict[str, str]:
        """One pass over every sample finds bad values before training does, and repeats of training samples."""
        hashes = {name: split.hashes() for name, split in splits.items()}
        whole_rows = {name: inputs + targets for name, (inputs, targets) in hashes.items()}
        for name, part in self.parts.items():
            if part.origin.row_hash and len(splits) > 1:
                whole_rows[name] += part.origin.row_hash(part.rows)
        seen = np.sort(whole_rows["train"])
        fingerprint: dict[str, str] = {}
        for name, (inputs, targets) in hashes.items():
            if name != "test":
                fingerprint |= {f"{name} samples": f"{len(inputs):,}", f"{name} values": digest(inputs, targets)}
            own = whole_rows[name]
            repeats = (
                np.count_nonzero(seen.take(np.searchsorted(seen, own), mode="clip") == own) if name != "train" else 0
            )
            if repeats:
                self.report.warnings.append(
                    f"{repeats:,} of the {len(own):,} {name} rows repeat a training row, so its score may flatter"
                )
        return fingerprint


def _features(coding: InputCoding) -> tuple[int, int]:
    return len(coding.shape), coding.shape[feature_axis(coding.shape)]
