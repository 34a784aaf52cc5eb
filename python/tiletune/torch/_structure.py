"""Finds, in what a module's `forward` does, the linear layers that an activation follows."""

import inspect
import itertools
import operator
import warnings
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from tiletune.torch import _activations, _layers, _settings
from tiletune.torch._settings import Settings


class Block(NamedTuple):
    """A run of a module's `forward`. It names the module's children."""

    first: tuple[str, ...]
    """One linear layer, or the gate's and the up's."""
    activation: str
    function: str | None
    """The child that is the activation, or the gate's, if that is no plain function."""
    last: str | None = None
    """The linear layer that follows. Its backward pass takes in the activation's slope."""
    routes: _layers.Routes = _layers.Routes()


Steps = tuple[str | Block, ...]
"""Each takes the result of the one before. A name is a call of that child."""


def steps_of(module: Any, layers: Container[Any]) -> Steps:
    """Empty unless the module is such a chain, in training and out of it. Blocks are made of `layers` alone."""
    if "forward" in vars(module) or not any(child in layers for child in module.children()):
        return ()
    reader = _Reader(module._modules, layers)
    found = {() if graph is None else reader.steps(graph) for graph in _graphs_of(module, {})}
    return found.pop() if len(found) == 1 else ()


def settings_of(module: Any, steps: Steps) -> dict[str, Settings]:
    """What the steps rest on, if anything: of each activation by its name, and of the module itself under ""."""
    found: dict[str, Settings] = {"": {}}
    _graphs_of(module, found[""])
    for step in steps:
        if isinstance(step, Block) and step.function is not None:
            function_of(module._modules[step.function], found.setdefault(step.function, {}))
    return {name: settings for name, settings in found.items() if settings}


def function_of(activation: Callable[..., Any], heard: Settings | None = None) -> str | None:
    """The name of the function that it computes, whatever its class is called."""
    if isinstance(activation, torch.nn.Module):
        if activation._parameters or activation._buffers or activation._modules:
            return None
        heard = {} if heard is None else heard
        names = {function_of(_settings.listening(activation, each, heard).forward) for each in (False, True)}
        return names.pop() if len(names) == 1 else None
    probe = torch.tensor([-1e4, *(step / 4 for step in range(-48, 49)), 1e4], dtype=torch.float64, device="cpu")
    result = _attempt(activation, probe.clone())
    if not isinstance(result, torch.Tensor) or (result.shape, result.dtype) != (probe.shape, probe.dtype):
        return None
    alike = (name for name, each in _activations.FUNCTIONS.items() if torch.allclose(result, each(probe), 1e-7, 1e-7))
    return next(alike, None)


def _attempt(function: Callable[[Any], Any], argument: Any) -> Any:
    """Runs a model's own code on what it was not written for. If that fails in any way, it is not what is sought."""
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        try:
            return function(argument)
        except Exception:
            return None


def _modes() -> tuple[bool, bool, int]:
    """What a `with` block may change, and a graph does not show."""
    torch.autocast_increment_nesting()
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.autocast_decrement_nesting()


