"""Finds a model's linear layers, and changes what they run.

A layer is changed by giving it a subclass of its own class. It stays the same object, so its parameters, hooks and
ties, and every reference to it, stay as they are.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._C import _is_any_autocast_enabled, is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn import functional
from torch.nn.modules import module as global_hooks
from torch.utils._device import DeviceContext

from tiletune._arrays import torch_library
from tiletune._library import HOST, type_name
from tiletune._native import BadInput
from tiletune._tuner import default_tuner
from tiletune.torch import _operators
from tiletune.torch._launch import PLAIN_TYPES, is_watched, relaunch
from tiletune.torch._linear import product
from tiletune.torch._route import Route

HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Routes(NamedTuple):
    """Of a layer, for calls that record no gradient and for those that do. None leaves them all to PyTorch."""

    inference: Route | None = None
    training: Route | None = None


class Replacement:
    """Stands before a module's own class. There is one for each structure that can be replaced.

    Where that class may be any, it has no `forward` but `instead`, whose None leaves a call to the module's own.
    """

    _parameters: dict[str, Any]
    _tiletune_routes: Any = None
    """What `accelerate` decided. A module that its class makes anew, such as a slice of a Sequential, has nothing."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # Pickle could not find the class by its name.
        return _blank, type(self).__bases__, self.__getstate__()

    def _tiletune_release(self) -> None:
        """Undoes what was changed beside the class."""


class _Linear(Replacement):
    _tiletune_routes = Routes()

    @staticmethod
    def matches(module: Any) -> bool:
        return isinstance(module, torch.nn.Linear)

    @staticmethod
    def linear_weight(module: Any) -> torch.Tensor:
        return module.weight

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        parameters = self._parameters  # A module's attribute takes ten times as long to read.
        if "weight" not in parameters or "bias" not in parameters:  # Such as after pruning.
            return super().forward(input)  # type: ignore[misc]
        weight, bias = parameters["weight"], parameters["bias"]
        result = routed(self._tiletune_routes, input, weight, bias)
        return functional.linear(input, weight, bias) if result is None else result


class _Conv1D(Replacement):
    """GPT-2's linear layer, whose weight is stored k x n."""

    _tiletune_routes = Routes()

    @staticmethod
    def matches(module: Any) -> bool:
        is_named_so = any(kind.__name__ == "Conv1D" for kind in type(module).__mro__)
        return is_named_so and hasattr(module, "nf") and getattr(getattr(module, "weight", None), "ndim", 0) == 2

    @staticmethod
    def linear_weight(module: Any) -> torch.Tensor:
        return module.weight.t()

    def forward(self: Any, x: torch.Tensor) -> torch.Tensor:
        result = routed(self._tiletune_routes, x, self.weight.t(), self.bias)
        return super().forward(x) if result is None else result  # type: ignore[misc]


_REPLACEMENTS = (_Linear, _Conv1D)


def routed(
    routes: Routes, input: Any, weight: Any, bias: Any, activation: str | None = None, multiply: Any = product
) -> Any:
    """A layer's result, or None to leave the call to PyTorch, with its mistakes."""
    if type(input) not in PLAIN_TYPES or type(weight) not in PLAIN_TYPES:
        return None
    records = is_grad_enabled() and (
        weight.requires_grad or input.requires_grad or (bias is not None and bias.requires_grad)
    )
    route = routes.training if records else routes.inference
    if route is None or not route.may_take(input):  # First, so that a call left to PyTorch costs the host little.
        return None

    is_compiling = is_dynamo_compiling()
    if not is_compiling and is_watched():
        is_plain = bias is None or type(bias) in PLAIN_TYPES
        return past_default_device(routed, routes, input, weight, bias, activation, multiply) if is_plain else None
    if not (is_compiling or records or _is_any_autocast_enabled()):
        if weight.dtype is not route.dtype:
            return None
        result = relaunch(route.tuner or default_tuner(), input, weight, True, bias, None, activation, route.math)
        if result is not None:
            return result

    if not is_as_measured(route, route.shape, input, weight, bias):
        return None
    if _is_any_autocast_enabled():
        input, weight, bias = _operators.autocast(input), _operators.autocast(weight), _operators.autocast(bias)
    return multiply(input, weight, bias, activation, None, None, route.number)


def is_as_measured(route: Route, shape: tuple[int, int], input: Any, weight: Any, bias: Any) -> bool:
    if input.is_nested or input.layout != torch.strided or weight.layout != torch.strided or input.ndim == 0:
        return False
    if not input.is_contiguous() or input.shape[-1] != shape[1] or weight.shape != shape:
        return False
    if bias is not None and (type(bias) not in PLAIN_TYPES or bias.shape != shape[:1]):
        return False
    device, casts = weight.device, _is_any_autocast_enabled()
    return device in route.devices and all(
        x is None or (x.device == device and ((casts and _operators.autocast_dtype(x)) or x.dtype) == route.dtype)
        for x in (input, weight, bias)
    )


