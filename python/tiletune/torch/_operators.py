"""What the operators share: their registration, the checks of their arguments, and autocast."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

from tiletune._arguments import mistake
from tiletune._native import BadInput
from tiletune.torch._activations import GATED
from tiletune.torch._launch import is_watched, needs_gradient

Function = Callable[..., torch.Tensor]

_library = torch.library.Library("tiletune", "FRAGMENT")


def define(schema: str, *, run: Function, fake: Function, differentiable: Function, untracked: Function) -> Any:
    """Registers a product whose first operand's last axis is k. Its implementations are:

    Args:
        run: On tensors that are their memory.
        fake: For the result's shape alone.
        differentiable: With derivatives in both modes, and a rule for vmap. `torch.library.custom_op` would take a
            backward pass alone, and then drops tangents without a word.
        untracked: Where no derivative is wanted.
    """

    def with_autograd(*arguments: Any) -> torch.Tensor:
        has_derivative = torch.autograd.forward_ad._current_level >= 0 or needs_gradient(*arguments)
        return differentiable(*arguments) if has_derivative else untracked(*arguments)

    operator = define_inner(schema, run=run, fake=fake, flops=_flops)
    name = schema.partition("(")[0]
    _library.impl(name, with_autograd, "Autograd")
    _library.impl(name, differentiable, "FuncTorchDynamicLayerFrontMode")
    return operator


def define_inner(schema: str, *, run: Callable[..., Any], fake: Callable[..., Any], flops: Any = None) -> Any:
    """Registers an operator with no derivative: one that a compiler sees only where none is wanted."""
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tiletune::{name}", fake, lib=_library)
    overloads = getattr(torch.ops.tiletune, name)
    if flops:
        register_flop_formula(overloads)(flops)
    return overloads.default


def _flops(first_shape: Sequence[int], *others: Any, out_shape: Sequence[int], **__: Any) -> int:
    is_gated = any(isinstance(other, str) and other.lower() in GATED for other in others)
    return 2 * math.prod(out_shape) * first_shape[-1] * (1 + is_gated)


def below_autograd(operator: Function, *arguments: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def unwatched_applier(function: Any) -> Callable[..., torch.Tensor]:
    """An autograd function's `apply` without Python's part, which inspects a signature that only torch.func needs."""
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def applier(function: Any) -> Callable[..., Any]:
    quickly = unwatched_applier(function)
    return lambda *arguments: function.apply(*arguments) if is_watched() else quickly(*arguments)


def for_each_sample(operator: Function, count: int, axes: Sequence[int | None], arguments: Sequence[Any]) -> Any:
    """The rule for vmap where the samples make no single product."""
    samples = (
        [x if axis is None else x.select(axis, index) for x, axis in zip(arguments, axes, strict=True)]
        for index in range(count)
    )
    return torch.stack([operator(*sample) for sample in samples]), 0


def rows_of(tensor: torch.Tensor) -> torch.Tensor:
    """As a matrix. Batched gradients have no rule for `flatten`."""
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def is_column_major(matrix: torch.Tensor) -> bool:
    strides = matrix.stride()
    return bool(strides[-2] == 1 and strides[-1] != 1)


def check_tensor(name: str, value: object, *, optional: bool = False) -> None:
    """What the dispatcher would refuse in words of its own."""
    if isinstance(value, torch.Tensor):
        if value.is_nested or value.is_quantized or value.layout != torch.strided:
            raise BadInput(f"{name} is sparse, nested or quantised; pass a dense tensor of floats")
    elif not (optional and value is None):
        raise BadInput(f"{name} is a {type(value).__name__}; pass a torch.Tensor")


def check_options(activation: object, math: object) -> None:
    if not (activation is None or isinstance(activation, str)):
        raise mistake("activation", activation, "a name such as 'relu'")
    if not isinstance(math, str):
        raise mistake("math", math, "a name such as 'tf32'")


def has_proxy(*values: object) -> bool:
    """Whether torch.fx is tracing them, and so knows nothing of them."""
    return any(isinstance(value, torch.fx.Proxy) for value in values)


def autocast_dtype(tensor: torch.Tensor) -> torch.dtype | None:
    """The type that autocast would now give it as a product's operand, or None if it would be left alone."""
    device = tensor.device.type
    if device not in ("cuda", "cpu") or not torch.is_autocast_enabled(device):
        return None
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(device) if is_eligible else None


def autocast(tensor: Any) -> Any:
    dtype = None if tensor is None else autocast_dtype(tensor)
    if dtype is None or dtype == tensor.dtype:
        return tensor
    if not is_watched() and tensor.is_cuda and tensor.is_leaf and tensor.requires_grad:
        # Autocast casts a parameter once and keeps the copy, but only for its own operators. This one returns a view.
        tensor = torch._VF.einsum("...", (tensor,))
    return tensor.to(dtype)