class _Tracer(torch.fx.Tracer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._modes = _modes()

    def is_leaf_module(self, module: Any, name: str) -> bool:
        return True

    def create_node(self, *arguments: Any, **keywords: Any) -> Node:
        if _modes() != self._modes:
            raise RuntimeError("it changes a mode")
        return super().create_node(*arguments, **keywords)


def _graphs_of(module: Any, heard: Settings) -> list[Any]:
    """In training and out of it, with gradients and without. None for each that cannot be had."""
    graphs = []
    for is_training, records in itertools.product((False, True), repeat=2):
        with torch.inference_mode(False), torch.set_grad_enabled(records):
            graphs.append(_attempt(_graph_of, _settings.listening(module, is_training, heard)))
    return graphs


def _graph_of(module: Any) -> Any:
    parameters = inspect.signature(module.forward).parameters.values()
    is_unary = [each.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for each in parameters] == [True]
    return _Tracer().trace(module) if is_unary else None


class _Reader:
    """Walks a graph from its output to its input."""

    def __init__(self, children: dict[str, Any], layers: Container[Any]) -> None:
        self._children, self._layers = children, layers

    def steps(self, graph: Any) -> Steps:
        input, *unexplained, output = graph.nodes
        steps: list[str | Block] = []
        node = output.args[0]
        while node is not input:
            if found := self._gated(node) or self._pair(node):
                block, nodes = found
                is_followed = bool(steps) and isinstance(steps[0], str) and self._children[steps[0]] in self._layers
                steps.insert(0, block._replace(last=str(steps.pop(0))) if is_followed else block)
            elif child := self._child(node):
                steps.insert(0, child)
                nodes = [node]
            else:
                return ()
            unexplained = [each for each in unexplained if each not in nodes]
            node = nodes[-1].args[0]
        return tuple(steps) if not unexplained and any(isinstance(step, Block) for step in steps) else ()

    # A block comes with its nodes, of which the last takes the block's input.

    def _pair(self, node: Any) -> tuple[Block, list[Node]] | None:
        if _is_unary(node) and (layer := self._layer(node.args[0])) and (function := self._function(node)):
            return Block((layer,), function, self._child(node)), [node, node.args[0]]
        return None

    def _gated(self, node: Any) -> tuple[Block, list[Node]] | None:
        if not _calls(node, operator.mul, torch.mul, "mul") or len(node.args) != 2 or node.kwargs:
            return None
        for activated, up in (node.args, node.args[::-1]):
            if not _is_unary(activated):
                continue
            gate = activated.args[0]
            first, nodes = self._gate_and_up(gate, up)
            if first and (activation := _activations.GATED_BY.get(self._function(activated) or "")):
                return Block(first, activation, self._child(activated)), [node, activated, gate, up, *nodes]
        return None

    def _gate_and_up(self, gate: Any, up: Any) -> tuple[tuple[str, ...], list[Node]]:
        """The layers that make them: one for each, or one for both."""
        names = self._layer(gate), self._layer(up)
        if names[0] and names[1] and names[0] != names[1] and gate.args == up.args:
            return (names[0], names[1]), []
        if _calls(gate, operator.getitem) and _calls(up, operator.getitem):
            halves = gate.args[0]
            is_split = _calls(halves, torch.chunk, "chunk") and (gate.args[1], up.args) == (0, (halves, 1))
            options = is_split and dict(zip(("chunks", "dim"), halves.args[1:], strict=False)) | dict(halves.kwargs)
            if options == {"chunks": 2, "dim": -1} and (layer := self._layer(halves.args[0])):
                return (layer,), [halves, halves.args[0]]
        return (), []

    def _child(self, node: Any) -> str | None:
        is_call = _is_unary(node) and node.op == "call_module" and len(node.args) == 1 and not node.kwargs
        return node.target if is_call and node.target in self._children else None

    def _layer(self, node: Any) -> str | None:
        name = self._child(node)
        return name if name and self._children[name] in self._layers else None

    def _function(self, node: Node) -> str | None:
        if node.op == "call_module":
            name = self._child(node)
            return function_of(self._children[name]) if name else None
        function = getattr(torch.Tensor, node.target, None) if node.op == "call_method" else node.target
        return function_of(lambda x: function(x, *node.args[1:], **node.kwargs))  # type: ignore[misc]


def _calls(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.op in ("call_function", "call_method") and node.target in targets


def _is_unary(node: Any) -> bool:
    """Whether it is a call on one value of the graph, and perhaps on constants."""
    is_call = isinstance(node, Node) and node.op.startswith("call_") and len(node.args) > 0
    return is_call and len(node.all_input_nodes) == 1 and node.all_input_nodes[0] is node.args[0]
