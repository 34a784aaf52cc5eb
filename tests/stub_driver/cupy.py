"""As much of CuPy as tiletune and its tests use, for the stub driver: NumPy arrays that claim to be on GPU 0.

Like CuPy's, its memory pool hands out a freed block again at once, and takes no notice of graph capture.
"""

import collections
import ctypes
import functools
import threading
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
from numpy import dtype

__all__ = ["array", "asnumpy", "cuda", "dtype", "empty", "full", "get_default_memory_pool", "lib", "ndarray"]

_ALIGNMENT = 256
_CAPTURING_STREAM = 0xCA0


class _Memory:
    def __init__(self, ptr, size, owner):
        self.ptr, self.size, self.owner = ptr, size, owner


def _fresh_memory(size):
    memory = np.empty(size + _ALIGNMENT, "uint8")
    return _Memory(memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT, size, memory)


class MemoryPool:
    def __init__(self, allocator=_fresh_memory):
        self._allocator = allocator
        self._free = collections.defaultdict(list)
        self._lent = weakref.WeakSet()

    def malloc(self, size):
        try:
            block = self._free[size].pop()
        except IndexError:
            block = self._allocator(size)
        memory = _Memory(block.ptr, size, block)
        weakref.finalize(memory, self._free[size].append, block)
        self._lent.add(memory)
        return memory

    def free_all_blocks(self):
        for blocks in self._free.values():
            blocks.clear()

    def total_bytes(self):
        return self.used_bytes() + sum(size * len(blocks) for size, blocks in self._free.items())

    def used_bytes(self):
        return sum(memory.size for memory in self._lent)


class Graph:
    def __init__(self, work):
        self._work = work
        driver = ctypes.CDLL("libcuda.so.1")
        weakref.finalize(self, driver.tiletune_stub_destroy_graph, ctypes.c_uint64(driver.tiletune_stub_end_capture()))

    def launch(self, stream=None):
        for work in self._work:
            work()


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr, self._captured = 0, None

    def __enter__(self):
        self._outer, _thread.stream = _thread.stream, self
        return self

    def __exit__(self, *error):
        _thread.stream = self._outer

    def begin_capture(self):
        self.ptr, self._captured = _CAPTURING_STREAM, []

    def end_capture(self):
        graph = Graph(self._captured)
        self.ptr, self._captured = 0, None
        return graph

    def synchronize(self):
        pass

    def enqueue(self, work):
        if self._captured is None:
            work()
        else:
            self._captured.append(work)


_default_pool = MemoryPool()


class _Thread(threading.local):
    stream = Stream()
    allocator = _default_pool.malloc


_thread = _Thread()


def at_address(address, shape, strides_bytes, dtype):
    """What a kernel sees: memory that it does not keep alive."""
    interface = {"data": (address, False), "shape": shape, "strides": strides_bytes, "typestr": np.dtype(dtype).str}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


class ndarray(np.ndarray):
    @property
    def data(self):
        owner = self
        while owner is not None and not hasattr(owner, "memory"):  # NumPy allocates the result of an operation.
            owner = owner.base
        return SimpleNamespace(ptr=self.ctypes.data, device_id=0, mem=getattr(owner, "memory", None))

    def __setitem__(self, where, value):
        target, source = (
            x if np.isscalar(x) else at_address(x.ctypes.data, x.shape, x.strides, x.dtype) for x in (self, value)
        )
        _thread.stream.enqueue(lambda: target.__setitem__(where, source))


def empty(shape, dtype):
    memory = _thread.allocator(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    buffer = (ctypes.c_char * memory.size).from_address(memory.ptr)
    buffer.memory = memory
    return ndarray(shape, dtype, buffer)


def array(values, dtype=None):
    values = np.asarray(values, dtype)
    result = empty(values.shape, values.dtype)
    np.copyto(result, values)
    return result


def full(shape, value, dtype):
    return array(np.full(shape, value, dtype))


def asnumpy(array):
    return np.array(array)


def get_default_memory_pool():
    return _default_pool


@contextmanager
def using_allocator(allocator):
    outer, _thread.allocator = _thread.allocator, allocator
    try:
        yield
    finally:
        _thread.allocator = outer


lib = SimpleNamespace(
    stride_tricks=SimpleNamespace(as_strided=functools.partial(np.lib.stride_tricks.as_strided, subok=True))
)
cuda = SimpleNamespace(
    Device=nullcontext,
    MemoryPool=MemoryPool,
    Stream=Stream,
    get_current_stream=lambda device=0: _thread.stream,
    runtime=SimpleNamespace(getDevice=lambda: 0),
    using_allocator=using_allocator,
)
