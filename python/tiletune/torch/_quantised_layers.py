"""A linear layer whose weight has been rounded and packed."""

from typing import Any, NamedTuple

import torch
from torch._C import _is_any_autocast_enabled, is_grad_enabled

from tiletune._native import BadInput, Error
from tiletune._pack import pack
from tiletune._packed import STRIP
from tiletune.torch import _joining, _layers, _operators, _packed_linear
from tiletune.torch._activations import GATED
from tiletune.torch._launch import PLAIN_TYPES, is_watched
from tiletune.torch._packed_linear import Weight
from tiletune.torch._route import Route

_CODES, _SCALES = "_tiletune_codes", "_tiletune_scales"
_LIKE = "_tiletune_like"
"""An empty buffer, which has the type that the weight would now have."""


class Rounding(NamedTuple):
    """What a quantised layer knows beside its buffers."""

    format: str
    b_type: str
    scale_type: str
    k: int
    route: Route
    """Only its tuner counts, since there is no other weight for PyTorch to run."""
    is_transposed: bool
    requires_grad: bool


class Quantised(_layers.Replacement):
    """Its parameter `weight` is None. The packing is no file format, so the buffers are not in the `state_dict`."""

    _buffers: dict[str, Any]

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return product(input, None, self)

    @property
    def weight(self) -> torch.Tensor:
        """For code that looks at it, such as for its type. Each read dequantises."""
        dense = _packed_linear.dense(*weight_of(self), self._buffers[_LIKE].dtype)
        return dense.t() if self._tiletune_routes.is_transposed else dense

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise BadInput("a quantised layer's weight cannot be assigned; use load_state_dict, or restore the model")
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, quantize={self._tiletune_routes.format!r}"  # type: ignore[misc]

    def _tiletune_release(self) -> None:
        with torch.inference_mode(False):
            weight = _stored_weight(self, self._buffers[_CODES].device)
            self._parameters["weight"] = torch.nn.Parameter(weight, self._tiletune_routes.requires_grad)
        for name in (_CODES, _SCALES, _LIKE):
            delattr(self, name)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = _stored_weight(self, "cpu")  # A GPU may have no room for all of them.
        super()._save_to_state_dict(destination, prefix, keep_vars)  # type: ignore[misc]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        key, (_, strict, missing, _, errors) = prefix + "weight", rest
        given = state.get(key)
        others = {name: value for name, value in state.items() if name != key}
        super()._load_from_state_dict(others, prefix, *rest)  # type: ignore[misc]
        if given is None:
            missing += [key] * strict
            return
        try:
            _load_weight(self, given)
        except Error as error:
            errors.append(f"{key} cannot be quantised: {error}")


def quantise(layer: Any, format: str, weight: Weight, route: Route) -> None:
    original = layer._parameters["weight"]
    is_transposed = not isinstance(layer, torch.nn.Linear)
    for name, buffer in ((_CODES, weight.codes), (_SCALES, weight.scales), (_LIKE, original.detach().new_empty(0))):
        layer.register_buffer(name, buffer, persistent=False)
    _layers.replace(layer, Quantised, Rounding(format, *weight[2:], route, is_transposed, original.requires_grad))
    layer._parameters["weight"] = None


def weight_of(layer: Any) -> Weight:
    rounding, buffers = layer._tiletune_routes, layer._buffers
    return Weight(buffers[_CODES], buffers[_SCALES], rounding.b_type, rounding.scale_type, rounding.k)


def _stored_weight(layer: Any, device: torch.device | str) -> torch.Tensor:
    """As the layer's own class has it."""
    dense = weight_of(layer).dense(layer._buffers[_LIKE].dtype, device)
    return dense.t().contiguous() if layer._tiletune_routes.is_transposed else dense


def _load_weight(layer: Any, given: Any) -> None:
    """In place, so that a gate and an up stay joined, and a CUDA graph sees it."""
    rounding, old = layer._tiletune_routes, weight_of(layer)
    wanted = (old.k, len(old.scales)) if rounding.is_transposed else (len(old.scales), old.k)
    if not isinstance(given, torch.Tensor) or given.shape != wanted or not given.is_floating_point():
        raise BadInput(f"it is no matrix of floats of shape {wanted}; pass the state_dict of a model like this one")
    given = given.to(old.codes.device, old.packed().scales.dtype)
    new = Weight.of(pack(rounding.format, weight=given.t() if rounding.is_transposed else given))
    old.codes.copy_(new.codes)
    old.scales.copy_(new.scales)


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
    return multiply(*tensors, rounding.b_type, rounding.scale_type, rounding.k, activation, rounding.route.number)
