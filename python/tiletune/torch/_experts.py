"""Runs the experts of a Hugging Face MoE layer as two grouped products, with no wait for the host."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._C import is_grad_enabled
from torch.compiler import is_dynamo_compiling

from tiletune.torch import _activations, _epilogues, _layers, _operators, _route, _settings, _structure
from tiletune.torch._launch import PLAIN_TYPES, is_watched, pytorchs_math

WEIGHTS = ("gate_up_proj", "down_proj")
_ARGUMENTS = ["hidden_states", "top_k_index", "top_k_weights"]
_USUAL_FORM = {"has_gate": True, "is_concatenated": True, "is_transposed": False, "has_post_expert_norm": False}
"""Flags that transformers gives each such module."""


class Experts(NamedTuple):
    module: Any
    activation: str
    top_k: int


class Decided(NamedTuple):
    route: _route.Route
    activation: str
    top_k: int
    function: Any
    """The module's `act_fn`."""
    settings: _settings.Settings
    wins_everywhere: bool


class _Grouped(_layers.Replacement):
    def instead(self: Any, *arguments: Any) -> Any:
        parameters = self._parameters
        if len(arguments) != 3 or not all(name in parameters for name in WEIGHTS):
            return None
        tensors = (*arguments, *(parameters[name] for name in WEIGHTS))
        decided = self._tiletune_routes
        if not has_its_activation(self, decided):
            return None
        return _routed(decided, *tensors) if all(type(each) in PLAIN_TYPES for each in tensors) else None


def has_its_activation(module: Any, decided: Decided) -> bool:
    function = module.act_fn
    is_observed = isinstance(function, torch.nn.Module) and _layers.is_observed(function)
    return function is decided.function and not is_observed and _settings.are_kept(function, decided.settings)


def decided_for(experts: Experts, route: _route.Route, wins_everywhere: bool) -> Decided:
    decided = Decided(route, experts.activation, experts.top_k, experts.module.act_fn, {}, wins_everywhere)
    _structure.function_of(decided.function, decided.settings)
    return decided


def set_route(experts: Experts, route: _route.Route, wins_everywhere: bool) -> None:
    _layers.replace(experts.module, _Grouped, decided_for(experts, route, wins_everywhere))


def find_experts(model: torch.nn.Module) -> tuple[dict[str, Experts], dict[str, str]]:
    """By name, those that can be replaced, and why each of the others cannot."""
    parents = {child: module for module in model.modules() for child in module.children()}
    found, unsupported = {}, {}
    for name, module in model.named_modules():
        if not all(getattr(module._parameters.get(weight), "ndim", 0) == 3 for weight in WEIGHTS):
            continue
        name = name or type(module).__name__
        activation = _activations.GATED_BY.get(_structure.function_of(getattr(module, "act_fn", len)) or "")
        top_k = _top_k(module, parents.get(module))
        if reason := _obstacle(module):
            unsupported[name] = reason
        elif activation is None:
            unsupported[name] = "its activation is neither SiLU nor GELU"
        elif top_k is None:
            unsupported[name] = "nothing says how many experts a token has"
        else:
            found[name] = Experts(module, activation, top_k)
    return found, unsupported


def _obstacle(module: Any) -> str | None:
    # No check on random input would show a step that only some values reach, such as a clamp.
    is_known = _layers.own_class_of(module).forward.__module__.startswith("transformers.")
    if not is_known or "forward" in vars(module) or list(inspect.signature(module.forward).parameters) != _ARGUMENTS:
        return "it has a forward of its own"
    if getattr(getattr(module, "_apply_gate", None), "__name__", "_default_apply_gate") != "_default_apply_gate":
        return "it has a gate of its own"
    gate_up, down = (module._parameters[name] for name in WEIGHTS)
    count, width, inner = down.shape
    is_usual = all(getattr(module, flag, usual) == usual for flag, usual in _USUAL_FORM.items())
    if not is_usual or len([*module.parameters()]) != 2 or gate_up.shape != (count, 2 * inner, width):
        return "its experts have biases, or weights in another layout"
    if reason := _layers.obstacle_in(module._parameters, *WEIGHTS):
        return reason
    return "autocast would convert its weights" if _operators.autocast_dtype(down) not in (None, down.dtype) else None


