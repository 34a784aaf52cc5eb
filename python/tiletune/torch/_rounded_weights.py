"""Keeps a module's weights rounded and packed, behind the names and the `state_dict` that they had."""

from typing import Any, NamedTuple

import torch

from tiletune._native import BadInput, Error
from tiletune._pack import pack
from tiletune.torch import _layers, _packed_linear
from tiletune.torch._packed_linear import Weight
from tiletune.torch._route import Route

_LIKE = "_tiletune_like"
"""An empty buffer, which has the type that the weights would now have."""


class Form(NamedTuple):
    """What is known of a weight beside its buffers."""

    b_type: str
    scale_type: str
    k: int
    shape: tuple[int, ...]
    """As the module's own class has it."""
    is_transposed: bool
    requires_grad: bool


class Rounding(NamedTuple):
    format: str
    route: Route
    """Only its tuner counts, since there is no other weight for PyTorch to run."""
    forms: dict[str, Form]
    """By the name of the parameter."""
    experts: Any = None
    """Of a layer of experts, what was decided about its activation."""


class Holder:
    """Beside a Replacement. Those parameters are gone. Packing is no file format, so the `state_dict` has no buffer."""

    _buffers: dict[str, Any]
    _parameters: dict[str, Any]
    _tiletune_routes: Any

    def __setattr__(self, name: str, value: Any) -> None:
        if self._tiletune_routes is not None and name in self._tiletune_routes.forms:
            raise BadInput(f"a quantised layer's {name} cannot be assigned; use load_state_dict, or restore the model")
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        own = super().extra_repr()  # type: ignore[misc]
        return ", ".join(filter(None, [own, f"quantize={self._tiletune_routes.format!r}"]))

    def _tiletune_release(self) -> None:
        others = {name: self._parameters.pop(name) for name in list(self._parameters)}  # A bias follows its weight.
        for name, form in self._tiletune_routes.forms.items():
            with torch.inference_mode(False):
                weight = _stored(self, name, self._buffers[_LIKE].device)
                self._parameters[name] = torch.nn.Parameter(weight, form.requires_grad)
            for buffer in buffer_names(name):
                delattr(self, buffer)
        self._parameters.update(others)
        delattr(self, _LIKE)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name in self._tiletune_routes.forms:
            destination[prefix + name] = _stored(self, name, "cpu")  # A GPU may have no room for all of them.
        super()._save_to_state_dict(destination, prefix, keep_vars)  # type: ignore[misc]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        names, (_, strict, missing, _, errors) = {prefix + name: name for name in self._tiletune_routes.forms}, rest
        others = {key: value for key, value in state.items() if key not in names}
        super()._load_from_state_dict(others, prefix, *rest)  # type: ignore[misc]
        for key, name in names.items():
            if state.get(key) is None:
                missing += [key] * strict
                continue
            try:
                _load(self, name, state[key])
            except Error as error:
                errors.append(f"{key} cannot be quantised: {error}")


def buffer_names(name: str) -> tuple[str, str]:
    return f"_tiletune_{name}_codes", f"_tiletune_{name}_scales"


def _rounded(format: str, values: torch.Tensor, is_transposed: bool) -> Weight:
    """Experts become the rows of one matrix."""
    return Weight.of(pack(format, weight=values.t() if is_transposed else values.flatten(0, -2)))


def round_weights(twin: Any, replacement: type, format: str, route: Route, names: dict[str, bool]) -> None:
    """Of a stand-in. `names` says of each weight whether it is stored k x n."""
    vars(twin).update(_buffers=dict(twin._buffers), _non_persistent_buffers_set=set())
    forms = {}
    for name, is_transposed in names.items():
        original = twin._parameters.pop(name)
        weight = _rounded(format, original, is_transposed)
        forms[name] = Form(*weight[2:], tuple(original.shape), is_transposed, original.requires_grad)
        twin._buffers.update(zip(buffer_names(name), weight[:2], strict=True))
        twin._buffers[_LIKE] = original.detach().new_empty(0)
    _layers.replace(twin, replacement, Rounding(format, route, forms))


def adopt(module: Any, twin: Any) -> None:
    """Gives a module the rounded weights of its stand-in."""
    rounding, forms = twin._tiletune_routes, {}
    for name, form in rounding.forms.items():
        forms[name] = form._replace(requires_grad=module._parameters.pop(name).requires_grad)
    for buffer in (_LIKE, *(each for name in forms for each in buffer_names(name))):
        module.register_buffer(buffer, twin._buffers[buffer], persistent=False)
    _layers.replace(module, type(twin).__bases__[0], rounding._replace(forms=forms))


def weight_of(module: Any, name: str) -> Weight:
    codes, scales = buffer_names(name)
    return Weight(module._buffers[codes], module._buffers[scales], *module._tiletune_routes.forms[name][:3])


def dense(module: Any, name: str) -> torch.Tensor:
    """For code that looks at a weight, such as for its type. Each call dequantises."""
    form = module._tiletune_routes.forms[name]
    values = _packed_linear.dense(*weight_of(module, name), module._buffers[_LIKE].dtype)
    return values.t() if form.is_transposed else values.view(form.shape)


def dequantised(module: Any) -> Any:
    """A stand-in of the module's own class, with the rounded values."""
    twin = _layers.stand_in(module)
    vars(twin)["_modules"] = {name: _layers.stand_in(child) for name, child in module.named_children()}
    twin._parameters.update({name: dense(module, name) for name in module._tiletune_routes.forms})
    return twin


def _stored(module: Any, name: str, device: torch.device | str) -> torch.Tensor:
    form = module._tiletune_routes.forms[name]
    values = weight_of(module, name).dense(module._buffers[_LIKE].dtype, device)
    return values.t().contiguous() if form.is_transposed else values.view(form.shape)


def _load(module: Any, name: str, given: Any) -> None:
    """In place, so that a gate and an up stay joined, and a CUDA graph sees it."""
    rounding, old = module._tiletune_routes, weight_of(module, name)
    form = rounding.forms[name]
    if not isinstance(given, torch.Tensor) or given.shape != form.shape or not given.is_floating_point():
        raise BadInput(f"it is no tensor of floats of shape {form.shape}; pass the state_dict of a model like this one")
    new = _rounded(rounding.format, given.to(old.codes.device, old.packed().scales.dtype), form.is_transposed)
    old.codes.copy_(new.codes)
    old.scales.copy_(new.scales)
