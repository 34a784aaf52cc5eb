"""From the scales of a call, or its packed weights, to the keys and operands of a quantised GEMM."""

import math
from typing import Any, NamedTuple

from tiletune._arguments import mistake
from tiletune._library import Array, Form, Library, Sizes, check_alike
from tiletune._native import BadInput
from tiletune._packed import Packed
from tiletune._stencil.definition import dtype_name

FP8_TYPES = ("float8_e4m3fn", "float8_e5m2")
EIGHT_BIT_TYPES = (*FP8_TYPES, "int8")
_USUAL_BLOCK = 128
_SCALE_TYPES = ("float32", "float16", "bfloat16", "float8_e8m0fnu", "float8_e4m3fn")


class Scales(NamedTuple):
    """As a caller gives them."""

    scale_a: Array = None
    scale_b: Array = None
    block_a: Any = None
    block_b: Any = None


class _Placed(NamedTuple):
    """One input's scales. Their axes are the experts, and the rows and columns of blocks."""

    block: Sizes
    shape: Sizes
    strides: Sizes


class Quantisation(NamedTuple):
    """All of them that decides the kernel."""

    a: _Placed | None
    b: _Placed | None
    scale_type: str | None
    packed_type: str | None = None
    has_zeros: bool = False

    def keys(self, layout: str) -> dict[str, Any]:
        keys: dict[str, Any] = {"scale_type": self.scale_type, "zero_b": self.has_zeros}
        if self.packed_type:
            keys |= {"b_type": self.packed_type, "ldb": None, "stride_b": None}
        for name, scales, order in (("scale_a", self.a, layout[0]), ("scale_b", self.b, layout[1])):
            if scales:
                _, rows, columns = scales.shape
                usual = (rows * columns, *((columns, 1) if order == "r" else (1, rows)))
                axes = zip(scales.shape, scales.strides, usual, strict=True)
                keys[name] = "x".join(map(str, scales.block))
                if any(extent > 1 and stride != default for extent, stride, default in axes):
                    keys[name + "_strides"] = list(scales.strides)
        return keys


class Described(NamedTuple):
    quantisation: Quantisation
    operands: list[tuple[str, int]]
    address_bits: int


def block_extent(name: str, extent: int, blocks: int, keyword: str) -> int:
    """The least power of two that cuts `extent` into so many blocks. `keyword` is how a caller gives another size."""
    size = 1 << (-(-extent // max(blocks, 1)) - 1).bit_length()
    if -(-extent // size) != blocks:
        raise BadInput(
            f"no power of two cuts {extent} into the {blocks} blocks of {name}; check that they belong together and "
            "are transposed alike"
        )
    if size != _USUAL_BLOCK and blocks > 1 and extent % blocks == 0 and extent % size:
        raise BadInput(f"{name} may cut {extent} into blocks of {extent // blocks} or of {size}; pass {keyword}")
    return size


def stated_block(name: str, block: Any) -> tuple[int, int]:
    if not (isinstance(block, tuple | list) and len(block) == 2 and all(type(s) is int and s > 0 for s in block)):
        raise mistake(name, block, "two sizes, such as (128, 128)")
    return block[0], block[1]


def blocks_in(extents: Sizes, block: Sizes) -> list[int]:
    return [-(-extent // size) for extent, size in zip(extents, block, strict=True)]


def describe_scales(library: Library, scales: Scales, a: Form, b: Form) -> Described:
    placed: list[_Placed | None] = []
    operands, types, bits = [], set(), 0
    for name, array, block, form in (
        ("a", scales.scale_a, scales.block_a, a),
        ("b", scales.scale_b, scales.block_b, b),
    ):
        if array is None:
            if block is not None:
                raise mistake(f"block_{name}", block, f"scale_{name} too, or leave it out")
            placed.append(None)
            continue
        own, address = library.admit(f"scale_{name}", array)
        check_alike(f"scale_{name}", own, own[0], own[2], a[3])
        if dtype_name(own[2]) not in _SCALE_TYPES:
            raise BadInput(f"scale_{name} holds {own[2]}; convert it to one of {', '.join(_SCALE_TYPES)}")
        placed.append(_placed(name, own, form[0], block))
        operands.append((f"scale_{name}", address))
        types.add(dtype_name(own[2]))
        bits |= address if math.prod(own[0]) > 1 else 0
    if len(types) > 1:
        raise BadInput("scale_a and scale_b differ in type; convert one of them")
    return Described(Quantisation(placed[0], placed[1], next(iter(types), None)), operands, bits)


def _placed(input: str, form: Form, matrix: Sizes, block: Any) -> _Placed:
    name, (shape, strides, _, _) = f"scale_{input}", form
    has_experts = input == "b" and len(matrix) == 3
    if len(matrix) < 2 and input == "b":
        raise BadInput("b is a vector, which has no scales; pass it as (k, 1)")
    extents = (math.prod(matrix[:-1]), matrix[-1]) if input == "a" else matrix[-2:]
    wrong = BadInput(f"{name} has shape {tuple(shape)}, and {input} {tuple(matrix)}; pass a scale for each block of it")

    axes, layers = list(zip(shape, strides, strict=True)), (matrix[0] if has_experts else 1, 0)
    is_single = math.prod(shape) == 1 and len(shape) < 2
    if has_experts and not is_single:
        if shape[0] != layers[0]:
            raise wrong
        layers = axes.pop(0)
    while input == "a" and len(axes) > 2:  # Its leading axes are rows, as a's are.
        (outer, outer_stride), (inner, stride), *rest = axes
        if 1 not in (outer, inner) and outer_stride != inner * stride:
            raise BadInput(f"the leading axes of {name} are not one run of rows; pass a contiguous copy")
        axes = [(outer * inner, outer_stride if inner == 1 else stride), *rest]
    if is_single or not axes:
        axes = [(1, 0), (1, 0)]
    elif len(axes) == 1:
        axes.insert(input == "a", (1, 0))
    if len(axes) != 2:
        raise wrong

    counts = [count for count, _ in axes]
    if block is None:
        block = [
            0 if count == 1 else block_extent(name, extent, count, f"block_{input}")
            for extent, count in zip(extents, counts, strict=True)
        ]
        if input == "a" and extents[0] == 1 and not is_single:
            block[0] = 1  # as with more rows, so that a tuned range serves
    elif blocks_in(extents, stated_block(f"block_{input}", block)) != counts:
        raise wrong
    return _Placed(tuple(block), *zip(layers, *axes, strict=True))


def describe_packed(library: Library, a: Form, weight: Packed) -> tuple[Form, int, Described]:
    """With the form that an unpacked b would have, and the address of its codes."""
    if not weight.is_transposed:
        raise BadInput("b is a packed n x k weight; pass its .T")
    if dtype_name(a[2]) not in ("float16", "bfloat16"):
        raise BadInput(f"a holds {a[2]}, and packed weights go with 16 bits; convert it to float16 or bfloat16")
    (_, _, _, device), address = library.admit("b", weight.codes)
    n, k, groups = weight.n, weight.k, weight.scales.shape[-1]
    scales = _Placed((0 if groups == 1 else weight.group, 1), (1, groups, n), (0, 1, groups))
    arrays = {"scale_b": weight.scales, "zero_b": weight.zeros, "tensor_scale_b": weight.tensor_scale}
    operands = [(name, library.admit(name, array)[1]) for name, array in arrays.items() if array is not None]
    quantisation = Quantisation(None, scales, weight.scale_type, weight.b_type, weight.zeros is not None)
    form = weight.shape, (n * k, 1, k)[-len(weight.shape) :], a[2], device
    return form, address, Described(quantisation, operands, 0)
