"""`linear`, and its operator `torch.ops.tiletune.linear`."""

from collections.abc import Sequence
from math import prod
from typing import Any, get_args

import torch
from torch._C import _is_any_autocast_enabled
from torch.nn import functional

from tiletune import _fused, _gemm
from tiletune._arguments import mistake
from tiletune._arrays import torch_library
from tiletune._library import HOST
from tiletune._native import BadInput, Kernel
from tiletune._tuner import Tuner, default_tuner
from tiletune.torch import _activations, _epilogues, _operators, _route
from tiletune.torch._activations import GATED, Activation
from tiletune.torch._launch import (
    PLAIN_TYPES,
    is_plain,
    is_watched,
    launch,
    needs_gradient,
    pytorchs_math,
    relaunch,
    usable,
)

_PLAIN_OR_NONE = frozenset({*PLAIN_TYPES, type(None)})
_MATHS = get_args(_gemm.Math)


def linear(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    activation: Activation | None = None,
    residual: torch.Tensor | None = None,
    math: _gemm.Math | None = None,
) -> torch.Tensor:
    """Returns `activation(torch.nn.functional.linear(input, weight, bias)) + residual`, using the default tuner.

    A gated activation takes the first half of the weight's rows as gates, and the rest as ups.
    `math` applies to float32. By default it is "tf32" where PyTorch's settings allow that, and otherwise "exact".
    """
    if not (is_watched() or _is_any_autocast_enabled()):
        if not needs_gradient(input, weight, bias, residual):
            result = _again(default_tuner(), input, weight, bias, activation, residual, math)
            if result is not None:
                return result
        elif activation is None:
            result = relaunch(default_tuner(), input, weight, True, bias, residual, None, math)
            if result is not None:
                return _record(input, weight, bias, residual, (result, math))
    if _operators.has_proxy(input, weight, bias, residual):
        return _operator(input, weight, bias, activation, residual, math)

    x, w, b, fused, math = _operands(input, weight, bias, activation, residual, math)
    result = product(x, w, b, activation, fused, math, 0)
    if weight.ndim == 1:
        result = result.squeeze(-1)
    return result if fused is residual else result + residual


def _again(tuner: Tuner, input: Any, weight: Any, bias: Any, activation: Any, residual: Any, math: Any) -> Any:
    """The result, if the tuner has met just such a call. Otherwise None."""
    if activation is None or _epilogues.is_shorthand(activation, residual):
        return relaunch(tuner, input, weight, True, bias, residual, activation, math)
    return _epilogues.forward_again(tuner, input, weight, bias, activation, residual, math)


def _operands(
    input: Any, weight: Any, bias: Any, activation: Any, residual: Any, math: Any
) -> tuple[Any, Any, Any, Any, Any]:
    """Input, weight, bias, residual and math, checked and cast. A residual that no kernel can add is left out."""
    _operators.check_tensor("input", input)
    _operators.check_tensor("weight", weight)
    _operators.check_tensor("bias", bias, optional=True)
    _operators.check_tensor("residual", residual, optional=True)
    _operators.check_options(activation, "exact" if math is None else math)
    if math is not None and math.lower() not in _MATHS:  # Host tensors reach no kernel that would say so.
        raise mistake("math", math, f"None or one of {', '.join(_MATHS)}")
    if _is_any_autocast_enabled():
        input, weight, bias = _operators.autocast(input), _operators.autocast(weight), _operators.autocast(bias)
        math = math if input.dtype == torch.float32 else None
    if weight.ndim == 1:
        weight, residual = weight.unsqueeze(0), None
    if bias is not None and weight.ndim == 2 and bias.shape in ((), (1,)):
        bias = bias.expand(weight.shape[0])
    _check(input, weight, bias, activation, None)
    if residual is not None and not _lies_like_result(residual, input, weight, activation):
        residual = None
    return input, weight, bias, residual, math


