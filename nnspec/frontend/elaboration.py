"""Elaborates a spec's files into a network: once before its data is read, and again with what the data says."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass

from nnspec.config.request import DataShapes
from nnspec.frontend.binding import Faults
from nnspec.frontend.definitions import define_constants, gather_blocks
from nnspec.frontend.elaborator import Elaborator
from nnspec.frontend.environment import Environment
from nnspec.frontend.files import Files
from nnspec.frontend.flow import Flow
from nnspec.frontend.naming import Naming, duplicate
from nnspec.frontend.values import Names
from nnspec.graph.network import Network, NetworkOutput, layer_graph, with_followers
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import Diagnostic, error
from nnspec.syntax.limits import Exhausted


@dataclass(frozen=True)
class Elaboration:
    network: Network | None
    complete: bool  # every step was built
    constants: Names
    diagnostics: list[Diagnostic]
    data_needs: list[Diagnostic]


def elaborate(files: Files, overrides: Mapping[str, str], data_shapes: DataShapes | None) -> Elaboration:
    flow = Flow(files.main.span.source, data_shapes)
    top = Environment(ChainMap({}, {"features": flow.features, "classes": flow.classes}), Naming(None, ()))
    faults = Faults()
    try:
        blocks = gather_blocks(files, faults)
        define_constants(files, overrides, top, flow.evaluator, faults)
        nets = [item for item in files.main.items if isinstance(item, tree.Net)]
        faults += [duplicate("a net in this file", _keyword(net), _keyword(nets[0])) for net in nets[1:]]
        for fault in faults:
            flow.report(fault, top)
        elaborator = Elaborator(flow, blocks, top)
        network = _network(nets[0], flow, elaborator, top) if nets else None
        complete, data_needs = flow.complete, list(flow.data_needs)
        for name, block in blocks.items():
            if name not in elaborator.used_blocks and block in files.main.items:
                elaborator.unused_block(block)
    except Exhausted as limit:
        flow.diagnostics |= {(found.code, found.span): found for found in limit.fault.diagnostics}
        network, complete, data_needs = None, False, []
    return Elaboration(network, complete, Names(top.names.maps[0]), list(flow.diagnostics.values()), data_needs)


def _network(net: tree.Net, flow: Flow, elaborator: Elaborator, top: Environment) -> Network | None:
    elaborator.net(net.body)
    span = net.name.span if net.name else _keyword(net).span
    if flow.current is None:
        flow.report(error("no-input", "this net is empty", span, help="start it with `input x: [784]`"), top)
        return None
    marked = {name: step for name, (_, step) in elaborator.declarations.outputs.items()} or {"output": flow.current}
    graph = layer_graph(flow.steps)
    network = Network(
        name=net.name.text if net.name else "Net",
        span=span,
        graph=graph,
        outputs=tuple(NetworkOutput.of(name, flow.steps[step], flow.steps) for name, step in marked.items()),
        results={**flow.results, **marked},
        parameters=with_followers(flow.builder.parameters, graph),
        data_shapes=flow.data_shapes,
    )
    if flow.complete:
        elaborator.declarations.check_totals({"params": network.params, "macs": network.macs})
    return network


def _keyword(net: tree.Net) -> tree.SyntaxNode:
    return tree.SyntaxNode(net.span.first(len("net")))
