"""Weights that are packed for a weight-only product."""

import dataclasses
import functools
from typing import Any

from tiletune import _native
from tiletune._arguments import mistake
from tiletune._library import Array, Sizes
from tiletune._native import BadInput
from tiletune._portable import beside, bits_as, converted, empty, numpy, on_host, padded
from tiletune._stencil.definition import dtype_name

CODE_BITS = {"u4": 4, "e2m1": 4, "u8": 8, "e4m3": 8}
STRIP, _DEPTH = 16, 64
"""The n and k of a chunk."""


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """An n x k weight, or one for each expert, as `pack` makes it. `matmul` takes its `.T` for b."""

    b_type: str
    n: int
    k: int
    group: int
    """The values of k that share a scale."""
    codes: Array = dataclasses.field(repr=False)
    scales: Array = dataclasses.field(repr=False)
    """(..., n, groups), as bytes if they are e8m0 or e4m3."""
    scale_type: str = "f32"
    zeros: Array = dataclasses.field(default=None, repr=False)
    tensor_scale: Array = dataclasses.field(default=None, repr=False)
    k_order: Array = dataclasses.field(default=None, repr=False)
    """Which of the weight's k each packed one is, if a checkpoint's groups were not in order."""
    is_transposed: bool = False

    @property
    def shape(self) -> Sizes:
        return (*self.codes.shape[:-1], *((self.k, self.n) if self.is_transposed else (self.n, self.k)))

    @property
    def T(self) -> "Packed":
        """With n and k exchanged. An axis of experts stays first."""
        return dataclasses.replace(self, is_transposed=not self.is_transposed)

    mT = T

    def to(self, device: Any) -> "Packed":
        """Of PyTorch's tensors: the same on another device."""
        if not hasattr(self.codes, "to"):
            raise BadInput("only a weight of PyTorch's tensors can move; pack it from arrays on that device")
        if not isinstance(device, str | int | type(self.codes.device)):
            raise mistake("device", device, "a torch.device or its name, since a packed weight keeps its types")
        arrays = {name: getattr(self, name) for name in ("codes", "scales", "zeros", "tensor_scale", "k_order")}
        return dataclasses.replace(self, **{name: a.to(device) for name, a in arrays.items() if a is not None})

    def dequantize(self) -> Array:
        """The weight, in float32."""
        bits = CODE_BITS[self.b_type]
        codes = padded(unpacked(self.codes, self.n, self.k, bits), 1, self.group)
        codes = codes.reshape(*self.scales.shape, self.group)
        if self.b_type.startswith("u"):
            values = converted(codes, "float32")
            values -= 1 << bits - 1 if self.zeros is None else self.zeros[..., None]
        else:
            values = _decoded(codes, self.b_type)
        is_coded = dtype_name(self.scales.dtype) == "uint8"
        values *= (_decoded(self.scales, self.scale_type) if is_coded else self.scales)[..., None]
        values = values.reshape(*values.shape[:-2], -1)[..., : self.k]
        if self.tensor_scale is not None:
            values *= self.tensor_scale[..., None, None]
        if self.k_order is not None:
            values = values[..., beside(values, numpy().argsort(on_host(self.k_order)))]
        return beside(self.codes, values.swapaxes(-1, -2) if self.is_transposed else values)


def _decoded(codes: Array, type: str) -> Array:
    return beside(codes, values_of(type))[converted(codes, "int32")]


@functools.cache
def values_of(type: str) -> Any:
    """For each code of a floating type."""
    np = numpy()
    if type == "e8m0":
        return np.append(np.exp2(np.arange(255.0) - 127), np.nan).astype("float32")
    fraction_bits, bias, count = (3, 7, 128) if type == "e4m3" else (1, 1, 8)
    exponent, fraction = np.divmod(np.arange(count), 1 << fraction_bits)
    magnitudes = ((exponent > 0) + fraction / (1 << fraction_bits)) * np.exp2(np.maximum(exponent, 1.0) - bias)
    if type == "e4m3":
        magnitudes[-1] = np.nan
    return np.concatenate([magnitudes, -magnitudes]).astype("float32")


def packed(codes: Array, bits: int) -> Array:
    """From a byte for each of (..., n, k) to the bytes of each matrix."""
    codes = padded(codes, STRIP, _DEPTH)
    chunks = codes.reshape(-1, STRIP, codes.shape[-1] // _DEPTH, _DEPTH).swapaxes(1, 2).reshape(-1, STRIP * _DEPTH)
    ordered = chunks[:, beside(codes, _places_in_chunk(bits).argsort())]
    return (ordered if bits == 8 else ordered[:, ::2] | ordered[:, 1::2] << 4).reshape(*codes.shape[:-2], -1)


def unpacked(data: Array, n: int, k: int, bits: int) -> Array:
    depth = -(-k // _DEPTH) * _DEPTH
    chunks = fields_of(data, bits).reshape(-1, STRIP * _DEPTH)[:, beside(data, _places_in_chunk(bits))]
    rows = chunks.reshape(-1, depth // _DEPTH, STRIP, _DEPTH).swapaxes(1, 2).reshape(*data.shape[:-1], -1, depth)
    return rows[..., :n, :k]


@functools.cache
def _places_in_chunk(bits: int) -> Any:
    """For each of its weights, which of its codes that is."""
    return numpy().array(_native.bits_in_chunk(bits)) // bits


def fields_of(words: Array, bits: int) -> Array:
    """The codes in whole numbers of any size, lowest first, along the last axis."""
    data = bits_as(words, "uint8")
    if bits == 8:
        return data
    fields = empty(data, (*data.shape[:-1], 2 * data.shape[-1]), "uint8")
    fields[..., ::2] = data & 15
    fields[..., 1::2] = data >> 4
    return fields
