"""The products of layers that need more than `matmul`'s keywords, each as the arguments of a launch or of tuning."""

import functools
from typing import Any

import torch

from tiletune import _epilogue, _fused
from tiletune._arrays import torch_library, uncompiled
from tiletune._tuner import Tuner
from tiletune.torch._activations import GATED, NAMES
from tiletune.torch._launch import relaunch_named, usable

# Each of these functions is x*s.
_SLOPES = {
    "silu": "s = sigmoid(x); slope = s + x*s*(1 - s)",
    "gelu": "s = 0.5 + 0.5*erf(0.7071067811865476*x); slope = s + 0.3989422804014327*x*exp(-0.5*x*x)",
    "gelu_tanh": "t = 1.5957691216057308*x; s = sigmoid(t + 0.044715*t*x*x); "
    "slope = s + s*(1 - s)*t*(1 + 0.134145*x*x)",
}


def is_shorthand(activation: str | None, residual: Any) -> bool:
    """Whether `matmul`'s keywords say it. Those add C before the activation."""
    return activation is None or (residual is None and activation != "geglu_tanh")


def forward(
    input: Any, weight: Any, bias: Any, activation: str, residual: Any, math: str, before: Any = None
) -> _fused.Arguments:
    """It writes what goes into the activation to `before`, if that is given."""
    a, b, bias, residual = usable(input, weight.mT, bias, residual)
    epilogue = forward_epilogue(activation, bias is not None, residual is not None, before is not None)
    arrays = {"bias": bias, "residual": residual}
    if before is not None:
        arrays |= _parts(activation, before, "x", "u")
    return _fused.Arguments(epilogue, a, b, arrays, {}, math=math)


def forward_again(
    tuner: Tuner, input: Any, weight: Any, bias: Any, activation: Any, residual: Any, math: Any
) -> torch.Tensor | None:
    """The result, if `forward` has been launched on just such operands as they lie. Otherwise None."""
    if not isinstance(activation, str) or activation not in NAMES:
        return None
    arrays = {} if bias is None else {"bias": bias}
    if residual is not None:
        arrays["residual"] = residual
    epilogue = forward_epilogue(activation, bias is not None, residual is not None, False)
    return relaunch_named(tuner, epilogue, input, weight, arrays, math)


def backward(gradient: Any, weight: Any, activation: str, before: Any, result: Any, math: str) -> _fused.Arguments:
    """From the gradient of `linear(activation(before), weight)` to that of `before`, which goes to `result`."""
    a, b, _, _ = usable(gradient, weight, None, None)
    arrays = _parts(activation, before, "before", "u") | _parts(activation, result, "d", "for_up")
    return _fused.Arguments(_backward(activation), a, b, arrays, {}, math=math)


def experts_up(rows: Any, weights: Any, activation: str, ends: Any, math: str) -> _fused.Arguments:
    return _fused.Arguments(forward_epilogue(activation, False, False, False), rows, weights.mT, {}, {}, ends, math)


def experts_down(rows: Any, weights: Any, shares: Any, ends: Any, result: Any, math: str) -> _fused.Arguments:
    """Each row is scaled by its expert's share of its token."""
    epilogue = _parsed("d.out = acc*share[m]", False)
    return _fused.Arguments(epilogue, rows, weights.mT, {"d": result, "share": shares}, {}, ends, math)


@uncompiled
def launch(tuner: Tuner, arguments: _fused.Arguments) -> torch.Tensor:
    return _fused.run(torch_library(), arguments, tuner)[0]


def _parts(activation: str, whole: torch.Tensor, first: str, second: str) -> dict[str, torch.Tensor]:
    return dict(zip((first, second), whole.tensor_split(2, -1), strict=True)) if activation in GATED else {first: whole}


@functools.cache
def forward_epilogue(activation: str, has_bias: bool, has_residual: bool, saves: bool) -> _epilogue.Epilogue:
    out = ".out" * saves  # The activation takes the rounded value, as its derivative will.
    if activation in GATED:
        text = f"x{out} = gate{' + bias.gate[n]' * has_bias}; u{out} = up{' + bias.up[n]' * has_bias}; "
        text += f"d.out = {GATED[activation]}(x{out})*u{out}"
    else:
        text = f"x{out} = acc{' + bias[n]' * has_bias}; d.out = {activation}(x{out})"
    return _parsed(text + " + residual[m,n]" * has_residual, activation in GATED)


def _backward(activation: str) -> _epilogue.Epilogue:
    outputs = "d.out = acc*slope*u[m,n]; for_up.out = acc*x*s" if activation in GATED else "d.out = acc*slope"
    return _parsed(f"x = before[m,n]; {_SLOPES[GATED.get(activation, activation)]}; {outputs}", False)


@functools.cache
def _parsed(text: str, is_gated: bool) -> _epilogue.Epilogue:
    return _epilogue.written(text, "halves" if is_gated else None, None, None, None)
