"""A linear layer whose weight has been rounded and packed."""

from typing import Any

import torch
from torch._C import _is_any_autocast_enabled, is_grad_enabled

from tiletune._native import BadInput
from tiletune._packed import STRIP
from tiletune.torch import _joining, _layers, _operators, _packed_linear, _rounded_weights
from tiletune.torch._activations import GATED
from tiletune.torch._launch import PLAIN_TYPES, is_watched
from tiletune.torch._route import Route

_CODES, _SCALES = _rounded_weights.buffer_names("weight")


class Quantised(_rounded_weights.Holder, _layers.Replacement):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return product(input, None, self)

    @property
    def weight(self) -> torch.Tensor:
        return _rounded_weights.dense(self, "weight")


def quantise(twin: Any, format: str, route: Route) -> None:
    _rounded_weights.round_weights(twin, Quantised, format, route, {"weight": not isinstance(twin, torch.nn.Linear)})


def can_fuse(activation: str, layer: Any, up: Any = None) -> bool:
    """A gate's rows must end with a strip of the packing. Then it and an up are one weight if they lie side by side."""
    rows = layer._buffers[_SCALES].shape[0]
    if up is None:
        return activation not in GATED or rows % (2 * STRIP) == 0
    has_biases = layer._parameters["bias"] is not None, up._parameters["bias"] is not None
    is_alike = layer._tiletune_routes.route is up._tiletune_routes.route and has_biases[0] == has_biases[1]
    return is_alike and rows % STRIP == 0


def join(gate: Any, up: Any) -> None:
    for name in (_CODES, _SCALES):
        pair = gate._buffers[name], up._buffers[name]
        if (pair[0].shape, pair[0].device) == (pair[1].shape, pair[1].device) and not _joining.are_joined(*pair):
            with torch.inference_mode(False), torch.autocast("cuda", enabled=False):
                gate._buffers[name], up._buffers[name] = torch.cat(pair).chunk(2)


def product(x: Any, activation: str | None, layer: Any, up: Any = None) -> torch.Tensor:
    """Of a layer, or of a gate and an up, with any activation that they `can_fuse`."""
    rounding, buffers, bias = layer._tiletune_routes, layer._buffers, layer._parameters["bias"]
    up_codes, up_scales, up_bias = None, None, None
    if up is not None:
        up_codes, up_scales, up_bias = up._buffers[_CODES], up._buffers[_SCALES], up._parameters["bias"]
    is_plain = type(x) in PLAIN_TYPES and not is_watched()
    if not (is_plain or isinstance(x, torch.fx.Proxy)):
        _operators.check_tensor("input", x)
    if is_grad_enabled() and any(isinstance(each, torch.Tensor) and each.requires_grad for each in (x, bias, up_bias)):
        raise BadInput("a quantised layer has no gradient; call it under torch.no_grad(), or restore the model")
    if _is_any_autocast_enabled():
        x, bias, up_bias = _operators.autocast(x), _operators.autocast(bias), _operators.autocast(up_bias)
    multiply = _packed_linear.run if is_plain else _packed_linear.product
    tensors = x, buffers[_CODES], buffers[_SCALES], bias, up_codes, up_scales, up_bias
    form = rounding.forms["weight"]
    return multiply(*tensors, form.b_type, form.scale_type, form.k, activation, rounding.route.number)
