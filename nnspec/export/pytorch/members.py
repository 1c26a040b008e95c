"""The module's `__init__`: its layers, weights and constants, under the names that they have in the spec."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nnspec.export.naming import Names
from nnspec.export.operations import Values
from nnspec.export.pytorch.layers import Module, TorchCall
from nnspec.export.pytorch.spelling import identifier, literal
from nnspec.graph.network import Network
from nnspec.ir.tensor import Tensor

# What every nn.Module has, so that a step cannot go by that name.
MODULE_ATTRIBUTES = """
    T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches eval
    extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict modules
    mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook register_buffer
    register_forward_hook register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook
    register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module register_parameter
    register_state_dict_post_hook register_state_dict_pre_hook requires_grad_ set_extra_state set_submodule
    share_memory state_dict to to_empty train training type xpu zero_grad
"""


class Members:
    def __init__(self, network: Network, nodes: Iterable[Tensor]) -> None:
        self.lines: list[str] = []
        self.constants: dict[Values, str] = {}
        self._paths: dict[str, str] = {}
        self._names: dict[str, Names] = defaultdict(lambda: Names(MODULE_ATTRIBUTES.split()))
        self._declared = {""}

        ops = [node.op for node in nodes]
        modules = {op.module.owner: op.module for op in ops if isinstance(op, TorchCall) and op.module}
        for step in network.steps.values():
            if step.owner in modules and step.owner not in self._declared:
                self._module(modules[step.owner])
            for name in step.parameters:
                if name not in self._declared:
                    self._weight(name, network.parameters[name].shape, network.parameters[name].trained)
        for op in ops:
            if isinstance(op, Values):
                self._constant(op)

    def path(self, name: str) -> str:
        """A dotted name of ours, as the module's state_dict has it."""
        if name not in self._paths:
            parent, _, last = name.rpartition(".")
            own = self._names[parent].claim(identifier(last))
            self._paths[name] = f"{self.path(parent)}.{own}" if parent else own
        return self._paths[name]

    def _declare(self, name: str, value: str) -> None:
        if (parent := name.rpartition(".")[0]) not in self._declared:
            self._declare(parent, "nn.Module()")
        self._declared.add(name)
        self.lines.append(f"self.{self.path(name)} = {value}")

    def _module(self, module: Module) -> None:
        self._declare(module.owner, module.constructor)
        for name in module.weights:
            owner, _, last = name.rpartition(".")
            if name in self._declared and owner != module.owner:
                self._declare(f"{module.owner}.{last}", f"self.{self.path(name)}")
        self._declared.update(module.weights)

    def _weight(self, name: str, shape: tuple[int, ...], trained: bool) -> None:
        zeros = f"torch.zeros({', '.join(map(str, shape)) or '()'})"
        self._declare(name, f"nn.Parameter({zeros})" if trained else f"nn.Buffer({zeros})")

    def _constant(self, op: Values) -> None:
        self.constants[op] = name = self._names[""].claim(identifier(op.name))
        shortest = np.array([float(str(value)) for value in op.array.flat]).reshape(op.array.shape)
        start = f"self.{name} = nn.Buffer(torch.tensor("
        self.lines.append(f"{start}{literal(shortest.tolist(), len(start))}), persistent=False)")
