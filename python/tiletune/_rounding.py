"""Rounds a plain weight of (..., n, k) to nearest, which gives a byte for each code, and scales of (..., n, groups)."""

from collections.abc import Callable

from tiletune._library import Array
from tiletune._native import BadInput
from tiletune._portable import beside, bits_as, converted, empty, largest, numpy, padded
from tiletune._stencil.definition import dtype_name

INT4_GROUP = 128
_WEIGHTS_AT_ONCE = 1 << 25
"""It bounds the temporaries, which are in float32."""


def to_int4(weight: Array) -> tuple[Array, Array]:
    """In symmetric groups. The scales have the weight's type, or float32 for float64."""
    scale_dtype = dtype_name(weight.dtype).replace("float64", "float32")
    return _rounded(weight, INT4_GROUP, 7, scale_dtype, lambda values: values.round().clip(-8, 7) + 8)


def to_e4m3(weight: Array) -> tuple[Array, Array]:
    """With a scale for each of n."""
    return _rounded(weight, weight.shape[-1], 448, "float32", _e4m3_codes)


def _e4m3_codes(values: Array) -> Array:
    """Eight codes lie between two powers of two, and below 2^-6 they keep their spacing."""
    bits = bits_as(values, "int32")
    exponents = (bits >> 23 & 0xFF).clip(127 - 6, None)  # with float32's bias
    steps_in_one = bits_as((2 * 127 + 3 - exponents) << 23, "float32")
    magnitudes = converted((abs(values) * steps_in_one).round(), "int32") + 8 * (exponents - (127 - 6))
    return magnitudes.clip(None, 0x7E) | bits >> 24 & 0x80


def _rounded(
    weight: Array, group: int, largest_code: int, scale_dtype: str, encode: Callable[[Array], Array]
) -> tuple[Array, Array]:
    k = weight.shape[-1]
    rows, groups = weight.reshape(-1, k), -(-k // group)
    codes, scales = empty(weight, rows.shape, "uint8"), empty(weight, (len(rows), groups), scale_dtype)
    # On a GPU, PyTorch would multiply by a number's reciprocal, and so round otherwise than on the host.
    divisor = beside(weight, numpy().array([largest_code], "float32"))
    at_once = max(_WEIGHTS_AT_ONCE // k, 1)
    for part in (slice(first, first + at_once) for first in range(0, len(rows), at_once)):
        values = converted(padded(rows[part], 1, group), "float32").reshape(-1, groups, group)
        peaks = largest(abs(values))
        if not (peaks < float("inf")).all():
            raise BadInput("weight is not all finite, so it has no scale; replace its NaNs and infinities")
        scales[part] = converted(peaks / divisor, scale_dtype)
        steps = converted(scales[part], "float32")[..., None]  # The codes go by the scale as it is stored.
        codes[part] = converted(encode(values / (steps + (steps == 0))), "uint8").reshape(len(values), -1)[:, :k]
    return codes.reshape(weight.shape), scales.reshape(*weight.shape[:-1], groups)
