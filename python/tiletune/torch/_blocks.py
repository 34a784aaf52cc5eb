"""Runs a linear layer and its activation, or a gated MLP's gate, up and activation, as one product."""

from typing import Any, NamedTuple

import torch
from torch._C import _is_any_autocast_enabled, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from tiletune._tuner import default_tuner
from tiletune.torch import _activations, _epilogues, _joining, _layers, _linear, _operators, _quantised_layers, _route
from tiletune.torch._launch import PLAIN_TYPES, is_plain, is_watched, needs_gradient, pytorchs_math, relaunch
from tiletune.torch._settings import Settings, are_kept
from tiletune.torch._structure import Block, Steps, settings_of


class Chain(NamedTuple):
    steps: Steps
    children: tuple[tuple[str, Any], ...]
    """As they were when the steps were read."""
    settings: dict[str, Settings]
    sole_routes: tuple[_route.Route, ...]
    """Those of the first step, if it is the only block. What none of them takes is left to the module at once."""


class _Chained(_layers.Replacement):
    """A module whose `forward` is a chain of steps."""

    def instead(self: Any, *arguments: Any) -> Any:
        (steps, known, settings, sole_routes), children = self._tiletune_routes, self._modules
        if len(arguments) != 1:
            return None
        (x,) = arguments
        if sole_routes and type(x) in PLAIN_TYPES and not any(route.may_take(x) for route in sole_routes):
            return None
        if not _are_unchanged(known, children):
            return None
        for name, each in settings.items():
            if not are_kept(children[name] if name else self, each):
                return None
        for step in steps:
            x = children[step](x) if isinstance(step, str) else run(step, children, x)
        return x

    # A copy or a conversion gives each parameter memory of its own.

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        _rejoin(self)

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        result = super()._apply(*arguments, **keywords)  # type: ignore[misc]
        _rejoin(self)
        return result


def set_steps(module: Any, steps: Steps) -> None:
    first, *others = steps
    is_sole = all(isinstance(step, str) for step in others)
    sole_routes = tuple(filter(None, first.routes)) if is_sole and isinstance(first, Block) else ()
    chain = Chain(steps, tuple(module._modules.items()), settings_of(module, steps), sole_routes)
    _layers.replace(module, _Chained, chain)


def _are_unchanged(known: tuple[tuple[str, Any], ...], children: dict[str, Any]) -> bool:
    for name, child in known:
        if children.get(name, known) is not child:
            return False
    return len(known) == len(children)


def _rejoin(module: Any) -> None:
    chain, children = module._tiletune_routes, module._modules
    for step in chain.steps if chain and _are_unchanged(chain.children, children) else ():
        if isinstance(step, Block) and len(step.first) == 2:
            gate, up = (children[name] for name in step.first)
            if _are_quantised([gate, up]):
                _quantised_layers.join(gate, up)
            devices = {device for route in step.routes if route for device in route.devices}
            if _parameters_of(gate) and gate.weight.device in devices and not _joining.obstacle(gate, up):
                _joining.join(gate, up)


def run(block: Block, children: dict[str, Any], x: Any) -> Any:
    hidden, before = _relaunched(block, children, x), None
    if hidden is None:
        hidden, before = _fused(block, children, x) or (_unfused(block, children, x), None)
    if block.last is None:
        return hidden
    last = children[block.last]
    result = None if before is None else _followed(block, last, hidden, before)
    return last(hidden) if result is None else result


def _unfused(block: Block, children: dict[str, Any], x: Any) -> Any:
    name = _activations.GATED.get(block.activation, block.activation)
    function = _activations.FUNCTIONS[name] if block.function is None else children[block.function]
    first = children[block.first[0]](x)
    if block.activation not in _activations.GATED:
        return function(first)
    if len(block.first) == 2:
        return function(first) * children[block.first[1]](x)
    gate, up = first.chunk(2, -1)
    return function(gate) * up


