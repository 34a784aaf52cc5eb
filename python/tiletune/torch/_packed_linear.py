"""The operators of quantised layers. An operator takes no object, so a packed weight comes as its parts."""

import math
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from tiletune import _epilogue, _fused
from tiletune._arrays import torch_library, uncompiled
from tiletune._library import FULL_ALIGNMENT, HOST
from tiletune._native import BadInput
from tiletune._packed import STRIP, Packed
from tiletune._rounding import INT4_GROUP
from tiletune._tuner import Tuner
from tiletune.torch import _activations, _epilogues, _joining, _launch, _operators, _route

_SCALE_DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
_WEIGHTS_AT_ONCE = 1 << 25
"""It bounds the temporaries of dequantising."""

_library = torch_library()


class Weight(NamedTuple):
    """What `pack` rounded, in buffers of a module."""

    codes: torch.Tensor
    scales: torch.Tensor
    """As whole numbers of their size, which a module's `.to(dtype)` leaves alone."""
    b_type: str
    scale_type: str
    k: int

    @staticmethod
    def of(packed: Packed) -> "Weight":
        bits = packed.scales.view(torch.int32 if packed.scale_type == "f32" else torch.int16)
        return Weight(packed.codes, bits, packed.b_type, packed.scale_type, packed.k)

    def packed(self) -> Packed:
        if self.codes.dtype != torch.uint8:
            raise BadInput(f"a quantised layer's codes were converted to {self.codes.dtype}; use .to(), not .type()")
        group, scales = INT4_GROUP if self.b_type == "u4" else self.k, self.scales.view(_SCALE_DTYPES[self.scale_type])
        return Packed(self.b_type, len(scales), self.k, group, self.codes, scales, self.scale_type)

    def dense(self, dtype: torch.dtype, device: torch.device | str) -> torch.Tensor:
        """n x k."""
        n = len(self.scales)
        result, strips = torch.empty(n, self.k, dtype=dtype, device=device), self.codes.view(-(-n // STRIP), -1)
        at_once = max(_WEIGHTS_AT_ONCE // (STRIP * self.k), 1)
        parts = zip(
            result.split(STRIP * at_once), strips.split(at_once), self.scales.split(STRIP * at_once), strict=True
        )
        for rows, codes, scales in parts:
            rows.copy_(self._replace(codes=codes.flatten(), scales=scales).packed().dequantize().to(dtype))
        return result


def arguments_of(x: Any, weight: Weight, bias: Any, activation: str | None) -> _fused.Arguments:
    """Of a launch, or of tuning."""
    if not _epilogues.is_shorthand(activation, None):
        epilogue = _epilogues.forward_epilogue(str(activation), bias is not None, False, False)
        return _fused.Arguments(epilogue, x, weight.packed().T, {"bias": bias}, {})
    epilogue = _epilogue.shorthand(activation, None, False, bias is not None, False)
    return _fused.Arguments(epilogue, x, weight.packed().T, {"bias": bias}, {"alpha": 1.0})


def check_type(dtype: torch.dtype) -> None:
    if dtype not in (torch.float16, torch.bfloat16):
        raise BadInput(f"a quantised layer's input is {dtype}; convert it to float16 or bfloat16, or restore the model")


def _multiply(tuner: Tuner, x: Any, weight: Weight, bias: Any, activation: str | None) -> torch.Tensor:
    x, bias = _usable(x), None if bias is None else _usable(bias)
    x_form, in_x = _library.admit("input", x)
    dtype, device = x_form[2:]
    if device == HOST:
        sums = functional.linear(x, weight.dense(dtype, x.device), bias)
        return sums if activation is None else _activations.apply(activation, sums)
    if device != _library.current_device():
        with _library.on_device(device):
            return _multiply(tuner, x, weight, bias, activation)

    # All that the checks of `call_of` see, and far quicker to gather than its request.
    codes, scales, *types = weight
    bias_form, in_bias = (None, 0) if bias is None else _library.admit("bias", bias)
    key = x_form, bias_form, activation, scales.shape, codes.dtype, codes.device, *types
    call = tuner._calls.get(key)
    if call is None:
        check_type(dtype)
        call = _fused.call_of(tuner, _library, arguments_of(x, weight, bias, activation))
        tuner._remember(key, call, call.kernel)
    (shape, strides, *_), kernel, workspace_bytes = call
    result = _launch._empty_strided(shape, strides, dtype)
    if kernel is not None:
        scratch = _library.scratch(x, workspace_bytes) if workspace_bytes else None
        others = [("scale_b", scales.data_ptr())] + [("bias", in_bias)] * (bias is not None)
        workspace = 0 if scratch is None else scratch.data_ptr()
        params = [("alpha", 1.0)] * _epilogues.is_shorthand(activation, None)
        kernel._launch_named(
            in_x, codes.data_ptr(), result.data_ptr(), others, params, workspace, _library.stream(device)
        )
    return result


def _usable(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % FULL_ALIGNMENT else tensor


def spanning(gate: Weight, up: Weight) -> Weight | None:
    """Both as one weight, if they lie so."""
    if not (_joining.are_joined(gate.codes, up.codes) and _joining.are_joined(gate.scales, up.scales)):
        return None
    codes, scales = _joining.joined(gate.codes, up.codes, False), _joining.joined(gate.scales, up.scales, False)
    return Weight(codes, scales, *gate[2:])


def run(
    x: Any,
    codes: Any,
    scales: Any,
    bias: Any,
    up_codes: Any,
    up_scales: Any,
    up_bias: Any,
    b_type: str,
    scale_type: str,
    k: int,
    activation: str | None,
    route: int,
) -> torch.Tensor:
    """With an up's weight, the first is the gate's. A compiler knows no addresses, so it is given both."""
    tuner, weight = _route.tuner_of(route), Weight(codes, scales, b_type, scale_type, k)
    if up_codes is None:
        return _multiply(tuner, x, weight, bias, activation)
    up = Weight(up_codes, up_scales, b_type, scale_type, k)
    if (both := spanning(weight, up)) is not None:
        return _multiply(tuner, x, both, None if bias is None else torch.cat([bias, up_bias]), activation)
    function = _activations.FUNCTIONS[_activations.GATED[str(activation)]]
    return function(_multiply(tuner, x, weight, bias, None)) * _multiply(tuner, x, up, up_bias, None)


def _fake(x: Any, codes: Any, scales: Any, bias: Any, up_codes: Any, *rest: Any) -> torch.Tensor:
    is_halved = up_codes is None and rest[-2] in _activations.GATED
    return x.new_empty((*x.shape[:-1], scales.shape[0] // (1 + is_halved)))


product = _operators.define_inner(
    "_packed_linear(Tensor input, Tensor codes, Tensor scales, Tensor? bias, Tensor? up_codes, Tensor? up_scales, "
    "Tensor? up_bias, str b_type, str scale_type, int k, str? activation, int route) -> Tensor",
    run=uncompiled(run),
    fake=_fake,
    flops=lambda x, _, scales, bias, up, *rest, **__: 2 * math.prod(x) * scales[0] * (1 + (up is not None)),
)
dense = _operators.define_inner(
    "_dequantized(Tensor codes, Tensor scales, str b_type, str scale_type, int k, ScalarType dtype) -> Tensor",
    run=uncompiled(lambda *given: Weight(*given[:-1]).dense(given[-1], given[0].device)),
    fake=lambda codes, scales, b_type, scale_type, k, dtype: codes.new_empty((scales.shape[0], k), dtype=dtype),
)
