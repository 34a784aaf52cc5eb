"""`matmul`, and its operator `torch.ops.tiletune.matmul`."""

from typing import Any

import torch
from torch._C import _is_any_autocast_enabled

from tiletune import _gemm
from tiletune._arrays import torch_library
from tiletune._native import Kernel
from tiletune._product import result_shape
from tiletune._tuner import Tuner, default_tuner
from tiletune.torch import _activations, _operators
from tiletune.torch._launch import is_watched, launch, needs_gradient, relaunch, usable


def matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    bias: torch.Tensor | None = None,
    activation: _gemm.Activation | None = None,
    math: _gemm.Math = "exact",
) -> torch.Tensor:
    """Returns `activation(a @ b + bias)`, using the default tuner. Autocast casts operands whose types differ."""
    if not is_watched() and math is not None:
        result = relaunch(default_tuner(), a, b, False, bias, None, activation, math)
        if result is not None:
            return _record(a, b, bias, (result, activation, math)) if needs_gradient(a, b, bias) else result
    if _operators.has_proxy(a, b, bias):
        return _operator(a, b, bias, activation, math)
    _check(a, b, bias, activation, math)
    a, b, bias, math = _autocast(a, b, bias, math)
    return _operator(a, b, bias, activation, math)


def without_autocast(a: Any, b: Any, bias: Any, activation: str | None, math: str) -> torch.Tensor:
    _check(a, b, bias, activation, math)
    return _operator(a, b, bias, activation, math)


def _find_kernel(
    tuner: Tuner,
    tune: bool,
    /,
    a: Any,
    b: Any,
    bias: Any = None,
    activation: str | None = None,
    math: _gemm.Math = "exact",
    *,
    m: Any = None,
) -> Kernel:
    _check(a, b, bias, activation, math)
    a, b, bias, math = _autocast(a, b, bias, math)
    a, b, bias, _ = usable(a, b, bias, None)
    return _gemm.find_kernel(tuner, tune, torch_library(), a, b, bias, None, None, None, activation, math, m)


vars(matmul)["_find_kernel"] = _find_kernel


def _check(a: object, b: object, bias: object, activation: object, math: object) -> None:
    _operators.check_tensor("a", a)
    _operators.check_tensor("b", b)
    _operators.check_tensor("bias", bias, optional=True)
    _operators.check_options(activation, math)


def _autocast(a: Any, b: Any, bias: Any, math: _gemm.Math) -> tuple[Any, Any, Any, _gemm.Math]:
    if (a.dtype == b.dtype and (bias is None or bias.dtype == a.dtype)) or not _is_any_autocast_enabled():
        return a, b, bias, math
    a, b, bias = (_operators.autocast(x) for x in (a, b, bias))
    return a, b, bias, math if a.dtype == torch.float32 else "exact"


def _run(a: Any, b: Any, bias: Any, activation: str | None, math: str) -> torch.Tensor:
    return launch(default_tuner(), a, b, bias, None, activation, math)


def _fake(a: Any, b: Any, bias: Any, activation: str | None, math: str) -> torch.Tensor:
    return a.new_empty(result_shape(a.shape, b.shape, (activation or "").lower() in _activations.GATED))


def _untracked(a: Any, b: Any, bias: Any, activation: str | None, math: str) -> torch.Tensor:
    result = None if is_watched() else relaunch(default_tuner(), a, b, False, bias, None, activation, math)
    return _operators.below_autograd(_operator, a, b, bias, activation, math) if result is None else result


def _through_activation(ctx: Any, derivative: _operators.Function, change: torch.Tensor) -> torch.Tensor:
    """Takes a gradient or a tangent from one side of the activation to the other."""
    activation = (ctx.activation or "none").lower()
    if activation == "none":
        return change
    return derivative(activation, change, _operator(*ctx.saved_tensors, None, ctx.math))


def _gradient_of(operand: torch.Tensor, left: torch.Tensor, right: torch.Tensor, math: str) -> torch.Tensor:
    """`left @ right` in the operand's layout, which spares autograd a transposing copy."""
    if _operators.is_column_major(operand):
        return _operator(right.mT, left.mT, None, None, math).mT.sum_to_size(operand.shape)
    return _operator(left, right, None, None, math).sum_to_size(operand.shape)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(_untracked)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        a, b, bias, ctx.activation, ctx.math = inputs
        ctx.save_for_backward(a, b, bias)
        ctx.save_for_forward(a, b, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, b, bias = ctx.saved_tensors
        gradient = _through_activation(ctx, _activations.gradient, gradient)
        right, gradient = (b.unsqueeze(-1), gradient.unsqueeze(-1)) if b.ndim == 1 else (b, gradient)
        left, gradient = (a.unsqueeze(0), gradient.unsqueeze(-2)) if a.ndim == 1 else (a, gradient)
        if right.ndim == 2:  # One product, where a batch of them would have to be summed.
            left, gradient = _operators.rows_of(left), _operators.rows_of(gradient)

        for_a = for_b = for_bias = None
        if ctx.needs_input_grad[0]:
            for_a = _gradient_of(left, gradient, right.mT, ctx.math).reshape(a.shape)
        if ctx.needs_input_grad[1]:
            for_b = _gradient_of(right, left.mT, gradient, ctx.math).reshape(b.shape)
        if bias is not None and ctx.needs_input_grad[2]:
            for_bias = gradient.sum_to_size(bias.shape)
        return for_a, for_b, for_bias, None, None

    @staticmethod
    def jvp(ctx: Any, of_a: torch.Tensor, of_b: torch.Tensor, of_bias: torch.Tensor | None, *_: None) -> torch.Tensor:
        a, b, _bias = ctx.saved_tensors
        tangent = _operator(of_a, b, of_bias, None, ctx.math) + _operator(a, of_b, None, None, ctx.math)
        return _through_activation(ctx, _activations.tangent, tangent)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
        a, b, *rest = arguments
        if axes[1] is None and axes[2] is None and b.ndim <= 2 and a.ndim > 1:
            return _operator(a.movedim(axes[0], 0), b, *rest), 0
        return _operators.for_each_sample(_operator, info.batch_size, axes, arguments)


class _Launched(torch.autograd.Function):  # type: ignore[misc]
    """Records the same backward pass for a result of `relaunch`, which spares the host the dispatcher."""

    @staticmethod
    def forward(ctx: Any, a: Any, b: Any, bias: Any, launched: tuple[Any, Any, Any]) -> Any:
        result, ctx.activation, ctx.math = launched
        ctx.save_for_backward(a, b, bias)
        return result

    backward = staticmethod(_Differentiable.backward)


_record = _operators.unwatched_applier(_Launched)
_operator = _operators.define(
    "matmul(Tensor a, Tensor b, Tensor? bias, str? activation, str math) -> Tensor",
    run=_run,
    fake=_fake,
    differentiable=_operators.applier(_Differentiable),
    untracked=_untracked,
)