def past_default_device(function: Callable[..., Any], *arguments: Any) -> Any:
    """Tracers, transforms and modes get None, and so PyTorch's operators, but for `torch.set_default_device`'s mode."""
    if all(type(mode) is DeviceContext for mode in torch.overrides._get_current_function_mode_stack()):
        with torch._C.DisableTorchFunction():
            if not is_watched():
                return function(*arguments)
    return None


def is_observed(child: Any) -> bool:
    """Whether anything expects the child to be called."""
    return bool(
        child._forward_hooks
        or child._forward_pre_hooks
        or child._backward_hooks
        or child._backward_pre_hooks
        or global_hooks._global_forward_hooks
        or global_hooks._global_forward_pre_hooks
        or global_hooks._global_backward_hooks
        or global_hooks._global_backward_pre_hooks
        or "forward" in child.__dict__
    )


def find_layers(model: torch.nn.Module, train: bool) -> tuple[dict[str, torch.nn.Module], dict[str, str]]:
    """By name, the linear layers that can be replaced, and why each of the others cannot."""
    never_called = {module.out_proj for module in model.modules() if isinstance(module, torch.nn.MultiheadAttention)}
    for module in model.modules():
        # In inference, such a layer is one call of PyTorch's own.
        if not train and isinstance(module, torch.nn.TransformerEncoderLayer) and module.self_attn.batch_first:
            never_called.update(module.children())
    layers, unsupported = {}, {}
    for name, module in model.named_modules():
        if _replacement_for(module) is None:
            continue
        name = name or type(module).__name__
        if reason := "its parent uses its weight directly" if module in never_called else _obstacle(module):
            unsupported[name] = reason
        else:
            layers[name] = module
    return layers, unsupported


def _replacement_for(module: Any) -> Any:
    """Its class, or None if the module is no linear layer."""
    return next((replacement for replacement in _REPLACEMENTS if replacement.matches(module)), None)


def _obstacle(module: Any) -> str | None:
    if not {"weight", "bias"} <= module._parameters.keys():
        return "its weight or bias is computed"
    owner = next(kind for kind in own_class_of(module).__mro__ if "forward" in vars(kind))
    if "forward" in vars(module) or not (owner is torch.nn.Linear or owner.__name__ == "Conv1D"):
        return "it has a forward of its own"
    return obstacle_in(module._parameters, "weight", "bias")


def obstacle_in(parameters: dict[str, Any], *names: str) -> str | None:
    for name in names:
        tensor = parameters[name]
        if tensor is None:
            continue
        if type(tensor) not in PLAIN_TYPES:
            return f"its {name} is a {type(tensor).__name__}"
        try:
            (_, _, dtype, device), _ = torch_library().admit(f"its {name}", tensor)
            type_name(dtype)
        except BadInput as refusal:
            return str(refusal).partition(";")[0]
        if device == HOST:
            return "it is not on a GPU"
        if tensor.numel() == 0:
            return "it is empty"
    return None


def linear_weight(module: Any) -> torch.Tensor:
    """As `linear` takes it."""
    return _replacement_for(module).linear_weight(module)


def own_class_of(module: Any) -> Any:
    kind = type(module)
    return kind.__bases__[1] if Replacement in kind.__bases__[0].__bases__ else kind


@functools.cache
def _subclass(replacement: Any, kind: Any) -> Any:
    members: dict[str, Any] = {"__module__": __name__}
    if hasattr(replacement, "instead"):

        @functools.wraps(kind.forward)  # Callers and tracers read its signature.
        def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
            result = None if keywords or self._tiletune_routes is None else replacement.instead(self, *arguments)
            return kind.forward(self, *arguments, **keywords) if result is None else result

        members["forward"] = forward
    return type(kind.__name__, (replacement, kind), members)


def _blank(replacement: type, kind: type) -> Any:
    return object.__new__(_subclass(replacement, kind))


def set_routes(module: Any, routes: Routes) -> None:
    """Of a linear layer. With no route at all, it is its old self again."""
    if any(routes):
        replace(module, _replacement_for(module), routes)
    else:
        restore(module)


def replace(module: Any, replacement: type, decided: Any) -> None:
    vars(module)["_tiletune_routes"] = decided
    module.__class__ = _subclass(replacement, own_class_of(module))


def restore(module: Any) -> None:
    own_class = own_class_of(module)
    if issubclass(own_class, Replacement):  # Something else, such as a parametrization, has since subclassed it.
        vars(module)["_tiletune_routes"] = Routes() if _replacement_for(module) else None
    elif own_class is not type(module):
        module._tiletune_release()
        module.__class__ = own_class
        vars(module).pop("_tiletune_routes", None)


def stand_in(module: Any) -> Any:
    """As it was before `accelerate`, with its weights, but none of its hooks or gradients."""
    twin = object.__new__(own_class_of(module))
    vars(twin).update(vars(module))
    vars(twin).pop("_tiletune_routes", None)
    vars(twin).update({name: {} for name in HOOKS}, _compiled_call_impl=None)
    vars(twin)["_parameters"] = {
        name: None if each is None else each.detach().requires_grad_(each.requires_grad and not each.is_inference())
        for name, each in module._parameters.items()
    }
    return twin
