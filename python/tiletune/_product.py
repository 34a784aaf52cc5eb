"""From the shapes and strides of a product's arrays to a GEMM, without copying any of them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tiletune._epilogue import Epilogue, Operand
from tiletune._library import (
    HOST,
    Form,
    Sizes,
    alignment_of,
    check_alike,
    check_out,
    item_bytes,
    packed_strides,
    type_name,
)
from tiletune._native import BadInput, Gemm
from tiletune._quantised import EIGHT_BIT_TYPES, FP8_TYPES, Quantisation
from tiletune._stencil.definition import STORED_TYPES, dtype_name

_A, _B, _D = 0, 1, 2
"""Positions among the operands. The epilogue's other arrays follow."""


class Request(NamedTuple):
    """All that decides which kernel a call needs."""

    epilogue: Epilogue
    a: Form
    b: Form
    arrays: Sequence[Form | None]
    """The epilogue's. None is an output that is made for the caller."""
    offsets: Form | None
    out_dtype: Any
    math: str
    address_bits: int
    """The low bits that are set in any address, but that of the offsets."""
    quantisation: Quantisation | None = None


class Product(NamedTuple):
    shape: Sizes
    strides: Sizes
    """Of a result that is made for the caller."""
    dtype: Any
    gemm: Gemm | None
    """None if the result is empty."""
    offsets_bytes: Sequence[Sizes]
    """Of each operand, for each launch. There are several if no single stride steps through the batch."""


class _Array(NamedTuple):
    name: str
    """In messages."""
    own_axes: str
    """Those of "mnk" that it runs along. Any axes before them are batches, or experts."""
    shape: Sizes
    strides: Sizes
    dtype_name: str
    widening: int = 1
    """Its columns for each of D's."""


class _Axis(NamedTuple):
    extent: int
    strides: Sizes
    """Of each operand; 0 in one that does not have this axis."""


def product_of(
    request: Request, row_range: tuple[int, int] | None = None, params: dict[str, float] | None = None
) -> Product:
    """With a `row_range`, the GEMM has that for its m. Tuning would test it with `params`."""
    shape, dtype = _result_of(request)
    arrays = _arrays_of(request, shape, dtype)
    if 0 in shape:
        return Product(shape, packed_strides(shape), dtype, None, ())

    *batch, m, n, k = _axes_of(request, arrays)
    experts = batch.pop() if request.offsets else None
    batch = _merged([axis for axis in batch if axis.extent != 1])
    if batch and (rows := _joined(batch[-1], m)) and rows.strides[_B] == 0 and _storage(arrays, rows, n, k):
        batch, m = batch[:-1], rows
    if batch and request.quantisation:
        raise BadInput("scales and packed weights serve one product, or its experts; pass a contiguous a and one b")
    storage = _storage(arrays, m, n, k)
    if storage is None:
        raise _unusable(arrays, m, n, k)
    layout, leading = storage
    if request.quantisation and request.quantisation.packed_type:
        layout = f"{layout[0]}c{layout[2]}"  # With an n of 1, either order would describe it.
    if row_range and row_range[1] > m.extent and (batch or "c" in layout[::2]):
        raise BadInput(f"m goes up to {row_range[1]}, and these strides depend on it; pass arrays with that many rows")

    # A launch's batches share their vectors.
    vectors = [index for index, array in enumerate(arrays) if index > _D and len(array.own_axes) == 1]
    shared = [axis for axis in batch if not any(axis.strides[index] for index in vectors)]
    inner = max(reversed(shared), key=lambda axis: axis.extent, default=None)
    loops = sorted((axis for axis in batch if axis is not inner), key=lambda axis: axis.extent)
    offsets = _offsets(loops, [_bytes_of(array.dtype_name) for array in arrays])
    alignment = alignment_of(request.address_bits, *itertools.chain(*offsets))
    if alignment < _bytes_of(arrays[_A].dtype_name):
        raise BadInput(f"an array starts between multiples of {item_bytes(request.a[2])} bytes; pass a copy of it")

    keys = {"b_type": arrays[_B].dtype_name, **_placement(request.epilogue, arrays, leading, layout, inner, experts)}
    if request.quantisation:
        keys |= request.quantisation.keys(layout)
    gemm = Gemm(
        m=row_range or m.extent,
        n=n.extent * arrays[_B].widening,
        k=k.extent,
        batch=inner.extent if inner else 1,
        experts=experts.extent if experts else 0,
        type=arrays[_A].dtype_name,
        out_type=arrays[_D].dtype_name,
        layout=layout,
        math=request.math,
        alignment=alignment,
        params=params or {},
        **request.epilogue.keys,
        **keys,
    )
    return Product(shape, packed_strides(shape), dtype, gemm, offsets)


