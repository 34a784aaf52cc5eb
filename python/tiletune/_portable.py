"""The operations that PyTorch, CuPy and NumPy spell differently. Each works where its array lies."""

import importlib
from typing import Any

from tiletune._arrays import library_of
from tiletune._library import HOST, Array, Sizes
from tiletune._native import BadInput
from tiletune._stencil.definition import dtype_name


def numpy() -> Any:
    return importlib.import_module("numpy")


def _is_tensor(array: Array) -> bool:
    return hasattr(array, "detach")


def plain(array: Array, name: str) -> Array:
    """A caller's array, with no gradient, and with 8-bit and 4-bit floats as their bytes."""
    (_, _, dtype, _), _ = library_of(array, name).admit(name, array)
    if "complex" in dtype_name(dtype):
        raise BadInput(f"{name} holds {dtype}; pass real numbers")
    array = array.detach() if _is_tensor(array) else array
    return bits_as(array, "uint8") if dtype.itemsize == 1 else array


def converted(array: Array, dtype: str) -> Array:
    """It may be `array` itself."""
    wanted = library_of(array).dtype_named(dtype)
    return array.to(wanted) if _is_tensor(array) else array.astype(wanted, copy=False)


def bits_as(array: Array, dtype: str) -> Array:
    """If the size of an element changes, so does the last axis."""
    wanted = library_of(array).dtype_named(dtype)
    return (array if wanted.itemsize == array.dtype.itemsize else beside(array, array)).view(wanted)


def largest(array: Array) -> Array:
    """Along the last axis. A NaN wins."""
    return array.amax(-1) if _is_tensor(array) else array.max(-1)


def empty(like: Array, shape: Sizes, dtype: str) -> Array:
    library = library_of(like)
    return library.empty(like, shape, library.dtype_named(dtype))


def padded(array: Array, rows: int, columns: int) -> Array:
    """With zeros, so that its last two axes are multiples of these."""
    *others, height, width = array.shape
    if height % rows == 0 and width % columns == 0:
        return array
    result = empty(array, (*others, height + -height % rows, width + -width % columns), dtype_name(array.dtype))
    result[..., :height, :width] = array
    result[..., height:, :] = 0
    result[..., width:] = 0
    return result


def on_host(array: Array, name: str = "weight") -> Any:
    """As NumPy's, with bfloat16 widened and 8-bit floats as their bytes."""
    array = plain(array, name)
    if _is_tensor(array):
        return (array.float() if dtype_name(array.dtype) == "bfloat16" else array).numpy(force=True)
    return array if library_of(array).admit(name, array)[0][3] == HOST else array.get()


def beside(like: Array, values: Array) -> Array:
    """A packed copy of any library's array, in the library and on the device of `like`."""
    result = empty(like, tuple(values.shape), dtype_name(values.dtype))
    if library_of(values) is library_of(like):
        result[...] = values
        return result
    values = numpy().array(values if isinstance(values, numpy().ndarray) else on_host(values), order="C")
    if hasattr(result, "set"):
        result.set(values.astype(result.dtype))
    else:
        result[...] = importlib.import_module("torch").from_numpy(values) if _is_tensor(result) else values
    return result