def _top_k(module: Any, parent: Any) -> int | None:
    routers = [] if parent is None else [parent, *parent.children()]
    counts = [getattr(each, "top_k", None) for each in routers]
    counts.append(getattr(getattr(module, "config", None), "num_experts_per_tok", None))
    return next((count for count in counts if type(count) is int and 1 <= count <= len(module.down_proj)), None)


def _routed(decided: Decided, *tensors: Any) -> Any:
    hidden, chosen, shares, gate_up, down = tensors
    is_compiling, route = is_dynamo_compiling(), decided.route
    if not is_compiling and is_watched():
        return _layers.past_default_device(_routed, decided, *tensors)
    if (is_grad_enabled() and any(each.requires_grad for each in tensors)) or not _is_as_measured(decided, *tensors):
        return None
    tokens = hidden.shape[0]
    if not is_compiling:
        is_ours = route.covers(tokens)
    elif torch.fx.experimental.symbolic_shapes.has_static_value(tokens):
        is_ours = route.may_cover(tokens)
    else:
        is_ours = decided.wins_everywhere
    if not is_ours:
        return None
    run, rest = _operator if is_compiling else multiply, (gate_up, down, decided.activation, route.number)
    return mix(hidden, chosen, shares, down.shape[0], lambda rows, ends, scaled: run(rows, ends, scaled, *rest))


def mix(hidden: Any, chosen: Any, shares: Any, count: int, run: Callable[[Any, Any, Any], Any]) -> torch.Tensor:
    """Each token's sum over its experts. `run` takes rows that are sorted by expert, their ends and their shares."""
    sorted_experts, order = chosen.flatten().sort()
    experts = torch.arange(count, dtype=chosen.dtype, device=chosen.device)
    ends = torch.searchsorted(sorted_experts, experts, right=True, out_int32=True)
    rows = hidden.index_select(0, order // chosen.shape[1])
    shares = shares.flatten().index_select(0, order).to(shares_dtype(hidden.dtype))
    rows = run(rows, ends, shares)
    unsorted = torch.empty_like(rows).index_copy_(0, order, rows)
    return unsorted.unflatten(0, chosen.shape).sum(1, dtype=hidden.dtype)


def shares_dtype(dtype: torch.dtype) -> torch.dtype:
    """Routers differ in theirs, and one tuned kernel serves them all."""
    return dtype if dtype is torch.float64 else torch.float32


def are_routed_tokens(hidden: Any, chosen: Any, shares: Any, width: int) -> bool:
    if hidden.ndim != 2 or chosen.ndim != 2 or chosen.shape != shares.shape or chosen.is_floating_point():
        return False
    return bool(hidden.shape == (chosen.shape[0], width))


def _is_as_measured(decided: Decided, hidden: Any, chosen: Any, shares: Any, gate_up: Any, down: Any) -> bool:
    route, (n, k) = decided.route, decided.route.shape
    if not are_routed_tokens(hidden, chosen, shares, k) or chosen.shape[1] != decided.top_k:
        return False
    if gate_up.shape[1:] != (n, k) or down.shape != (gate_up.shape[0], k, n // 2):
        return False
    return (
        hidden.device in route.devices
        and all(each.device == hidden.device for each in (chosen, shares, gate_up, down))
        and hidden.dtype == gate_up.dtype == down.dtype == route.dtype
        and _operators.autocast_dtype(hidden) in (None, route.dtype)
        and gate_up.is_contiguous()
        and down.is_contiguous()
    )


def multiply(rows: Any, ends: Any, shares: Any, gate_up: Any, down: Any, activation: str, route: int) -> torch.Tensor:
    tuner, math = _route.tuner_of(route), pytorchs_math(rows.dtype)
    inner = _epilogues.launch(tuner, _epilogues.experts_up(rows.contiguous(), gate_up, activation, ends, math))
    result = rows.new_zeros(rows.shape)  # With expert parallelism, rows of other ranks' experts lie past the last end.
    return _epilogues.launch(tuner, _epilogues.experts_down(inner, down, shares.contiguous(), ends, result, math))


_operator = _operators.define_inner(
    "_experts(Tensor rows, Tensor ends, Tensor shares, Tensor gate_up, Tensor down, str activation, int route)"
    " -> Tensor",
    run=multiply,
    fake=lambda rows, *_: rows.new_empty(rows.shape),
)
