"""One view of PyTorch, CuPy and NumPy arrays. A library is imported only once one of its arrays has been seen."""

import functools
import importlib
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ParamSpec, TypeVar

from tiletune._library import AUTOGRAD, HOST, Array, Form, Library, Sizes
from tiletune._native import BadInput, GraphLifetime, capture_id

P = ParamSpec("P")
T = TypeVar("T")

_WIDEST_ITEM_BYTES = 8


def uncompiled(function: Callable[P, T]) -> Callable[P, T]:
    """Keeps torch.compile out of a function. It would free a temporary before the launch that uses its address."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if "torch._dynamo" in sys.modules:
            torch = sys.modules["torch"]
            if torch.compiler.is_dynamo_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback():
                result: T = torch.compiler.disable(function)(*args, **kwargs)
                return result
        return function(*args, **kwargs)

    return call


def _has_own_operations(name: str, array: Array, remedy: str) -> BadInput:
    return BadInput(f"{name} is a {type(array).__name__}, whose own operations tiletune would bypass; pass {remedy}")


class GridLibrary(Library):
    """With what stencils need besides."""

    @abstractmethod
    def view(self, array: Array, offset: int, shape: Sizes, strides: Sizes) -> Array:
        """Of the memory around `array`. The offset counts elements from its first, and may be negative."""

    @abstractmethod
    def dtype_named(self, name: str) -> Any: ...

    @abstractmethod
    def will_write(self, *arrays: Array) -> None: ...


class Torch(GridLibrary):
    def __init__(self) -> None:
        self._torch = torch = importlib.import_module("torch")
        self.array_type = torch.Tensor
        self.address = torch.Tensor.data_ptr
        self._on_gpu = torch.cuda.device
        self._out_of_memory = torch.cuda.OutOfMemoryError
        # The public ways to ask take microseconds. These are the ones that torch.compile's generated code uses.
        self.current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
        self.stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )
        self._increment_version = torch._C._increment_version
        self._core = torch._C
        self._forward_ad = torch.autograd.forward_ad
        self._has_names = getattr(torch.Tensor, "has_names", lambda array: False)
        self._plain_types = {torch.Tensor}

    def admit(self, name: str, array: Array) -> tuple[Form, int]:
        if type(array) not in self._plain_types:
            self._admit_type(name, array)
        try:
            address = array.data_ptr()
            form = array.shape, array.stride(), array.dtype, array.get_device()
        except RuntimeError:
            raise self._has_no_memory(name, array) from None
        if not (array.is_cuda or array.is_cpu):
            raise BadInput(f"{name} is on the device '{array.device}'; move it to an NVIDIA GPU")
        if array.is_neg():
            raise BadInput(f"{name} is a lazily negated view; pass its resolve_neg()")
        if self._has_names(array):
            raise BadInput(f"{name} has named axes; pass its rename(None)")
        # Without storage, the address is merely the view's offset.
        if address <= array.storage_offset() * _WIDEST_ITEM_BYTES and array.numel() > 0:
            raise self._has_no_memory(name, array)
        return form, address

    def _admit_type(self, name: str, array: Array) -> None:
        self.check_type(name, array)
        kind, tensor = type(array), self._torch.Tensor
        function = getattr(kind.__torch_function__, "__func__", kind.__torch_function__)
        if kind.__torch_dispatch__ is not tensor.__torch_dispatch__:
            raise _has_own_operations(name, array, "a plain tensor, or call tiletune.torch.matmul")
        if function not in (tensor.__torch_function__.__func__, self._core._disabled_torch_function_impl):
            raise _has_own_operations(name, array, "its as_subclass(torch.Tensor)")
        self._plain_types.add(kind)

    @staticmethod
    def _has_no_memory(name: str, array: Array) -> BadInput:
        if array.is_nested:
            return BadInput(f"{name} is nested; pass its parts one at a time")
        if str(array.layout) != "torch.strided":
            return BadInput(f"{name} has the layout {array.layout}; pass its to_dense()")
        return BadInput(f"{name} has no memory of its own; pass a tensor that holds its values")

    def watcher(self, *arrays: Array) -> str | None:
        core = self._core
        if core._are_functorch_transforms_active():
            return "torch.func"
        if core._is_tracing():
            return "torch.jit.trace"
        if (core._len_torch_dispatch_stack() or core._is_torch_function_mode_enabled()) and self._is_making_a_graph():
            return "a tracer"
        if self._forward_ad._current_level >= 0 and any(map(self._has_tangent, arrays)):
            return "forward-mode autograd"
        if core.is_grad_enabled():
            for array in arrays:
                if array is not None and getattr(array, "requires_grad", False):
                    return AUTOGRAD
        return None

    def _is_making_a_graph(self) -> bool:
        """As make_fx, torch.export and fake tensors do. A mode that looks on, such as a FLOP counter, does not."""
        core = self._core
        modes = map(core._get_dispatch_stack_at, range(core._len_torch_dispatch_stack()))
        before_dispatch = core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch)
        return before_dispatch or any(mode.is_infra_mode() for mode in modes)

    def _has_tangent(self, array: Array) -> bool:
        return isinstance(array, self.array_type) and self._forward_ad.unpack_dual(array).tangent is not None

    # PyTorch's allocator is ordered on the current stream, and gives a graph that it captures a pool of its own.
    def empty(self, like: Array, shape: Sizes, dtype: Any) -> Array:
        # PyTorch parses separate sizes faster than a tuple, and a keyword slowest of all.
        return like.new_empty(*shape) if shape and dtype is like.dtype else like.new_empty(shape, dtype=dtype)

    def empty_strided(self, like: Array, strides: Sizes) -> Array:
        return like.new_empty_strided(like.shape, strides)

    def view(self, array: Array, offset: int, shape: Sizes, strides: Sizes) -> Array:
        return array.as_strided(shape, strides, array.storage_offset() + offset)

    def scratch(self, like: Array, size_bytes: int) -> Array:
        return like.new_empty(size_bytes, dtype=self._torch.uint8)

    def allocation(self, array: Array) -> range:
        storage = array.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())

    def dtype(self, out_dtype: Any) -> Any:
        if not isinstance(out_dtype, self._torch.dtype):
            raise BadInput(f"out_dtype is {out_dtype!r}, which is no torch.dtype; pass one such as torch.float32")
        return out_dtype

    def dtype_named(self, name: str) -> Any:
        return getattr(self._torch, name)

    def will_write(self, *arrays: Array) -> None:
        self._increment_version(arrays)


@functools.lru_cache(1024)
def _in_elements(strides_bytes: Sizes, size: int) -> Sizes | None:
    return None if any(stride % size for stride in strides_bytes) else tuple(stride // size for stride in strides_bytes)


class _NumPyLike(GridLibrary):
    def __init__(self, module: str) -> None:
        self._module = importlib.import_module(module)
        self.array_type = self._module.ndarray

    @abstractmethod
    def _device(self, array: Array) -> int: ...

    def _allocator(self, like: Array) -> AbstractContextManager[object]:
        return nullcontext()

    def admit(self, name: str, array: Array) -> tuple[Form, int]:
        if type(array) is not self.array_type:
            self._admit_subclass(name, array)
        strides = _in_elements(array.strides, array.itemsize or 1)
        if strides is None:
            raise BadInput(f"the strides of {name} are not whole elements; pass a contiguous copy")
        return (array.shape, strides, array.dtype, self._device(array)), self.address(array)

    def _admit_subclass(self, name: str, array: Array) -> None:
        self.check_type(name, array)
        masked = sys.modules.get("numpy.ma")
        if masked is not None and masked.is_masked(array):
            raise BadInput(f"{name} has masked elements; pass its filled(value)")
        for hook in ("__array_ufunc__", "__array_function__"):
            if getattr(type(array), hook) is not getattr(self.array_type, hook):
                raise _has_own_operations(name, array, f"its view(type={self._module.__name__}.ndarray)")

    def empty(self, like: Array, shape: Sizes, dtype: Any) -> Array:
        with self._allocator(like):
            return self._module.empty(shape, dtype)

    def empty_strided(self, like: Array, strides: Sizes) -> Array:
        span = 1 + sum((extent - 1) * stride for extent, stride in zip(like.shape, strides, strict=True))
        return self.view(self.empty(like, (span,), like.dtype), 0, like.shape, strides)

    def view(self, array: Array, offset: int, shape: Sizes, strides: Sizes) -> Array:
        as_strided, size = self._module.lib.stride_tricks.as_strided, array.itemsize
        start = as_strided(array, (2,), (offset * size,))[1:] if offset else array  # It takes no offset of its own.
        return as_strided(start, shape, [stride * size for stride in strides])

    def scratch(self, like: Array, size_bytes: int) -> Array:
        return self.empty(like, (size_bytes,), "uint8")

    def copy(self, target: Array, source: Array) -> None:
        with self._allocator(target):  # Between interleaved arrays, a copy makes a temporary.
            target[...] = source

    def dtype(self, out_dtype: Any) -> Any:
        try:
            return self._module.dtype(out_dtype)
        except (TypeError, ValueError):
            raise BadInput(f"out_dtype is {out_dtype!r}, which is no dtype; pass one such as 'float32'") from None

    def dtype_named(self, name: str) -> Any:
        try:
            return self._module.dtype(name)
        except TypeError:
            raise BadInput(f"{self._module.__name__} has no {name}; use another type, or PyTorch's tensors") from None


class _GraphPool:
    """Memory for one capture. CuPy's own pool knows nothing of graphs, and would lend out what a replay overwrites."""

    def __init__(self, cupy: Any, stream: int) -> None:
        self.lifetime = GraphLifetime(stream)
        blocks: list[object] = []

        def take_block(size_bytes: int) -> object:
            block = cupy.get_default_memory_pool().malloc(size_bytes)
            blocks.append(block)
            return block

        self._blocks = blocks  # The pool gives free ones back when memory is short.
        self._pool = cupy.cuda.MemoryPool(take_block)
        self.malloc = self._pool.malloc

    def release(self) -> bool:
        """Whether it is done with: its graph is gone, and no result lives in it. Dropping a pool frees nothing."""
        if not self.lifetime.is_over():
            return False
        self._blocks.clear()
        self._pool.free_all_blocks()
        return not self._pool.total_bytes()


