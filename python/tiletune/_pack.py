"""From the tensors of a quantised checkpoint, or from a plain weight, to packed weights."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from tiletune import _rounding
from tiletune._arguments import mistake, text
from tiletune._arrays import library_of
from tiletune._library import Array, Sizes
from tiletune._native import BadInput
from tiletune._packed import CODE_BITS, Packed, fields_of, packed
from tiletune._portable import beside, numpy, on_host, plain
from tiletune._quantised import block_extent, blocks_in, stated_block
from tiletune._stencil.definition import dtype_name

_SCALE_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}


class _Weight(NamedTuple):
    """The last axes of its arrays are n, and then k or its groups. `g_idx` and `tensor_scale` are NumPy's."""

    b_type: str
    codes: Any
    scales: Any
    scale_type: str
    zeros: Any = None
    group: int | None = None
    """By default, what the shapes say."""
    g_idx: Any = None
    tensor_scale: Any = None


def pack(format: str, /, **tensors: Array) -> Packed:
    """Packs an n x k weight for `matmul(x, packed.T)`. The tensors may have a leading axis of experts.

    `format` is "gptq", "gptq_v2", "awq", "compressed-tensors", "mxfp4" or "nvfp4", with the checkpoint's own names as
    keywords; or "int4" or "fp8" with `weight=`, which is rounded to nearest. The work is done on the tensors' device.
    """
    if text("format", format) not in _FORMATS:
        raise mistake("format", format, f"one of {', '.join(_FORMATS)}")
    read, given = _FORMATS[format], {name: tensor for name, tensor in tensors.items() if tensor is not None}
    signature = inspect.signature(read)
    try:
        signature.bind(**given)
    except TypeError as error:
        raise BadInput(f"{format}: {error}; it takes {', '.join(signature.parameters)}") from None
    first = next(iter(signature.parameters))
    library = library_of(given[first], first)
    with library.on_device(library.admit(first, given[first])[0][3]):
        return _packed(read(**given), given[first])


