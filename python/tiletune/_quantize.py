"""Rounds activations to 8 bits, with a built-in source that runs as a custom kernel."""

import functools
import itertools
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from tiletune import _native
from tiletune._arguments import mistake
from tiletune._arrays import GridLibrary, library_of, uncompiled
from tiletune._library import FULL_ALIGNMENT, HOST, Array, Form, Sizes, check_alike, unwatched
from tiletune._native import BadInput
from tiletune._stencil.definition import dtype_name
from tiletune._tuner import Tuner

ArrayT = TypeVar("ArrayT")

_INPUT_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
_CODE_DTYPES = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "i8": "int8"}
_BLOCKS = ("row", "1x128", "tensor")
_BLOCK_LENGTH = 128
_WARP, _BLOCK_OF_TEAMS, _LARGEST_TEAM = 32, 256, 1024
"""In threads."""
_MOST = 2**30
"""Of segments, and of k: the kernel counts them in 32 bits."""
_SCALARS = {"segments": "u32", "segments_in_row": "u32", "k": "i32", "length": "i32", "stride": "i64"}


class _Call(NamedTuple):
    code_dtype: Any
    scale_shape: Sizes
    scale_dtype: Any
    kernel: _native.TunedKernel | None
    """None if x has no rows."""
    params: list[tuple[str, float]]


@uncompiled
def quantize(
    x: ArrayT,
    type: Literal["e4m3", "e5m2", "i8"],
    block: Literal["row", "1x128", "tensor"] = "row",
    *,
    scale: ArrayT | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns codes of x's shape and float32 scales, for `matmul(codes, ..., scale_a=scales)`, from one kernel.

    Each row, or each 128 of it, gets the scale that takes its largest magnitude to the type's. If it holds a NaN or
    an infinity, that scale is NaN. "tensor" takes a `scale` that is known beforehand, and saturates what exceeds it.
    """
    library = library_of(x, "x")
    form, in_x = library.admit("x", x)
    device = form[3]
    if watcher := library.watcher(x, scale):
        raise BadInput(f"{watcher} cannot follow quantize; {unwatched(watcher)}")
    if device != HOST and device != library.current_device():
        with library.on_device(device):
            return quantize(x, type, block, scale=scale)

    if not (isinstance(type, str) and type in _CODE_DTYPES):
        raise mistake("type", type, f"one of {', '.join(_CODE_DTYPES)}")
    if not (isinstance(block, str) and block in _BLOCKS):
        raise mistake("block", block, f"one of {', '.join(_BLOCKS)}")
    call = _call_for(library, form, in_x % FULL_ALIGNMENT == 0, type, block)
    if block == "tensor" or scale is not None:
        scales, in_scales = scale, _address_of_scale(library, scale, block, call.scale_dtype, device)
    else:
        scales = library.empty(x, call.scale_shape, call.scale_dtype)
        in_scales = library.address(scales)
    codes = library.empty(x, form[0], call.code_dtype)
    if call.kernel is not None:
        operands = ("codes", library.address(codes)), ("scales", in_scales), ("x", in_x)
        call.kernel._launch(operands, call.params, library.stream(device))
    return codes, scales  # type: ignore[return-value]


def _address_of_scale(library: GridLibrary, scale: Array, block: str, dtype: Any, device: int) -> int:
    if block != "tensor":
        raise BadInput(f"scale is given, but {block!r} finds its own; leave it out, or pass 'tensor'")
    if scale is None:
        raise BadInput("one pass cannot find a whole tensor's scale and apply it; pass scale=, or use 'row'")
    form, address = library.admit("scale", scale)
    check_alike("scale", form, (1,) if len(form[0]) == 1 else (), dtype, device)
    return address


@functools.lru_cache(8192)
def _call_for(library: GridLibrary, form: Form, is_aligned: bool, type: str, block: str) -> _Call:
    shape, _, dtype, device = form
    if device == HOST:
        raise BadInput("x is in host memory; pass a PyTorch or CuPy array on a GPU")
    if dtype_name(dtype) not in _INPUT_TYPES:
        raise BadInput(f"x holds {dtype}; convert it to one of {', '.join(_INPUT_TYPES)}")
    if not shape or shape[-1] == 0:
        raise BadInput(f"x has shape {tuple(shape)}; pass (..., k), with a k of 1 or more")
    rows, k = math.prod(shape[:-1]), shape[-1]
    length = _BLOCK_LENGTH if block == "1x128" else k
    in_row = -(-k // length)
    if max(rows * in_row, k) > _MOST:
        raise BadInput(f"x has shape {tuple(shape)}, which gives over 2^30 scales or columns; pass it in parts")
    # A vector of scales would be taken for one of each row.
    results = library.dtype_named(_CODE_DTYPES[type]), (*(shape[:-1] or (1,)), in_row), library.dtype_named("float32")
    if rows == 0:
        return _Call(*results, None, [])

    stride, width, words = _row_stride(form), FULL_ALIGNMENT // dtype.itemsize, "u32, 4"
    held = 2 if block == "1x128" else 4  # With two, each load of a block's team covers whole cache lines.
    if not is_aligned or k % width or stride % width:
        width, words, held = 1, f"u{8 * dtype.itemsize}, 1", 8
    team = 1 << (min(-(-length // (width * held)), _LARGEST_TEAM) - 1).bit_length()
    threads = _BLOCK_OF_TEAMS if team <= _WARP else team
    input = _INPUT_TYPES[dtype_name(dtype)]
    entry = f"quantize<Values<Input::{input}, {words}>, Code::{type}, {team}, {held}, {int(block == 'tensor')}>"
    kernel = _kernel(device, entry, threads, _rounded_up(-(-rows * in_row * team // threads)))
    values = rows * in_row, in_row, k // width, length // width, stride // width
    return _Call(*results, kernel, list(zip(_SCALARS, map(float, values), strict=True)))


def _row_stride(form: Form) -> int:
    *leading, (k, along_k) = zip(form[0], form[1], strict=True)
    axes = [(extent, stride) for extent, stride in leading if extent > 1]
    is_one_run = all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))
    if not is_one_run or (k > 1 and along_k != 1):
        raise BadInput("x is not a run of evenly spaced, contiguous rows; pass a contiguous copy")
    return axes[-1][1] if axes else 0


def _rounded_up(blocks: int) -> int:
    """To three leading bits. A grid is part of a problem, so this lets a few problems serve every count of rows."""
    step = 1 << max(blocks.bit_length() - 3, 0)
    return -(-blocks // step) * step


@functools.cache
def _kernel(device: int, entry: str, threads: int, blocks: int) -> _native.TunedKernel:
    """Those that differ only in `blocks` share a binary. A call's params give the extents of its arrays."""
    arrays = [
        {"name": "codes", "type": "u8", "shape": [1], "access": "write"},
        {"name": "scales", "type": "f32", "shape": [1], "access": "update"},
        {"name": "x", "type": "u8", "shape": [1]},
    ]
    problem = _native.CustomKernel(
        source="quantize.cu",
        files={"quantize.cu": _source()},
        entry=entry,
        tunables={"THREADS": [threads]},
        block=["THREADS"],
        grid=[blocks],
        arguments=arrays + [{"name": name, "type": its_type, "value": 0} for name, its_type in _SCALARS.items()],
        alignment=1,
    )
    return _tuner()._native.custom(problem, 0, False)


@functools.cache
def _source() -> str:
    return Path(__file__).with_suffix(".cu").read_text()


@functools.cache
def _tuner() -> Tuner:
    """There is nothing to tune, so the caller's tuner should see no miss."""
    return Tuner(read_only=True)