def _result_shape(input: Any, weight: Any, activation: str | None) -> tuple[int, ...]:
    return (*input.shape[:-1], weight.shape[0] // 2 if activation in GATED else weight.shape[0])


def _lies_like_result(residual: Any, input: Any, weight: Any, activation: str | None) -> bool:
    shape = _result_shape(input, weight, activation)
    return bool(residual.shape == shape and residual.dtype == input.dtype and residual.device == input.device)


def _check(input: Any, weight: Any, bias: Any, activation: str | None, residual: Any) -> None:
    if input.ndim == 0 or weight.ndim != 2 or input.shape[-1] != weight.shape[1]:
        raise BadInput(
            f"input has shape {tuple(input.shape)} and weight {tuple(weight.shape)}; pass (..., k) and (n, k)"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise BadInput(f"bias has shape {tuple(bias.shape)}; pass one of shape ({weight.shape[0]},)")
    for name, tensor in (("weight", weight), ("bias", bias)):
        if tensor is not None and tensor.dtype != input.dtype:
            raise BadInput(f"{name} holds {tensor.dtype} and input {input.dtype}; convert one, or use torch.autocast")
        if tensor is not None and tensor.device != input.device:
            raise BadInput(f"{name} is on {tensor.device}; move it to {input.device}, where input is")
    if activation is not None and activation not in _activations.NAMES:
        raise mistake("activation", activation, f"None or one of {', '.join(_activations.NAMES)}")
    if activation in GATED and weight.shape[0] % 2:
        raise BadInput(f"weight has {weight.shape[0]} rows; {activation} takes as many rows of up as of gate")
    if residual is not None and not _lies_like_result(residual, input, weight, activation):
        raise BadInput("residual differs from the result in shape, type or device; add it to the result yourself")


def _find_kernel(
    tuner: Tuner,
    tune: bool,
    /,
    input: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: str | None = None,
    residual: Any = None,
    math: str | None = None,
    m: Any = None,
) -> Kernel:
    input, weight, bias, residual, math = _operands(input, weight, bias, activation, residual, math)
    math = pytorchs_math(input.dtype) if math is None else math
    kernel = kernel_for(tuner, tune, input, weight, bias, activation, residual, math, m, False)
    if _saves(activation, residual) and needs_gradient(input, weight, bias, residual):
        return kernel_for(tuner, tune, input, weight, bias, activation, residual, math, m, True)
    return kernel


def kernel_for(
    tuner: Tuner,
    tune: bool,
    input: Any,
    weight: Any,
    bias: Any,
    activation: str | None,
    residual: Any,
    math: str,
    m: Any,
    records: bool,
) -> Kernel:
    """That of a call which `records` a gradient, or of one which does not."""
    before = _empty_before(input, weight) if records and _saves(activation, residual) else None
    if activation is None or (before is None and _epilogues.is_shorthand(activation, residual)):
        operands = usable(input, weight.mT, bias, residual)
        return _gemm.find_kernel(tuner, tune, torch_library(), *operands, None, None, activation, math, m)
    arguments = _epilogues.forward(input, weight, bias, activation, residual, math, before)
    return _fused.find_kernel(tuner, tune, torch_library(), arguments, m)


vars(linear)["_find_kernel"] = _find_kernel


def product(
    input: Any, weight: Any, bias: Any, activation: str | None, residual: Any, math: str | None, route: int
) -> torch.Tensor:
    """The operator, called directly unless something needs the dispatcher."""
    if is_watched() or not _PLAIN_OR_NONE.issuperset(map(type, (input, weight, bias, residual))):
        return _operator(input, weight, bias, activation, residual, math, route)
    implementation = _differentiable if needs_gradient(input, weight, bias, residual) else untracked
    return implementation(input, weight, bias, activation, residual, math, route)


# The implementations repeat the schema's defaults, since the dispatcher leaves out trailing arguments that have them.


def _run(
    input: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    residual: Any = None,
    math: str | None = None,
    route: int = 0,
) -> torch.Tensor:
    return _multiply(input, weight, bias, activation, residual, math, route, None)


def _run_saving(input: Any, weight: Any, *rest: Any) -> tuple[torch.Tensor, torch.Tensor]:
    before = _empty_before(input, weight)
    return _multiply(input, weight, *rest, before), before  # type: ignore[call-arg]


def _multiply(
    input: Any, weight: Any, bias: Any, activation: str | None, residual: Any, math: str | None, route: int, before: Any
) -> torch.Tensor:
    """It writes what goes into the activation to `before`, if that is given."""
    _check(input, weight, bias, activation, residual)
    tuner = _route.tuner_for(route, input, weight)
    if tuner is None or torch_library().admit("input", input)[0][3] == HOST:
        with torch._C._DisableAutocast():
            sums = functional.linear(input, weight, bias)
            return _finished(sums if before is None else before.copy_(sums), activation, residual).contiguous()
    math = pytorchs_math(input.dtype) if math is None else math
    if activation is None or (before is None and _epilogues.is_shorthand(activation, residual)):
        return launch(tuner, input, weight.mT, bias, residual, activation, math)
    return _epilogues.launch(tuner, _epilogues.forward(input, weight, bias, activation, residual, math, before))


def _empty_before(input: Any, weight: Any) -> torch.Tensor:
    return input.new_empty(_result_shape(input, weight, None))


def _saves(activation: str | None, residual: Any) -> bool:
    """Whether the backward pass needs what went into the activation. ReLU's own result tells its slope."""
    return activation is not None and (activation != "relu" or residual is not None)


def _fake(input: Any, weight: Any, bias: Any = None, activation: Any = None, residual: Any = None, *_: Any) -> Any:
    _check(input, weight, bias, activation, residual)
    return input.new_empty(_result_shape(input, weight, activation))


def untracked(
    input: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    residual: Any = None,
    math: str | None = None,
    route: int = 0,
) -> torch.Tensor:
    if not is_watched() and (tuner := _route.tuner_for(route, input, weight)):
        result = _again(tuner, input, weight, bias, activation, residual, math)
        if result is not None:
            return result
    return _operators.below_autograd(_operator, input, weight, bias, activation, residual, math, route)


def _differentiable(
    input: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    residual: Any = None,
    math: str | None = None,
    route: int = 0,
) -> torch.Tensor:
    if activation is None:
        return _apply(input, weight, bias, residual, math, route)
    _check(input, weight, bias, activation, residual)
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return _finished(_apply(input, weight, bias, None, math, route), activation, residual)
    return activated(input, weight, bias, activation, residual, math, route)[0]


def _finished(result: torch.Tensor, activation: str | None, residual: torch.Tensor | None) -> torch.Tensor:
    if activation is not None:
        result = _activations.apply(activation, result)
    return result if residual is None else result + residual


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(input: Any, weight: Any, bias: Any, residual: Any, math: str | None, route: int) -> torch.Tensor:
        return untracked(input, weight, bias, None, residual, math, route)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        input, weight, _, _, ctx.math, ctx.route = inputs
        ctx.is_column_major = weight.ndim == 2 and _operators.is_column_major(weight)
        ctx.save_for_backward(*_needed(ctx, input, weight))
        ctx.save_for_forward(input, weight)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        for_residual = gradient if ctx.needs_input_grad[3] else None
        return *gradients(ctx, ctx.needs_input_grad, gradient, *ctx.saved_tensors), for_residual, None, None

    @staticmethod
    def jvp(ctx: Any, of_input: Any, of_weight: Any, of_bias: Any, of_residual: Any, *_: None) -> torch.Tensor:
        input, weight = ctx.saved_tensors
        tangent = _operator(of_input, weight, of_bias, None, of_residual, ctx.math, ctx.route)
        return _operator(input, of_weight, None, None, tangent, ctx.math, ctx.route)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
        input, weight, bias, residual, math, route = arguments
        if axes[0] is None or axes[1] is not None or axes[2] is not None:
            return _operators.for_each_sample(_apply, info.batch_size, axes, arguments)
        result = _operator(input.movedim(axes[0], 0), weight, bias, None, None, math, route)
        return _finished(result, None, residual if axes[3] is None else residual.movedim(axes[3], 0)), 0


class _Launched(torch.autograd.Function):  # type: ignore[misc]
    """Records the same backward pass for a result of `relaunch`, which spares the host all other checks."""

    @staticmethod
    def forward(ctx: Any, input: Any, weight: Any, bias: Any, residual: Any, launched: tuple[Any, Any]) -> Any:
        result, ctx.math = launched
        ctx.route, ctx.is_column_major = 0, _operators.is_column_major(weight)
        ctx.save_for_backward(*_needed(ctx, input, weight))
        return result

    backward = staticmethod(_Differentiable.backward)


class _Activated(torch.autograd.Function):  # type: ignore[misc]
    """One launch, whose second output is what went into the activation, or None where nothing needs that."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[torch.Tensor, torch.Tensor | None]:
        input, weight, bias, ctx.activation, residual, ctx.math, ctx.route = arguments
        if not _saves(ctx.activation, residual):
            result, before = untracked(*arguments), None
        elif is_plain(input, weight, bias, residual):
            result, before = _run_saving(*arguments)
        else:
            result, before = _operators.below_autograd(_saving_operator, *arguments)
        ctx.is_column_major = _operators.is_column_major(weight)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*_needed(ctx, input, weight), result if before is None else before)
        return result, before

    @staticmethod
    def backward(ctx: Any, of_result: Any, of_before: Any) -> tuple[torch.Tensor | None, ...]:
        input, weight, before = ctx.saved_tensors
        if of_result is not None:
            through = _activations.gradient(ctx.activation, of_result, before)
            of_before = through if of_before is None else through + of_before
        if of_before is None:
            return (None,) * 7
        for_residual = of_result if ctx.needs_input_grad[4] else None
        return *gradients(ctx, ctx.needs_input_grad, of_before, input, weight), None, for_residual, None, None


def _needed(ctx: Any, input: Any, weight: Any) -> tuple[Any, Any]:
    """Each for the other's gradient. Behind a frozen weight, the input's memory is free at once."""
    wanted = ctx.needs_input_grad
    return input if wanted[1] else None, weight if wanted[0] else None


def gradients(ctx: Any, wanted: Sequence[bool], gradient: torch.Tensor, input: Any, weight: Any) -> tuple[Any, ...]:
    """Of the input, the weight and the bias, as far as they are wanted."""
    options = None, None, None, ctx.math, ctx.route
    rows = _operators.rows_of(gradient)
    for_input = product(gradient, weight.mT, *options) if wanted[0] else None
    for_weight = None
    if wanted[1] and ctx.is_column_major:  # In the weight's layout, which spares autograd a transposing copy.
        for_weight = product(_operators.rows_of(input).mT, rows.mT, *options).mT
    elif wanted[1]:
        for_weight = product(rows.mT, _operators.rows_of(input).mT, *options)
    return for_input, for_weight, rows.sum(0) if wanted[2] else None


_apply = _operators.applier(_Differentiable)
_record = _operators.unwatched_applier(_Launched)
activated = _operators.applier(_Activated)
_saving_operator = _operators.define_inner(
    "_linear_saving(Tensor input, Tensor weight, Tensor? bias, str activation, Tensor? residual, str? math, int route)"
    " -> (Tensor, Tensor)",
    run=_run_saving,
    fake=lambda input, weight, *rest: (_fake(input, weight, *rest), _empty_before(input, weight)),
    flops=lambda input_shape, weight_shape, *_, **__: 2 * prod(input_shape) * weight_shape[0],
)
_operator = _operators.define(
    "linear(Tensor input, Tensor weight, Tensor? bias=None, str? activation=None, Tensor? residual=None, "
    "str? math=None, int route=0) -> Tensor",
    run=_run,
    fake=_fake,
    differentiable=_differentiable,
    untracked=untracked,
)