def _packed(weight: _Weight, like: Array) -> Packed:
    np, codes, bits = numpy(), weight.codes, CODE_BITS[weight.b_type]
    *experts, n, k = codes.shape
    _require_shape("the scales", weight.scales, (*experts, n, weight.scales.shape[-1]))
    groups = weight.scales.shape[-1]
    group = weight.group or _group_of(weight.g_idx, k, groups)
    if groups != -(-k // group) or (groups > 1 and group % 16):
        raise BadInput(f"there are {groups} scales for a k of {k}; groups must be equal, and multiples of 16")
    zeros = weight.zeros
    if zeros is not None:
        _require_shape("the zero points", zeros, weight.scales.shape)
        zeros = None if (zeros == 1 << bits - 1).all() else zeros
    order = None if weight.g_idx is None else _order_of(weight.g_idx, k, group)

    def placed(values: Any) -> Array:
        return None if values is None else beside(like, values)

    tensor_scale = weight.tensor_scale
    if tensor_scale is not None:
        if tensor_scale.size not in (1, *experts):
            raise BadInput(f"the tensor's scale has shape {tensor_scale.shape}; pass one value, or one for each expert")
        tensor_scale = np.broadcast_to(tensor_scale.ravel(), experts or 1).reshape(experts).astype("float32")
    return Packed(
        weight.b_type,
        n,
        k,
        group,
        placed(packed(codes if order is None else codes[..., beside(codes, order)], bits)),
        placed(weight.scales),
        weight.scale_type,
        placed(zeros),
        placed(tensor_scale),
        placed(order),
    )


def _group_of(g_idx: Any, k: int, groups: int) -> int:
    """What `g_idx` says, or else the one of equal groups and a power of two that makes so many."""
    if groups == 1:
        return k
    first = int((g_idx.reshape(-1, k)[0] == 0).sum()) if g_idx is not None and g_idx.shape[-1:] == (k,) else 0
    if first and -(-k // first) == groups:
        return first
    if k % groups:
        return block_extent("the scales", k, groups, "g_idx")
    equal, power = k // groups, 1 << (k // groups - 1).bit_length()
    if equal == power or -(-k // power) != groups:
        return equal
    if equal % 16:
        return power
    raise BadInput(f"{groups} scales for a k of {k} may be groups of {equal} or of {power}; pass g_idx or weight_g_idx")


def _order_of(g_idx: Any, k: int, group: int) -> Any:
    """The order of k that makes each group adjacent, or None if they are."""
    np = numpy()
    if g_idx.shape[-1:] != (k,):
        raise BadInput(f"g_idx has shape {g_idx.shape}; pass a group for each of the {k} values of k")
    each = g_idx.reshape(-1, k)
    if (each != each[0]).any():
        raise BadInput("the experts differ in g_idx, but share their input; pack each one alone")
    order = np.argsort(each[0], kind="stable")
    if (each[0][order] != np.arange(k) // group).any():
        raise BadInput(f"g_idx does not name each group {group} times; pass that of the whole weight")
    return None if (order == np.arange(k)).all() else order


def _require_shape(name: str, array: Any, wanted: Sizes) -> None:
    if array.shape != tuple(wanted):
        raise BadInput(f"{name} come to {tuple(array.shape)} as (..., n, groups), and the weight needs {tuple(wanted)}")


def _matrices(name: str, tensor: Array, *dtypes: str, ranks: Sizes = (2, 3)) -> Any:
    values = plain(tensor, name)
    if dtype_name(tensor.dtype) not in dtypes:
        raise BadInput(f"{name} holds {tensor.dtype}; pass {' or '.join(dtypes)}")
    if values.ndim not in ranks or 0 in values.shape:
        shape = tuple(values.shape)
        raise BadInput(f"{name} has shape {shape}; pass a matrix that is not empty, or one for each expert")
    return values


def _scales(name: str, tensor: Array) -> tuple[Any, str]:
    return _matrices(name, tensor, *_SCALE_TYPES), _SCALE_TYPES[dtype_name(tensor.dtype)]


def _whole_type(bits: float) -> tuple[str, int]:
    if bits not in (4, 8):
        raise BadInput(f"the shapes give {bits:g} bits for each weight; pass tensors that belong together, of 4 or 8")
    return f"u{bits:g}", int(bits)


def _gptq_v2(qweight: Array, qzeros: Array, scales: Array, g_idx: Array = None) -> _Weight:
    words, zeros = _matrices("qweight", qweight, "int32"), _matrices("qzeros", qzeros, "int32")
    values, scale_type = _scales("scales", scales)
    b_type, bits = _whole_type(32 * zeros.shape[-1] / words.shape[-1])
    return _Weight(
        b_type,
        fields_of(words.swapaxes(-1, -2), bits),
        values.swapaxes(-1, -2),
        scale_type,
        fields_of(zeros, bits).swapaxes(-1, -2),
        g_idx=None if g_idx is None else on_host(g_idx, "g_idx"),
    )


def _gptq(qweight: Array, qzeros: Array, scales: Array, g_idx: Array = None) -> _Weight:
    """It stores each zero point less 1."""
    weight = _gptq_v2(qweight, qzeros, scales, g_idx)
    return weight._replace(zeros=(weight.zeros + 1) & (1 << CODE_BITS[weight.b_type]) - 1)


def _awq(qweight: Array, qzeros: Array, scales: Array) -> _Weight:
    def columns(name: str, tensor: Array) -> Any:
        """A word holds its even columns, and then its odd ones."""
        fields = fields_of(_matrices(name, tensor, "int32"), 4)
        return fields.reshape(-1, 2, 4).swapaxes(1, 2).reshape(fields.shape).swapaxes(-1, -2)

    values, scale_type = _scales("scales", scales)
    codes, groups = columns("qweight", qweight), values.shape[-2]
    group = None if codes.shape[-1] % groups else codes.shape[-1] // groups  # The format has no short last group.
    return _Weight("u4", codes, values.swapaxes(-1, -2), scale_type, columns("qzeros", qzeros), group)


def _compressed_tensors(
    weight_packed: Array,
    weight_scale: Array,
    weight_zero_point: Array = None,
    weight_g_idx: Array = None,
    weight_shape: Array = None,
) -> _Weight:
    """Without `weight_shape`, it has 4 bits."""
    words = _matrices("weight_packed", weight_packed, "int32")
    k = 8 * words.shape[-1] if weight_shape is None else int(on_host(weight_shape, "weight_shape").ravel()[-1])
    b_type, bits = _whole_type(next((bits for bits in (4, 8) if -(-k * bits // 32) == words.shape[-1]), 0))
    zeros = None
    if weight_zero_point is not None:
        down = _matrices("weight_zero_point", weight_zero_point, "int32").swapaxes(-1, -2)
        zeros = fields_of(down, bits)[..., : words.shape[-2]].swapaxes(-1, -2)
    g_idx = None if weight_g_idx is None else on_host(weight_g_idx, "weight_g_idx")
    return _Weight(b_type, fields_of(words, bits)[..., :k], *_scales("weight_scale", weight_scale), zeros, g_idx=g_idx)


def _mxfp4(blocks: Array, scales: Array) -> _Weight:
    """`blocks` is (..., n, k/32, 16), or (..., n, k/2)."""
    exponents = _matrices("scales", scales, "uint8", "float8_e8m0fnu")
    data = _matrices("blocks", blocks, "uint8", "float4_e2m1fn_x2", ranks=(exponents.ndim, exponents.ndim + 1))
    return _Weight(
        "e2m1", fields_of(data.reshape(*data.shape[: exponents.ndim - 1], -1), 4), exponents, "e8m0", group=32
    )


def _nvfp4(
    weight_scale: Array,
    weight: Array = None,
    weight_scale_2: Array = None,
    weight_packed: Array = None,
    weight_global_scale: Array = None,
) -> _Weight:
    """ModelOpt multiplies by its `weight_scale_2`, and compressed-tensors divides by its `weight_global_scale`."""
    if (weight is None) == (weight_packed is None) or (weight_scale_2 is None) == (weight_global_scale is None):
        raise BadInput("nvfp4 takes weight and weight_scale_2, or weight_packed and weight_global_scale")
    data = _matrices("weight", weight_packed if weight is None else weight, "uint8", "float4_e2m1fn_x2")
    if weight_scale_2 is None:
        divisor = on_host(weight_global_scale, "weight_global_scale")
        if not divisor.all():
            raise BadInput("weight_global_scale is 0, and divides the weight; pass the checkpoint's")
        factor = 1 / divisor
    else:
        factor = on_host(weight_scale_2, "weight_scale_2")
    scales = _matrices("weight_scale", weight_scale, "float8_e4m3fn", "uint8")
    return _Weight("e2m1", fields_of(data, 4), scales, "e4m3", group=16, tensor_scale=factor)


def _int4(weight: Array) -> _Weight:
    codes, scales = _rounding.to_int4(_unrounded(weight))
    return _Weight("u4", codes, scales, _SCALE_TYPES[dtype_name(scales.dtype)], group=_rounding.INT4_GROUP)


def _fp8(
    weight: Array, weight_scale: Array = None, weight_scale_inv: Array = None, weight_block_size: Any = None
) -> _Weight:
    """With a scale, under either name, it is a checkpoint's e4m3 weight, which is multiplied by that."""
    if weight_scale is None and weight_scale_inv is None:
        if weight_block_size is not None:
            raise BadInput("weight_block_size describes a checkpoint's scales; pass those too, or leave it out")
        if dtype_name(getattr(weight, "dtype", None)) == "float8_e4m3fn":
            raise BadInput("weight is already e4m3; pass its weight_scale or weight_scale_inv too")
        return _Weight("e4m3", *_rounding.to_e4m3(_unrounded(weight)), "f32")
    if weight_scale is not None and weight_scale_inv is not None:
        raise BadInput("fp8 takes weight_scale or weight_scale_inv; pass only the one that the checkpoint has")
    np, codes = numpy(), _matrices("weight", weight, "float8_e4m3fn", "uint8")
    *experts, n, k = codes.shape
    blocks = on_host(weight_scale_inv if weight_scale is None else weight_scale, "the scales")
    if blocks.size == 1:
        blocks = np.broadcast_to(blocks.ravel(), (*experts, 1, 1))
    if blocks.dtype.kind != "f" or blocks.ndim != codes.ndim or 0 in blocks.shape:
        raise BadInput(
            f"the scales are {blocks.dtype} of shape {blocks.shape}; pass floats: one, n x 1, or one for each block"
        )
    counts = list(blocks.shape[-2:])
    if weight_block_size is None:
        rows, group = (
            block_extent("the scales", *pair, "weight_block_size") for pair in ((n, counts[0]), (k, counts[1]))
        )
    else:
        rows, group = stated_block("weight_block_size", weight_block_size)
        if blocks_in((n, k), (rows, group)) != counts:
            raise BadInput(f"the scales have shape {blocks.shape}; pass one for each {rows} x {group} of {n} x {k}")
    scales = blocks[..., np.arange(n) // rows, :].astype("float32")
    return _Weight("e4m3", codes, beside(codes, scales), "f32", group=min(group, k))


def _unrounded(weight: Array) -> Array:
    return _matrices("weight", weight, *_SCALE_TYPES, "float64")


_FORMATS: dict[str, Callable[..., _Weight]] = {
    "gptq": _gptq,
    "gptq_v2": _gptq_v2,
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "mxfp4": _mxfp4,
    "nvfp4": _nvfp4,
    "int4": _int4,
    "fp8": _fp8,
}
