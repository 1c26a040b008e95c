"""A spec's network for those who only look at it: its data is opened only if a shape depends on it."""

from nnspec.frontend.spec import Spec
from nnspec.graph.network import Network


def network_from_data(spec: Spec) -> Network:
    if not (spec.needs_data and spec.has_data):
        return spec.network()

    from nnspec.data.source import DataSource

    return spec.network(DataSource(spec.data).data_shapes(spec.request(), spec.train.seed))
