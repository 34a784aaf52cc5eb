"""Launches a product of tensors. PyTorch's dispatcher costs more than a launch, so it is passed by where it may be."""

from typing import Any

import torch
from torch._C import (
    _any_requires_grad,
    _are_functorch_transforms_active,
    _has_storage,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from tiletune import _gemm
from tiletune._arrays import torch_library, uncompiled
from tiletune._epilogue import Epilogue
from tiletune._library import FULL_ALIGNMENT, Form
from tiletune._native import BadInput
from tiletune._tuner import Tuner

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

_library = torch_library()
_frame_compiler = torch._C._dynamo.eval_frame.get_eval_frame_callback
_empty_strided = torch._C._dynamo.guards._empty_strided_cuda  # What torch.compile's generated code allocates with.
_f32_precision = getattr(torch._C, "_get_fp32_precision_getter", None)  # Since PyTorch 2.9.


def is_watched() -> bool:
    """Whether a compiler, tracer, transform or mode expects to see every operator."""
    return bool(
        is_dynamo_compiling()
        or _frame_compiler()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def is_plain(*tensors: Any) -> bool:
    """Whether a kernel may be launched on their memory, past the dispatcher."""
    return not is_watched() and all(
        x is None or (type(x) in PLAIN_TYPES and _has_storage(x) and not (x.is_neg() or x._is_zerotensor()))
        for x in tensors
    )


def needs_gradient(*tensors: Any) -> bool:
    return is_grad_enabled() and _any_requires_grad(*tensors)  # type: ignore[no-any-return]


def pytorchs_math(dtype: torch.dtype) -> str:
    """What `torch.set_float32_matmul_precision` and its like allow."""
    if dtype is not torch.float32:
        return "exact"
    allows_tf32 = _f32_precision("cuda", "matmul") == "tf32" if _f32_precision else torch._C._get_cublas_allow_tf32()
    return "tf32" if allows_tf32 else "exact"


def relaunch(
    tuner: Tuner, a: Any, b: Any, transposes_b: bool, bias: Any, c: Any, activation: Any, math: Any, ups: Any = None
) -> torch.Tensor | None:
    """The product, if `launch` has made one of just such operands as they lie. Otherwise None, whatever they are.

    `ups` are a weight and a bias that continue `b` and `bias` in memory. A view of both takes as long as a launch.
    """
    admit = _library.admit
    try:
        a_form, in_a = admit("a", a)
        b_form, in_b = admit("b", b)
        bias_form, in_bias = (None, 0) if bias is None else admit("bias", bias)
        c_form, in_c = (None, 0) if c is None else admit("c", c)
        if ups is not None:
            b_form = _continued(b_form, in_b, ups[0])
            bias_form = _continued(bias_form, in_bias, ups[1])
        _, _, dtype, device = a_form
        if transposes_b:  # A transposed view would take a tenth of the call's time to make.
            (n, k), (n_stride, k_stride), b_dtype, b_device = b_form
            b_form = (k, n), (k_stride, n_stride), b_dtype, b_device
        if math is None:
            math = pytorchs_math(dtype)
        bits = (in_a | in_b | in_bias | in_c) % FULL_ALIGNMENT
        call = tuner._calls.get((a_form, b_form, bias_form, c_form, None, None, activation, math, bits))
    except (BadInput, TypeError, ValueError):
        return None
    if call is None:
        return None
    (shape, strides, _, _, offsets), kernel, workspace_bytes = call
    if len(offsets) != 1 or device != _library.current_device():
        return None

    result = _empty_strided(shape, strides, dtype)
    scratch = _empty_strided((workspace_bytes,), (1,), torch.uint8) if workspace_bytes else None
    workspace = 0 if scratch is None else scratch.data_ptr()
    beta = 0.0 if c is None else 1.0
    kernel._launch(in_a, in_b, in_c, result.data_ptr(), in_bias, 1.0, beta, workspace, _library.stream(device))
    return result


def _continued(form: Any, address: int, rest: Any) -> Any:
    """The form of a tensor and one like it that follows it, as one. It raises if `rest` is no such tensor."""
    if form is None and rest is None:
        return None
    (rows, *others), strides, dtype, device = form
    if _library.admit("up", rest) != (form, address + rows * strides[0] * dtype.itemsize):
        raise ValueError
    return (2 * rows, *others), strides, dtype, device


def relaunch_named(
    tuner: Tuner, epilogue: Epilogue, input: Any, weight: Any, arrays: dict[str, Any], math: Any
) -> torch.Tensor | None:
    """The same for a linear layer whose epilogue has one output and no param. `arrays` are in the epilogue's order."""
    admit = _library.admit
    try:
        a_form, in_a = admit("input", input)
        ((n, k), (n_stride, k_stride), *b_rest), in_b = admit("weight", weight)
        forms: list[Form | None] = [None]
        others, bits = [], in_a | in_b
        for name, array in arrays.items():
            form, address = admit(name, array)
            forms.append(form)
            others.append((name, address))
            bits |= address
        _, _, dtype, device = a_form
        math = pytorchs_math(dtype) if math is None else math
        b_form = (k, n), (k_stride, n_stride), *b_rest
        call = tuner._calls.get((epilogue, a_form, b_form, tuple(forms), None, None, math, bits % FULL_ALIGNMENT, None))
    except (BadInput, TypeError, ValueError):
        return None
    if call is None or len(call.product.offsets_bytes) != 1 or device != _library.current_device():
        return None

    (shape, strides, *_), kernel, workspace_bytes = call
    result = _empty_strided(shape, strides, dtype)
    scratch = _empty_strided((workspace_bytes,), (1,), torch.uint8) if workspace_bytes else None
    workspace = 0 if scratch is None else scratch.data_ptr()
    kernel._launch_named(in_a, in_b, result.data_ptr(), others, (), workspace, _library.stream(device))
    return result


@uncompiled
def launch(tuner: Tuner, a: Any, b: Any, bias: Any, c: Any, activation: str | None, math: str) -> torch.Tensor:
    a, b, bias, c = usable(a, b, bias, c)
    return _gemm.run(_library, a, b, bias, activation, math, c, tuner=tuner)


def usable(a: Any, b: Any, bias: Any, c: Any) -> tuple[Any, Any, Any, Any]:
    """An operator is handed whatever strides the compiler or autograd chose, such as a broadcast gradient's."""
    a, b = (x if _is_matrix(x) else x.contiguous() for x in (a, b))
    bias, c = (None if x is None else x.contiguous() for x in (bias, c))
    return a, b, bias, c


def _is_matrix(tensor: torch.Tensor) -> bool:
    """Whether its rows or its columns are contiguous, and do not overlap."""
    return tensor.ndim > 1 and any(
        tensor.stride(inner) == 1 and tensor.stride(outer) >= tensor.shape[inner]
        for outer, inner in ((-2, -1), (-1, -2))
    )
