"""A network for the commands that only look at it. Its data is opened only if a shape depends on it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nnspec.frontend.spec import Overrides, Spec
from nnspec.graph.network import Network


def network_from_data(spec: Spec) -> Network:
    if not (spec.needs_data and spec.has_data):
        return spec.network()

    from nnspec.data.source import DataSource

    return spec.network(DataSource(spec.data).data_shapes(spec.request(), spec.train.seed))


def open_network(path: Path, overrides: Overrides) -> tuple[Spec, Network, Mapping[str, np.ndarray] | None]:
    """From a spec, which has no weights, or from a saved model."""
    from nnspec.storage.loading import open_source

    source = open_source(path, overrides)
    return source.spec, network_from_data(source.spec) if source.weights is None else source.network, source.weights