def _input_type(dtype: Any) -> str:
    return dtype_name(dtype) if dtype_name(dtype) in EIGHT_BIT_TYPES else type_name(dtype)


def _bytes_of(type: str) -> int:
    return 1 if type in (*EIGHT_BIT_TYPES, "uint8") else item_bytes(type)


def result_shape(a: Sizes, b: Sizes, is_gated: bool = False) -> Sizes:
    """As in NumPy: leading axes broadcast, and a vector has no m or n."""
    if not a or not b or a[-1] != b[-min(2, len(b))]:
        raise BadInput(f"a has shape {tuple(a)} and b {tuple(b)}; pass (..., m, k) and (..., k, n)")
    if is_gated and (len(b) == 1 or b[-1] % 2):
        raise BadInput(f"b has shape {tuple(b)}; a gated product takes as many columns of up as of gate")
    batch: list[int] = []
    for in_a, in_b in itertools.zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1):
        if in_a != in_b and in_a != 1 and in_b != 1:
            raise BadInput(f"the leading axes of {tuple(a)} and {tuple(b)} do not broadcast; make them equal or 1")
        batch.insert(0, in_b if in_a == 1 else in_a)
    return (*batch, *a[-2:-1], *([b[-1] // (1 + is_gated)] if len(b) > 1 else []))


def _result_of(request: Request) -> tuple[Sizes, Any]:
    a_shape, _, a_dtype, device = request.a
    b_shape, out = request.b[0], request.arrays[0]
    if request.offsets and (len(a_shape) != 2 or len(b_shape) != 3 or b_shape[0] == 0):
        raise BadInput(
            f"a has shape {tuple(a_shape)} and b {tuple(b_shape)}; with offsets, pass (m, k) and (experts, k, n)"
        )
    shape = result_shape(a_shape, b_shape, request.epilogue.is_gated)
    if device == HOST:
        raise BadInput("a is in host memory; pass PyTorch or CuPy arrays on a GPU")
    are_fp8 = dtype_name(a_dtype) in FP8_TYPES and dtype_name(request.b[2]) in FP8_TYPES
    if dtype_name(request.b[2]) == "float8_e4m3fn" and dtype_name(a_dtype) in ("float16", "bfloat16"):
        raise BadInput(f"b holds e4m3 and a {a_dtype}; quantize a too, or make b with tiletune.pack('fp8', ...)")
    check_alike("b", request.b, b_shape, request.b[2] if are_fp8 else a_dtype, device)
    if dtype_name(a_dtype) in EIGHT_BIT_TYPES and request.out_dtype is None and out is None:
        raise BadInput(f"a holds {a_dtype}, and the result cannot; pass out_dtype as float16, bfloat16 or float32")
    if request.offsets:
        _, strides, dtype, _ = request.offsets
        check_alike("offsets", request.offsets, b_shape[:1], dtype, device)
        if dtype_name(dtype) != "int32":
            raise BadInput(f"offsets holds {dtype}; convert it to int32")
        if b_shape[0] > 1 and strides != (1,):
            raise BadInput("offsets is not contiguous; pass a contiguous copy")
        shape = shape[1:]
    return shape, request.out_dtype if request.out_dtype is not None else out[2] if out else a_dtype


def _arrays_of(request: Request, shape: Sizes, dtype: Any) -> list[_Array]:
    """Every operand but the offsets, checked, with an axis of 1 wherever a vector lacks m or n."""
    epilogue, has_m, has_n = request.epilogue, len(request.a[0]) > 1, len(request.b[0]) > 1

    def array(name: str, own_axes: str, shape: Sizes, strides: Sizes, type: str, widening: int = 1) -> _Array:
        for axis, is_there in (("n", has_n), ("m", has_m)):
            if axis in own_axes and not is_there and own_axes != "n":
                at = len(shape) - (len(own_axes) - 1 - own_axes.index(axis))
                shape, strides = (*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:])
        return _Array(name, own_axes, shape, strides, type, widening)

    arrays = [
        array("a", "mk", *request.a[:2], _input_type(request.a[2])),
        array("b", "kn", *request.b[:2], _input_type(request.b[2]), 1 + epilogue.is_gated),
    ]
    for operand, form in zip(epilogue.arrays, request.arrays, strict=True):
        name, own_axes = epilogue.argument_of(operand), operand.subscript.removeprefix("e,").replace(",", "")
        wanted = _wanted_shape(request, operand, shape)
        if form is None:
            arrays.append(array(name, own_axes, shape, packed_strides(shape), operand.dtype_name or type_name(dtype)))
            continue
        is_like_d = operand.name == "d" or epilogue.is_shorthand
        least_axes = ("m" in own_axes and has_m) + ("n" in own_axes and (has_n or own_axes == "n"))
        if not operand.is_output and _broadcasts(form[0], wanted, least_axes):
            wanted = form[0]
        check_alike(name, form, wanted, dtype if is_like_d else form[2], request.a[3])
        if operand.is_output and 0 not in shape:
            check_out(*form[:2])
        type = type_name(dtype) if is_like_d else _stored_type(name, operand, form[2])
        arrays.append(array(name, own_axes, *form[:2], type, 1 + operand.has_parts))
    return arrays


def _wanted_shape(request: Request, operand: Operand, shape: Sizes) -> Sizes:
    has_n = len(request.b[0]) > 1
    rows, width = (shape[:-1], shape[-1] * (1 + operand.has_parts)) if has_n else (shape, 1)
    if operand.subscript == "e,n":
        if request.offsets is None:
            raise BadInput(f"{operand.name}[e,n] has a row for each expert; pass offsets")
        return request.b[0][0], width
    return {"m": rows, "n": (width,), "m,n": (*rows, width) if has_n else rows}[operand.subscript]


def _broadcasts(shape: Sizes, wanted: Sizes, least_axes: int) -> bool:
    """Along the leading axes, which are all but the last `least_axes`."""
    if not least_axes <= len(shape) <= len(wanted):
        return False
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    return all(extent == whole or (extent == 1 and index >= least_axes) for index, (extent, whole) in enumerate(pairs))


def _stored_type(name: str, operand: Operand, dtype: Any) -> str:
    type = "uint8" if dtype_name(dtype) == "bool" and not operand.is_output else dtype_name(dtype)
    if type not in STORED_TYPES:
        raise BadInput(f"{name} holds {dtype}; convert it to one of {', '.join(STORED_TYPES)}")
    if operand.dtype_name not in (None, type):
        raise BadInput(f"{name} holds {dtype}; convert it to {operand.dtype_name}, which fields gives it")
    return type


def _axes_of(request: Request, arrays: list[_Array]) -> list[_Axis]:
    """The batch axes or that of the experts, then m, D's n, and k."""
    d = arrays[_D].shape
    extents = (*(request.b[0][:1] if request.offsets else d[:-2]), *d[-2:], request.a[0][-1])

    def strides(array: _Array) -> list[int]:
        taken = [0 if extent == 1 else stride for extent, stride in zip(array.shape, array.strides, strict=True)]
        leading = len(taken) - len(array.own_axes)
        named = dict(zip(array.own_axes, taken[leading:], strict=True))
        return [0] * (len(extents) - 3 - leading) + taken[:leading] + [named.get(axis, 0) for axis in "mnk"]

    columns = zip(*map(strides, arrays), strict=True)
    return [_Axis(extent, column) for extent, column in zip(extents, columns, strict=True)]


def _joined(outer: _Axis, inner: _Axis) -> _Axis | None:
    """The two as one axis, if every operand steps through them evenly."""
    if inner.extent == 1:
        return outer
    if outer.strides == tuple(stride * inner.extent for stride in inner.strides):
        return _Axis(outer.extent * inner.extent, inner.strides)
    return None


def _merged(axes: list[_Axis]) -> list[_Axis]:
    merged: list[_Axis] = []
    for axis in axes:
        if merged and (both := _joined(merged[-1], axis)):
            merged[-1] = both
        else:
            merged.append(axis)
    return merged


def _orders(arrays: list[_Array], index: int, m: _Axis, n: _Axis, k: _Axis) -> dict[str, int]:
    """The orders that describe an operand, row-major first, each with its leading dimension. A vector has both."""
    axes = {"m": m, "n": n._replace(extent=n.extent * arrays[index].widening), "k": k}
    own = [axes[letter] for letter in arrays[index].own_axes]
    if len(own) == 1:
        return {"r": 0, "c": 0} if own[0].extent == 1 or own[0].strides[index] == 1 else {}
    orders = {}
    for letter, (outer, inner) in (("r", own), ("c", own[::-1])):
        if outer.extent == 0 or inner.extent == 0:
            orders[letter] = max(inner.extent, 1)
        elif inner.extent == 1 or inner.strides[index] == 1:
            leading = inner.extent if outer.extent == 1 else outer.strides[index]
            if leading >= inner.extent:
                orders[letter] = leading
    return orders


def _storage(arrays: list[_Array], m: _Axis, n: _Axis, k: _Axis) -> tuple[str, Sizes] | None:
    """The layout, and each operand's leading dimension."""
    a, b, d, *others = (_orders(arrays, index, m, n, k) for index in range(len(arrays)))
    for in_a, in_b, in_d in itertools.product(a, b, d):
        if all(in_d in other for other in others):
            return in_a + in_b + in_d, (a[in_a], b[in_b], d[in_d], *(other[in_d] for other in others))
    return None


def _unusable(arrays: list[_Array], m: _Axis, n: _Axis, k: _Axis) -> BadInput:
    orders = [_orders(arrays, index, m, n, k) for index in range(len(arrays))]
    for array, its_orders in zip(arrays, orders, strict=True):
        if not its_orders:
            fault = (
                "is not contiguous" if len(array.own_axes) == 1 else "has no contiguous rows or columns that lie apart"
            )
            return BadInput(f"{array.name} {fault}; pass a contiguous copy")
    order = next(iter(orders[_D]))
    name = next(arrays[index].name for index in range(_D, len(arrays)) if order not in orders[index])
    return BadInput(f"one of {name} and the result has contiguous rows, and the other columns; give them one order")


def _placement(
    epilogue: Epilogue, arrays: list[_Array], leading: Sizes, layout: str, batch: _Axis | None, experts: _Axis | None
) -> dict[str, Any]:
    """The keys that say where the operands lie. `fields` has only what differs from its default."""
    keys: dict[str, Any] = {"fields": {}}
    names = ["a", "b", *(operand.name for operand in epilogue.arrays)]
    for index, (name, array) in enumerate(zip(names, arrays, strict=True)):
        options: dict[str, Any] = {}
        if index > _D and array.dtype_name != arrays[_D].dtype_name:
            options["type"] = STORED_TYPES[array.dtype_name]
        between = batch or (experts if index == _B else None)
        ld, stride = leading[index], between.strides[index] if between else None
        if len(array.own_axes) == 2 and name in ("a", "b", "c", "d"):
            keys |= {"ld" + name: ld, "stride_" + name: stride}
        elif len(array.own_axes) == 2:
            d_ld = leading[_D] * (array.widening if layout[2] == "r" else 1)
            if ld != d_ld or (batch and stride != batch.strides[_D] * array.widening):
                options |= {"ld": ld, "stride": stride}
        elif experts and experts.extent > 1 and epilogue.arrays[index - _D].subscript == "e,n":
            options |= {} if experts.strides[index] == array.shape[-1] else {"stride": experts.strides[index]}
        if options:
            keys["fields"][name] = options
    return keys


def _offsets(loops: list[_Axis], item_sizes: list[int]) -> list[Sizes]:
    offsets: list[Sizes] = [(0,) * len(item_sizes)]
    for extent, strides in loops:
        offsets = [
            tuple(start + index * stride * size for start, stride, size in zip(base, strides, item_sizes, strict=True))
            for base in offsets
            for index in range(extent)
        ]
    return offsets
