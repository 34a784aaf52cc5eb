"""A layer of experts whose weights have been rounded and packed."""

import dataclasses
from typing import Any

import torch
from torch._C import is_grad_enabled

from tiletune._arrays import torch_library, uncompiled
from tiletune._library import HOST
from tiletune._native import BadInput
from tiletune._packed import Packed
from tiletune.torch import _activations, _experts, _layers, _operators, _rounded_weights
from tiletune.torch._launch import is_watched
from tiletune.torch._packed_linear import Weight, check_type
from tiletune.torch._route import Route


class QuantisedExperts(_rounded_weights.Holder, _layers.Replacement):
    def forward(self, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> torch.Tensor:
        rounding, tensors = self._tiletune_routes, (hidden_states, top_k_index, top_k_weights)
        if is_grad_enabled() and any(each.requires_grad for each in tensors):
            raise BadInput("quantised experts have no gradient; call them under torch.no_grad(), or restore the model")
        if not _experts.has_its_activation(self, rounding.experts):
            return super().forward(*tensors)  # type: ignore[misc]
        count, _, width = rounding.forms["gate_up_proj"].shape
        if not _experts.are_routed_tokens(*tensors, width):
            raise BadInput(f"experts take tokens x {width}, and for each token as many indices as weights")
        gate_up, down = (_rounded_weights.weight_of(self, name) for name in _experts.WEIGHTS)
        parts = *gate_up, *down, rounding.experts.activation, rounding.route.number
        multiply = _operator if is_watched() else _run
        return _experts.mix(*tensors, count, lambda rows, *rest: multiply(_operators.autocast(rows), *rest, *parts))

    @property
    def gate_up_proj(self) -> torch.Tensor:
        return _rounded_weights.dense(self, "gate_up_proj")

    @property
    def down_proj(self) -> torch.Tensor:
        return _rounded_weights.dense(self, "down_proj")


def quantise(twin: _experts.Experts, format: str, route: Route) -> None:
    _rounded_weights.round_weights(twin.module, QuantisedExperts, format, route, dict.fromkeys(_experts.WEIGHTS, False))
    note_activation(twin)


def note_activation(experts: _experts.Experts) -> None:
    """The kernels run while the module has this one. A stand-in's is another object, which has no hooks."""
    rounding = experts.module._tiletune_routes
    experts.module._tiletune_routes = rounding._replace(experts=_experts.decided_for(experts, rounding.route, True))


def by_expert(weight: Weight, count: int) -> Packed:
    """Each expert has whole strips of the packing, so their matrix is packed as they would be one by one."""
    whole = weight.packed()
    scales = whole.scales.unflatten(0, (count, -1))
    return dataclasses.replace(whole, n=whole.n // count, codes=whole.codes.view(count, -1), scales=scales)


def _run(rows: Any, ends: Any, shares: Any, *parts: Any) -> torch.Tensor:
    weights, (activation, route) = (Weight(*parts[:5]), Weight(*parts[5:10])), parts[10:]
    (*_, device), _ = torch_library().admit("hidden_states", rows)
    if device != HOST:
        check_type(rows.dtype)
        gate_up, down = (by_expert(weight, len(ends)) for weight in weights)
        return _experts.multiply(rows, ends, shares, gate_up, down, activation, route)
    gate_ups, downs = (weight.dense(rows.dtype, rows.device).chunk(len(ends)) for weight in weights)
    *groups, unrouted = rows.tensor_split(ends.tolist())
    results = [
        _activations.apply(activation, x @ w.T) @ down.T for x, w, down in zip(groups, gate_ups, downs, strict=True)
    ]
    return torch.cat([*results, torch.zeros_like(unrouted)]).mul_(shares[:, None])


_operator = _operators.define_inner(
    "_packed_experts(Tensor rows, Tensor ends, Tensor shares, "
    "Tensor codes, Tensor scales, str b_type, str scale_type, int k, "
    "Tensor down_codes, Tensor down_scales, str down_b_type, str down_scale_type, int down_k, "
    "str activation, int route) -> Tensor",
    run=uncompiled(_run),
    fake=lambda rows, *_: rows.new_empty(rows.shape),
)
