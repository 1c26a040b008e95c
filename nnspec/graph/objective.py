"""Joins a network to its `train` block: which loss reads which output, and whether training can work at all."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nnspec.argument_types import Choice
from nnspec.config.request import DataRequest, InputRequest, TargetKind, TargetRequest
from nnspec.config.train import LossTerm, TrainSettings
from nnspec.formulas.losses import LOSS_AFTER, LOSSES
from nnspec.frontend.binding import slots_of, with_argument
from nnspec.frontend.builder import within_blocks
from nnspec.graph.network import Network, NetworkOutput
from nnspec.graph.nodes import LayerNode
from nnspec.graph.receptive_field import reaches
from nnspec.layers.shapes import feature_count
from nnspec.syntax.diagnostics import Diagnostic, Label, listed, nearest, raise_errors
from nnspec.syntax.source import Edit

_NEEDS = {loss: activation for activation, loss in LOSS_AFTER.items()}


def loss_terms(network: Network, train: TrainSettings) -> tuple[LossTerm, ...]:
    """The terms of the loss, each naming the result that it reads."""
    if train.loss:
        return tuple(replace(term, result=term.result or network.outputs[0].name) for term in train.loss)
    return tuple(LossTerm(1.0, Choice.of(LOSSES[_default_loss(output)]), output.name) for output in network.outputs)


def _default_loss(output: NetworkOutput) -> str:
    return LOSS_AFTER.get(output.activation or "", "mse")


def data_request(network: Network, train: TrainSettings) -> DataRequest:
    """What the network asks of its data. It may be an outline, with shapes unknown."""
    outputs = {output.name: output for output in network.outputs}
    targets = {}
    for term in loss_terms(network, train):
        if term.loss.name != "mean" and (output := outputs.get(term.result or "")):
            kind = _target_kind(term.loss.name, network.steps[output.step])
            standardize = kind == "numbers" and output.linear
            targets[output.name] = TargetRequest(output.name, kind, output.shape or None, standardize)
    inputs = (InputRequest(given.name, given.shape or None, given.ids) for given in network.inputs)
    return DataRequest(tuple(inputs), tuple(targets.values()))


def _target_kind(loss: str, last: LayerNode) -> TargetKind:
    units = feature_count(last.shape) if last.shape else last.arguments.get("units")
    if loss == "cross_entropy" or (loss == "hinge" and units != 1):
        return "classes"
    return "binary" if loss in (*_NEEDS, "hinge") else "numbers"


def check_training(network: Network, train: TrainSettings) -> list[Diagnostic]:
    """Raises a SpecError if this network cannot be trained so. Returns the warnings."""
    found = [*loss_faults(network, train), *training_faults(network, train)]
    found += seen_answers(network) if network.data_shapes and network.data_shapes.next_symbol else ()
    frozen = network.steps_under(train.freeze)
    if not any(weight.trained and weight.step not in frozen for weight in network.parameters.values()):
        message = "every weight is frozen" if network.parameters else "this network has no weights to train"
        found.append(Diagnostic("untrainable", message, train.spans.get("freeze", network.span)))
    return raise_errors(found)


def training_faults(network: Network, train: TrainSettings) -> Iterator[Diagnostic]:
    for name in train.freeze:
        if not any(network.steps[step].parameters for step in network.steps_under([name])):
            near = nearest(name, network.results)
            message = f"`{name}` is no step or block with weights, so it cannot be frozen"
            help = f"did you mean `{near}`?" if near and name not in network.results else "`nnspec inspect` lists them"
            yield Diagnostic("unknown-name", message, train.spans.get("freeze", network.span), help=help)
    yield from _blocked_gradients(network, train)


def loss_faults(network: Network, train: TrainSettings) -> Iterator[Diagnostic]:
    """These need no shapes."""
    outputs = {output.name: output for output in network.outputs}
    for term in train.loss:
        span, known = term.span or network.span, network.results if term.loss.name == "mean" else outputs
        if term.result is None and len(outputs) > 1:
            message = f"this network has the outputs {listed(list(outputs))}, so the loss must name one"
            yield Diagnostic("loss-mismatch", message, span, help=f"write {term.loss.name}({next(iter(outputs))})")
        elif term.result is not None and term.result not in known:
            near = nearest(term.result, known)
            help = f"did you mean `{near}`?" if near else f"mark it in the net with `output {term.result}`"
            what = "result" if term.loss.name == "mean" else "output"
            yield Diagnostic("unknown-name", f"there is no {what} named `{term.result}`", span, help=help)
        elif term.loss.name != "mean":
            yield from _misfit(term, outputs[term.result or network.outputs[0].name], network)


def _misfit(term: LossTerm, output: NetworkOutput, network: Network) -> Iterator[Diagnostic]:
    loss, last, fitting = term.loss.name, network.steps[output.step], _default_loss(output)
    if last.kind == "unknown" or loss == fitting:
        return
    span, related = term.span or network.span, (Label(last.span, "the last step"),)
    instead = f"{fitting}({term.result})" if term.result else fitting
    help, fix = f"after {output.activation}, use {fitting}", Edit(span, instead)
    if loss in _NEEDS:
        if not output.activation:
            help, fix = f"end the net with `-> {_NEEDS[loss]}`", Edit(last.span.after, f" -> {_NEEDS[loss]}")
        message = f"{loss} needs {_NEEDS[loss]} as the last step"
        yield Diagnostic("loss-mismatch", message, span, related=related, help=help, fix=fix if last.call else None)
    elif output.activation == "step" or (loss == "hinge" and output.activation):
        reason = "no gradient passes it" if output.activation == "step" else "it needs bare scores"
        message = f"{loss} cannot follow {output.activation}: {reason}"
        yield Diagnostic("loss-mismatch", message, span, related=related, help=help, fix=fix)
    elif output.activation == "softmax":
        message = f"{loss} after softmax learns slowly, and takes the target as numbers, not classes"
        yield Diagnostic("loss-mismatch", message, span, related=related, help=help, fix=fix, severity="warning")


def _blocked_gradients(network: Network, train: TrainSettings) -> Iterator[Diagnostic]:
    frozen, lasts = network.steps_under(train.freeze), {output.step for output in network.outputs}
    for step in network.steps.values():
        if step.kind == "step" and step.name not in lasts:
            before = network.upstream(step.name) - frozen
            if any(network.steps[name].parameters for name in before):
                message = "no gradient passes `step`, so the weights before it cannot be trained"
                help = "use `sigmoid`, `tanh` or `relu` here; `step` can only be the last step"
                fault = Diagnostic("untrainable", message, step.span, help=help, fix=Edit(step.span, "sigmoid"))
                yield within_blocks(fault, step.blocks)
                return


def seen_answers(network: Network) -> Iterator[Diagnostic]:
    """An output for each time step must not depend on later steps, which hold its target."""
    ahead = {name: any(reach.sees_ahead for reach in axes) for name, axes in reaches(network).items()}
    leaking = [output.step for output in network.outputs if len(output.shape) == 2 and ahead[output.step]]
    if not leaking:
        return
    culprit = network.steps[leaking[0]]
    while earlier := [name for name in culprit.inputs if ahead[name]]:
        culprit = network.steps[earlier[0]]
    help, fix = "predict from earlier steps only", None
    mending = {"attention": ("causal", "true"), "conv": ("pad", "causal"), "pool": ("pad", "causal")}.get(culprit.kind)
    if culprit.arguments.get("bidirectional"):
        mending = ("bidirectional", "false")
    if mending and culprit.call and culprit.layer and culprit.arguments.get(mending[0]) != mending[1]:
        help, fix = f"set {'='.join(mending)}", with_argument(culprit.call, slots_of(culprit.layer.function), *mending)
    message = f"{culprit.kind} reads later time steps, so the network would see the symbol that it is to predict"
    yield within_blocks(Diagnostic("sees-answer", message, culprit.span, help=help, fix=fix), culprit.blocks)