class CuPy(_NumPyLike):
    def __init__(self) -> None:
        super().__init__("cupy")
        cuda = self._module.cuda
        self.address = lambda array: array.data.ptr
        self.current_device = cuda.runtime.getDevice
        self.stream = lambda device: cuda.get_current_stream(device).ptr
        self._on_gpu = cuda.Device
        self._graph_pools: dict[int, _GraphPool] = {}
        self._pools_lock = threading.Lock()

    def _device(self, array: Array) -> int:
        return int(array.data.device_id)

    def _allocator(self, like: Array) -> AbstractContextManager[object]:
        stream = self.stream(self._device(like))
        capture = capture_id(stream)
        if capture is None:
            return nullcontext()
        with self._pools_lock:
            if capture not in self._graph_pools:
                self._graph_pools = {key: p for key, p in self._graph_pools.items() if not p.release()}
                self._graph_pools[capture] = _GraphPool(self._module, stream)
            scope: AbstractContextManager[object] = self._module.cuda.using_allocator(self._graph_pools[capture].malloc)
        return scope

    def allocation(self, array: Array) -> range:
        return range(array.data.mem.ptr, array.data.mem.ptr + array.data.mem.size)

    def will_write(self, *arrays: Array) -> None:
        """Every CuPy array may be written."""