def _relaunched(block: Block, children: dict[str, Any], x: Any) -> torch.Tensor | None:
    """What `_fused` gives in eager inference on operands like earlier ones, in the least host time. Otherwise None."""
    route = block.routes.inference
    if route is None or is_watched() or _is_any_autocast_enabled() or type(x) not in PLAIN_TYPES:
        return None
    first, is_pair = children[block.first[0]], len(block.first) == 2
    parameters = _parameters_of(first)
    ups = _parameters_of(children[block.first[1]]) if is_pair else ()
    if not parameters or (is_pair and not ups) or needs_gradient(x, *parameters, *ups):
        return None
    if block.function is not None and _layers.is_observed(children[block.function]):
        return None
    weight, bias = parameters
    if weight.dtype is not route.dtype or not route.covers(x.numel() // route.shape[1]):
        return None
    tuner, is_linear = route.tuner or default_tuner(), isinstance(first, torch.nn.Linear)
    return relaunch(tuner, x, weight, is_linear, bias, None, block.activation, route.math, ups or None)


def _fused(block: Block, children: dict[str, Any], x: Any) -> tuple[torch.Tensor, torch.Tensor | None] | None:
    """The activation's result, and its input if a gradient needs that. None leaves the call to the children."""
    if type(x) not in PLAIN_TYPES or x.is_nested:
        return None
    layers = [children[name] for name in block.first]
    if block.function is not None and _layers.is_observed(children[block.function]):
        return None
    if _are_quantised(layers):
        return _quantised(block, layers, x)
    parameters = [_parameters_of(layer) for layer in layers]
    if not all(parameters):
        return None
    is_compiling = is_dynamo_compiling()
    if not is_compiling and is_watched():
        return _layers.past_default_device(_fused, block, children, x)  # type: ignore[no-any-return]
    tensors = [each for pair in parameters for each in pair]
    records = is_grad_enabled() and any(each is not None and each.requires_grad for each in (x, *tensors))
    route = block.routes.training if records else block.routes.inference
    # Inductor fuses activations with their neighbours in the backward pass, which is not what was raced.
    if route is None or (is_compiling and records) or not (is_compiling or route.covers(x.numel() // route.shape[1])):
        return None

    if len(layers) == 1:
        weight, bias = _layers.linear_weight(layers[0]), tensors[1]
    elif is_compiling:
        return _compiled_gate_and_up(block, route, layers, x, *tensors)  # type: ignore[no-any-return]
    else:
        weight, bias = _joined(*tensors, records=records)
    if records:
        results = _layers.routed(block.routes, x, weight, bias, block.activation, _linear.activated)
        if results is not None and len(layers) == 2 and x.requires_grad and results[0].dtype == weight.dtype:
            _joining.watch(tensors[2], results[0].grad_fn)
        return results  # type: ignore[no-any-return]
    hidden = _layers.routed(block.routes, x, weight, bias, block.activation)
    return None if hidden is None else (hidden, None)


def _are_quantised(layers: list[Any]) -> bool:
    return all(isinstance(layer, _quantised_layers.Quantised) for layer in layers)


def _quantised(block: Block, layers: list[Any], x: Any) -> tuple[torch.Tensor, None] | None:
    if any(_layers.is_observed(layer) for layer in layers) or not _quantised_layers.can_fuse(block.activation, *layers):
        return None
    return _quantised_layers.product(x, block.activation, *layers), None


def _parameters_of(layer: Any) -> tuple[Any, ...]:
    """Its weight and its bias, or nothing if a call of it would do more than use those."""
    parameters = layer._parameters
    if "weight" not in parameters or "bias" not in parameters or _layers.is_observed(layer):
        return ()
    weight, bias = parameters["weight"], parameters["bias"]
    is_dense = type(weight) in PLAIN_TYPES and weight.layout == torch.strided
    return (weight, bias) if is_dense and (bias is None or type(bias) in PLAIN_TYPES) else ()


def _joined(gate: Any, gate_bias: Any, up: Any, up_bias: Any, *, records: bool) -> tuple[Any, Any]:
    """The weight and the bias of both, or None for each if they lie apart."""
    if not _joining.are_joined(gate, up) or (gate_bias is None) != (up_bias is None):
        return None, None
    if gate_bias is None:
        return _joining.joined(gate, up, records), None
    if not _joining.are_joined(gate_bias, up_bias):
        return None, None
    return _joining.joined(gate, up, records), _joining.joined(gate_bias, up_bias, records)


def _route_of(layer: Any, mode: str) -> int:
    routes = layer.__dict__.get("_tiletune_routes")
    return _route.number_of(None if routes is None else getattr(routes, mode))


def _compiled_gate_and_up(block: Block, route: _route.Route, layers: list[Any], x: Any, *tensors: Any) -> Any:
    """A compiler knows no addresses, so the operator is given both weights."""
    half = route.shape[0] // 2, route.shape[1]
    if _is_any_autocast_enabled() or not route.may_take(x):
        return None
    if not all(_layers.is_as_measured(route, half, x, *pair) for pair in (tensors[:2], tensors[2:])):
        return None
    routes = route.number, _route_of(layers[0], "inference"), _route_of(layers[1], "inference")
    return _gate_and_up(x, *tensors, block.activation, *routes), None


def _run_gate_and_up(x: Any, gate: Any, gate_bias: Any, up: Any, up_bias: Any, activation: str, *routes: int) -> Any:
    weight, bias = _joined(gate, gate_bias, up, up_bias, records=False)
    if weight is not None and _route.tuner_for(routes[0], x, weight):
        return _linear.untracked(x, weight, bias, activation, None, None, routes[0])
    gates = _linear.untracked(x, gate, gate_bias, None, None, None, routes[1])
    ups = _linear.untracked(x, up, up_bias, None, None, None, routes[2])
    return _activations.FUNCTIONS[_activations.GATED[activation]](gates) * ups


_gate_and_up = _operators.define_inner(
    "_gate_and_up(Tensor input, Tensor gate, Tensor? gate_bias, Tensor up, Tensor? up_bias, str activation, "
    "int route, int gate_route, int up_route) -> Tensor",
    run=_run_gate_and_up,
    fake=lambda input, gate, *_: input.new_empty((*input.shape[:-1], gate.shape[0])),
)


def _followed(block: Block, last: Any, hidden: torch.Tensor, before: torch.Tensor) -> torch.Tensor | None:
    """What the last layer gives in a call that records a gradient, or None to leave that to the layer."""
    route = block.routes.training
    if route is None or not _parameters_of(last):
        return None
    weight, bias = _layers.linear_weight(last), last._parameters["bias"]
    if not _layers.is_as_measured(route, (weight.shape[0], hidden.shape[-1]), hidden, weight, bias):
        return None
    if _is_any_autocast_enabled():
        weight, bias = _operators.autocast(weight), _operators.autocast(bias)
    return _apply_last(hidden, weight, bias, before, block.activation, route.number, _route_of(last, "training"))


class _Last(torch.autograd.Function):  # type: ignore[misc]
    """A linear layer on `hidden = activation(before)`. It passes its gradient straight to `before`, in one product."""

    @staticmethod
    def forward(ctx: Any, hidden: Any, weight: Any, bias: Any, before: Any, *options: Any) -> torch.Tensor:
        ctx.activation, ctx.fused_route, ctx.route = options
        ctx.math, ctx.is_column_major = None, _operators.is_column_major(weight)
        ctx.save_for_backward(hidden if ctx.needs_input_grad[1] else None, weight, before)
        return _linear.untracked(hidden, weight, bias, None, None, None, ctx.route).detach()  # A view is read-only.

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        hidden, weight, before = ctx.saved_tensors
        is_fused = not is_grad_enabled() and is_plain(gradient, weight, before)
        wanted = not is_fused, *ctx.needs_input_grad[1:3]
        for_hidden, for_weight, for_bias = _linear.gradients(ctx, wanted, gradient, hidden, weight)
        for_before = None
        if is_fused:
            for_before = before.new_empty(before.shape)
            math = pytorchs_math(weight.dtype)
            arguments = _epilogues.backward(gradient, weight, ctx.activation, before.contiguous(), for_before, math)
            _epilogues.launch(_route.tuner_of(ctx.fused_route), arguments)
        return for_hidden, for_weight, for_bias, for_before, None, None, None


_apply_last = _operators.applier(_Last)
