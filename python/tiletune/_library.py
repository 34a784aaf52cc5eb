"""What tiletune needs of an array library, and the arithmetic of strides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from tiletune._native import BadInput

Array: TypeAlias = Any
Sizes: TypeAlias = tuple[int, ...]
Form: TypeAlias = tuple[Sizes, Sizes, Any, int]
"""All that a kernel depends on but the address: shape, strides in elements, dtype and device."""
Cells: TypeAlias = tuple[int, int, Sequence[int], Sequence[int]]
"""The lowest address, the bytes of an element, the shape, and strides in bytes that are not negative."""

HOST = -1
AUTOGRAD = "autograd"
FULL_ALIGNMENT = 16
_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Library(ABC):
    array_type: type
    _out_of_memory: type[Exception] = MemoryError
    address: Callable[[Array], int]
    """Of an array that this library has just made. A caller's goes through `admit`."""
    current_device: Callable[[], int]
    stream: Callable[[int], int]
    """The current stream of a device."""
    _on_gpu: Callable[[int], AbstractContextManager[object]]

    @abstractmethod
    def admit(self, name: str, array: Array) -> tuple[Form, int]:
        """The gate for every array of a call: its form and address, or BadInput if it means more than its memory."""

    def watcher(self, *arrays: Array) -> str | None:
        """What records or transforms operations on these arrays, and would miss a launch on their addresses."""
        return None

    @abstractmethod
    def empty(self, like: Array, shape: Sizes, dtype: Any) -> Array:
        """A packed array on the device of `like`."""

    @abstractmethod
    def empty_strided(self, like: Array, strides: Sizes) -> Array: ...

    @abstractmethod
    def scratch(self, like: Array, size_bytes: int) -> Array: ...

    def scratch_if_free(self, like: Array, size_bytes: int) -> Array | None:
        """None if the device has too little memory left."""
        try:
            return self.scratch(like, size_bytes)
        except self._out_of_memory:
            return None

    def copy(self, target: Array, source: Array) -> None:
        target[...] = source

    @abstractmethod
    def allocation(self, array: Array) -> range:
        """The addresses of the memory that `array` is a view of."""

    @abstractmethod
    def dtype(self, out_dtype: Any) -> Any:
        """The dtype that the library's own functions would take this for."""

    def on_device(self, device: int) -> AbstractContextManager[object]:
        return nullcontext() if device == HOST else self._on_gpu(device)

    @abstractmethod
    def will_write(self, array: Array) -> None: ...

    def check_type(self, name: str, array: object) -> None:
        if not isinstance(array, self.array_type):
            wanted = f"{self.array_type.__module__}.{self.array_type.__name__}"
            raise BadInput(f"{name} is a {type(array).__name__}; pass a {wanted} like the others")


def unwatched(watcher: str) -> str:
    """The remedy for a call that a `Library.watcher` cannot follow."""
    return "call it under torch.no_grad()" if watcher == AUTOGRAD else "call it outside that"


def check_alike(name: str, form: Form, shape: Sizes, dtype: Any, device: int) -> None:
    if form[3] != device:
        here, there = ("the host" if index == HOST else f"GPU {index}" for index in (form[3], device))
        raise BadInput(f"{name} is on {here}; move it to {there}, where the others are")
    if form[0] != shape:
        raise BadInput(f"{name} has shape {tuple(form[0])}; pass one of shape {tuple(shape)}")
    if form[2] != dtype:
        raise BadInput(f"{name} holds {form[2]}; convert it to {dtype}")


def type_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in _ITEM_BYTES:
        raise BadInput(f"arrays of {name} are not supported; convert to one of {', '.join(_ITEM_BYTES)}")
    return name


def item_bytes(dtype: Any) -> int:
    return _ITEM_BYTES[type_name(dtype)]


def packed_strides(shape: Sequence[int]) -> Sizes:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * max(shape[axis + 1], 1)
    return tuple(strides)


def has_distinct_cells(shape: Sizes, strides: Sizes) -> bool:
    """Whether each stride clears all that the smaller ones span, as an array that is written needs."""
    span = 1
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < span:
            return False
        span += (extent - 1) * stride
    return True


def check_out(shape: Sizes, strides: Sizes) -> None:
    if not has_distinct_cells(shape, strides):
        raise BadInput("elements of out share memory; pass an array that is not broadcast")


def cells_of(address: int, size_bytes: int, shape: Sequence[int], strides: Sizes) -> Cells:
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            address += (extent - 1) * stride * size_bytes
    return address, size_bytes, shape, [abs(stride) * size_bytes for stride in strides]


def alignment_of(*offsets_bytes: int) -> int:
    """The largest power of two, up to `FULL_ALIGNMENT`, that divides them all."""
    bits = FULL_ALIGNMENT
    for offset in offsets_bytes:
        bits |= offset
    return bits & -bits
