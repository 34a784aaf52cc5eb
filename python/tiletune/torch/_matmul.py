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


def _is_activated(ctx: Any) -> bool:
    return bool(ctx.activation and ctx.activation.lower() != "none")


def _save(ctx: Any, a: Any, b: Any, bias: Any) -> None:
    """Each factor for the other's gradient. An activation's slope takes the whole product again."""
    ctx.shapes = a.shape, b.shape, None if bias is None else bias.shape
    ctx.is_column_major = [x.ndim > 1 and _operators.is_column_major(x) for x in (a, b)]
    if _is_activated(ctx):
        ctx.save_for_backward(a, b, bias)
    else:
        wanted = ctx.needs_input_grad
        ctx.save_for_backward(a if wanted[1] else None, b if wanted[0] else None, None)


def _through_activation(ctx: Any, derivative: _operators.Function, change: torch.Tensor, *operands: Any) -> Any:
    """Takes a gradient or a tangent from one side of the activation to the other."""
    if not _is_activated(ctx):
        return change
    return derivative(ctx.activation.lower(), change, _operator(*operands, None, ctx.math))


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(_untracked)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        a, b, bias, ctx.activation, ctx.math = inputs
        _save(ctx, a, b, bias)
        ctx.save_for_forward(a, b, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, b, bias = ctx.saved_tensors  # A checkpoint gives them only once.
        a_shape, b_shape, bias_shape = ctx.shapes
        gradient = _through_activation(ctx, _activations.gradient, gradient, a, b, bias)
        gradient = gradient.unsqueeze(-1) if len(b_shape) == 1 else gradient
        gradient = gradient.unsqueeze(-2) if len(a_shape) == 1 else gradient
        is_batched = len(b_shape) > 2  # Otherwise one product serves, where a batch of them would have to be summed.
        gradient = gradient if is_batched else _operators.rows_of(gradient)

        def gradient_of(index: int, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
            """`left @ right` in that operand's layout, which spares autograd a transposing copy."""
            if ctx.is_column_major[index]:
                whole = _operator(right.mT, left.mT, None, None, ctx.math).mT
            else:
                whole = _operator(left, right, None, None, ctx.math)
            return whole.sum_to_size(ctx.shapes[index]) if is_batched else whole.reshape(ctx.shapes[index])

        for_a = for_b = for_bias = None
        if ctx.needs_input_grad[0]:
            for_a = gradient_of(0, gradient, b.unsqueeze(0) if b.ndim == 1 else b.mT)
        if ctx.needs_input_grad[1]:
            for_b = gradient_of(1, (a if is_batched and a.ndim > 1 else _operators.rows_of(a)).mT, gradient)
        if bias_shape is not None and ctx.needs_input_grad[2]:
            for_bias = gradient.sum_to_size(bias_shape)
        return for_a, for_b, for_bias, None, None

    @staticmethod
    def jvp(ctx: Any, of_a: torch.Tensor, of_b: torch.Tensor, of_bias: torch.Tensor | None, *_: None) -> torch.Tensor:
        a, b, bias = ctx.saved_tensors
        tangent = _operator(of_a, b, of_bias, None, ctx.math) + _operator(a, of_b, None, None, ctx.math)
        return _through_activation(ctx, _activations.tangent, tangent, a, b, bias)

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
        _save(ctx, a, b, bias)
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
