"""The forecast that a time series' model has to beat: that nothing will change."""

import numpy as np

from nnspec.data.preprocessing import Preprocessing
from nnspec.data.splits import Split
from nnspec.training.metrics import RegressionMetric


def no_change(preprocessing: Preprocessing, split: Split) -> dict[str, float] | None:
    """The errors of repeating each window's last value. None unless one numeric output's columns are all inputs."""
    schema = preprocessing.schema
    if not schema or not schema.window or len(preprocessing.inputs) != 1 or len(preprocessing.targets) != 1:
        return None
    ((source, given),), ((name, wanted),) = preprocessing.inputs.items(), preprocessing.targets.items()
    starts = np.cumsum([0, *(feature.width for feature in schema.features)])
    positions = {feature.column: start for feature, start in zip(schema.features, starts) if feature.kind == "number"}
    if wanted.kind != "numbers" or wanted.shape != (len(wanted.columns),) or not set(wanted.columns) <= set(positions):
        return None
    cells, metric = [positions[column] for column in wanted.columns], RegressionMetric(wanted)
    for block in split.blocks():
        last = block.inputs[source][block.rows].reshape(len(block.rows), schema.window, -1)[:, -1]
        in_units = ((last - np.array(given.shift or 0)) / np.array(given.scale or 1))[:, cells]
        metric.add(wanted.from_units(in_units), block.targets[name][block.rows])
    return metric.metrics()