class NumPy(_NumPyLike):
    def __init__(self) -> None:
        super().__init__("numpy")
        self.address = lambda array: array.ctypes.data

    def _device(self, array: Array) -> int:
        return HOST

    def allocation(self, array: Array) -> range:
        owner = array
        while (array := getattr(array, "base", None)) is not None:
            owner = array if isinstance(array, self.array_type) else owner
        utilities = getattr(self._module.lib, "array_utils", self._module)  # NumPy 2 moved it.
        return range(*utilities.byte_bounds(owner))

    def will_write(self, *arrays: Array) -> None:
        if not all(array.flags.writeable for array in arrays):
            raise BadInput("out, or a bound array that is written, is read-only; pass one that may be written")


torch_library: Callable[[], GridLibrary] = functools.cache(Torch)
_KNOWN: tuple[tuple[str, str, Callable[[], GridLibrary]], ...] = (
    ("torch", "Tensor", torch_library),
    ("cupy", "ndarray", functools.cache(CuPy)),
    ("numpy", "ndarray", functools.cache(NumPy)),
)
_libraries: dict[type, GridLibrary] = {}


def library_of(array: Array, name: str = "a") -> GridLibrary:
    library = _libraries.get(type(array))
    if library is not None:
        return library
    for module, array_type, make in _KNOWN:
        if isinstance(array, getattr(sys.modules.get(module), array_type, ())):
            return _libraries.setdefault(type(array), make())
    raise BadInput(f"{name} is a {type(array).__name__}; pass an array of PyTorch, CuPy or NumPy")


def is_array(value: object) -> bool:
    return type(value) in _libraries or any(
        isinstance(value, getattr(sys.modules.get(module), array_type, ())) for module, array_type, _ in _KNOWN
    )
