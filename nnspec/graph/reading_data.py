"""A spec's network for those who only look at it: its data is opened only if a shape depends on it."""

from nnspec.graph.network import Network
from nnspec.graph.spec import Spec


def network_from_data(spec: Spec) -> Network:
    if not (spec.needs_data and spec.has_data):
        return spec.network()

    from nnspec.data.source import DataSource

    return spec.network(DataSource(spec.data).facts(spec.wants(), spec.train.seed))
