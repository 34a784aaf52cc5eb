"""Lets the Python layer's GPU tests run over the stub driver. CPU tensors claim to be on GPU 0, and a launch is worked
out on the host from what a kernel would be given: a problem and addresses.
"""

import importlib
import math
import re
import time
from contextlib import nullcontext
from functools import partial

import cupy
import host_kernel
import numpy as np

from tiletune import _arrays, _native, _packed, _product, _quantize

WORKSPACE_BYTES = 1024
CUDA_ALIGNMENT_BYTES = 256
_NativeTuner, _quantize_kernel = _native.Tuner, _quantize._kernel
_FUNCTIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf, otypes="d")(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / 2 * (1 + np.tanh(x / 2)),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "erf": np.vectorize(math.erf, otypes="d"),
    "min": np.minimum,
    "max": np.maximum,
    **{name: getattr(np, name) for name in ("abs", "exp", "tanh", "where")},
}
_TYPES = {"u8": "uint8", "f16": "float16", "bf16": "uint16", "f32": "float32", "f64": "float64"}


class Gemm(_native.Gemm):
    def __init__(self, **keys):
        super().__init__(**keys)
        self.keys = keys


def _stored(name):
    return np.dtype("uint16" if name == "bfloat16" else name)


def _load(memory):
    return ((memory.astype("uint32") << 16).view("float32") if memory.dtype == "uint16" else memory).astype(float)


def _store(memory, values):
    if memory.dtype == "uint16":
        bits = values.astype("float32").view("uint32")
        values = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    memory[...] = np.rint(values).clip(0, 255) if memory.dtype == "uint8" else values


def _text_of(keys):
    if "epilogue" in keys:
        return keys["epilogue"]
    activation = keys["activation"] or ""

    def term(sums, part=""):
        return f"alpha*{sums}" + f" + beta*c{part}" * keys["add_c"] + f" + bias{part}" * keys["bias"]

    gate = {"swiglu": "silu", "geglu": "gelu"}.get(activation)
    return "d.out = " + (
        f"{gate}({term('gate', '.gate')})*({term('up', '.up')})" if gate else f"{activation}({term('acc')})"
    )


def _apply(text, values, outputs):
    """Python reads an epilogue much as it stands, if that defines no function and has `?:` only at the top."""
    for line in filter(str.strip, re.split("[;\n]", re.sub(r"\[[mne,]+\]", "", text))):
        name, right = (side.strip() for side in re.sub(r"\.(out|gate|up)\b", r"__\1", line).split("=", 1))
        values[name] = eval(re.sub(r"(.*)\?(.*):(.*)", r"where(\1, \2, \3)", right), dict(_FUNCTIONS), values)
        if name.endswith("__out"):
            output = outputs[name.removesuffix("__out")]
            _store(output, np.broadcast_to(values[name], output.shape))
            values[name] = _load(output)


def _values(type, memory_as):
    type = {"f16": "float16", "bf16": "bfloat16", "f32": "float32"}.get(type, type)
    if not type.startswith(("float8", "e")):
        return _load(memory_as(_stored(type)))
    codes = memory_as("uint8")
    if "e5m2" in type:
        return (codes.astype("uint16") << 8).view("float16").astype(float)
    return _packed.values_of("e4m3" if "e4m3" in type else "e8m0")[codes].astype(float)


def _weights(address, shape, type):
    """Whole codes, with their zero points still in them."""
    (layers, k, n), bits = shape, _packed.CODE_BITS[type]
    data = cupy.at_address(address, (layers, -(-n // 16) * -(-k // 64) * 128 * bits), None, "uint8")
    codes = _packed.unpacked(data, n, k, bits).swapaxes(1, 2)
    return (codes if type.startswith("u") else _packed.values_of(type)[codes]).astype(float)


def _scaled(values, keys, name, order, addresses):
    if "scale_" + name not in keys:
        return values
    block = [
        int(size) or extent for size, extent in zip(keys["scale_" + name].split("x"), values.shape[1:], strict=True)
    ]
    rows, columns = (-(-extent // size) for extent, size in zip(values.shape[1:], block, strict=True))
    strides = keys.get(f"scale_{name}_strides", (rows * columns, *((columns, 1) if order == "r" else (1, rows))))

    def spread(operand, dtype):
        in_bytes = tuple(stride * np.dtype(dtype).itemsize for stride in strides)
        blocks = cupy.at_address(addresses[operand], (len(values), rows, columns), in_bytes, dtype)
        return blocks.repeat(block[0], 1).repeat(block[1], 2)[:, : values.shape[1], : values.shape[2]]

    if name == "b" and keys["b_type"] in ("u4", "u8"):
        values = values - (spread("zero_b", "uint8") if keys["zero_b"] else {"u4": 8, "u8": 128}[keys["b_type"]])
    if name == "b" and "tensor_scale_b" in addresses:
        values = values * cupy.at_address(addresses["tensor_scale_b"], (len(values), 1, 1), None, "float32")
    return values * _values(keys["scale_type"], partial(spread, "scale_" + name))


def _multiply(problem, a, b, d, others, params):
    keys, addresses, (is_gated, arrays, _) = problem.keys, {"d": d, **dict(others)}, problem.outline()
    m, n, k, batch, experts, layout = (keys[key] for key in ("m", "n", "k", "batch", "experts", "layout"))

    def matrices(address, shape, order, ld, stride, dtype):
        strides = (stride or 0, *((ld, 1) if order == "r" else (1, ld)))
        return cupy.at_address(address, shape, tuple(s * np.dtype(dtype).itemsize for s in strides), dtype)

    def memory_of(name, subscript, type, has_parts):
        """With three axes: the batch or the experts, the rows, and the columns."""
        width, widening = n // (1 + (is_gated and not has_parts)), 1 + has_parts
        options = keys["fields"].get(name, {})
        if subscript != "m,n":
            shape = {"m": (1, m, 1), "n": (1, 1, width), "e,n": (experts, 1, width)}[subscript]
            return matrices(addresses[name], shape, "r", 1, options.get("stride", width), _TYPES[type])
        like_d = keys["ldd"] * (widening if layout[2] == "r" else 1), (keys["stride_d"] or 0) * widening
        place = (options["ld"], options["stride"]) if "ld" in options else like_d
        place = (keys["ld" + name], keys["stride_" + name]) if name in ("c", "d") else place
        return matrices(addresses[name], (batch, m, width), layout[2], *place, _TYPES[type])

    def parts(prefix, whole):
        is_interleaved = keys.get("gated") == "interleaved"
        gate, up = (whole[..., ::2], whole[..., 1::2]) if is_interleaved else np.split(whole, 2, -1)
        return {prefix + "gate": gate, prefix + "up": up}

    def factor(name, address, shape, order, type):
        if keys["ld" + name] is None:
            values = _weights(address, shape, type)
        else:
            values = _values(type, partial(matrices, address, shape, order, keys["ld" + name], keys["stride_" + name]))
        return _scaled(values, keys, name, order, addresses)

    if k:
        a = factor("a", a, (batch, m, k), layout[0], keys["type"])
        b = factor("b", b, (experts or batch, k, n), layout[1], keys["b_type"])
    else:
        a, b = np.zeros((batch, m, 0)), np.zeros((experts or batch, 0, n))
    ends = cupy.at_address(addresses["offsets"], (experts,), None, "int32") if experts else np.array([m])
    ends = np.maximum.accumulate(ends.clip(0, m))
    for expert, rows in enumerate(map(slice, [0, *ends], ends)):
        sums = a[:, rows] @ (b[expert] if experts else b)
        values, outputs = dict(params) | (parts("", sums) if is_gated else {"acc": sums}), {}
        for name, subscript, type, is_output, has_parts in arrays:
            memory = memory_of(name, subscript, type, has_parts)
            memory = memory[expert] if subscript == "e,n" else memory if subscript == "n" else memory[:, rows]
            if is_output:
                outputs[name] = memory
            else:
                values |= parts(name + "__", _load(memory)) if has_parts else {name: _load(memory)}
        _apply(_text_of(keys), values, outputs)


def _multiply_plainly(problem, a, b, c, d, bias, alpha, beta):
    _multiply(problem, a, b, d, {"c": c, "bias": bias}, {"alpha": alpha, "beta": beta})


class Kernel:
    origin = "predicted"
    provisional = False

    def __init__(self, compute, real, compute_named=None):
        self._compute, self._real, self._compute_named = compute, real, compute_named
        self.family, self.config = (real.family, real.config) if real else ("host", "")
        self.workspace_bytes = max(WORKSPACE_BYTES, real.workspace_bytes if real else 0)

    def _launch(self, *arguments):
        if self._real:
            self._real._launch(*arguments)
        self._enqueue(self._compute, arguments)

    def _can_end_in_place(self, steps):
        return False  # The evaluator cannot.

    def _launch_named(self, *arguments):
        if self._real:
            self._real._launch_named(*arguments)
        self._enqueue(self._compute_named, arguments)

    def _enqueue(self, compute, arguments):
        *operands, workspace, _ = arguments

        def work():
            cupy.at_address(workspace, (self.workspace_bytes,), None, "uint8")[...] = 0xFF
            compute(*operands)

        cupy.cuda.get_current_stream().enqueue(work)


class Tuner:
    compiles = False
    """Whether a real kernel is also compiled and launched, which checks the call but takes seconds."""

    def __init__(self, database, *options):
        self.tuned = []
        self._real = _NativeTuner(database, *options)
        self._strict = _NativeTuner("no such.db", True, "fail", 1)

    def gemm(self, problem, *rest):
        try:
            self._strict.gemm(problem, *rest)
        except _native.BadInput:
            raise
        except _native.Error:
            pass  # A miss, so the problem is valid.
        if rest[1]:
            self.tuned.append(problem.keys)
        real = self._real.gemm(problem, *rest) if self.compiles else None
        return Kernel(partial(_multiply_plainly, problem), real, partial(_multiply, problem))

    def custom(self, problem, *rest):
        return self._real.custom(problem, *rest)

    def stencil(self, problem, *rest):
        real = self._real.stencil(problem, *rest) if self.compiles else None
        return Kernel(lambda *arguments: problem.evaluate(*arguments[:-1]), real)


class _Device(nullcontext):
    pass


class _Event:
    def __init__(self, enable_timing):
        self._s = None

    def record(self):
        self._s = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return (end._s - self._s) * 1000


def _host_quantize_kernel(device, *rest):
    return host_kernel.Kernel(_quantize_kernel(device, *rest) if Tuner.compiles else None, *rest)


def replace_kernels(monkeypatch):
    _quantize._call_for.cache_clear()
    monkeypatch.setattr(_quantize, "_kernel", _host_quantize_kernel)
    monkeypatch.setattr(_native, "Tuner", Tuner)
    monkeypatch.setattr(_product, "Gemm", Gemm)


def move_tensors(monkeypatch, torch):
    library = _arrays.library_of(torch.empty(0))
    admit = library.admit

    def on_gpu(name, array):
        form, address = admit(name, array)
        return (*form[:3], 0), address

    def scratch(like, size_bytes):
        memory = like.new_empty(size_bytes + CUDA_ALIGNMENT_BYTES, dtype=torch.uint8)
        return memory[-memory.data_ptr() % CUDA_ALIGNMENT_BYTES :][:size_bytes]

    monkeypatch.setattr(library, "admit", on_gpu)
    monkeypatch.setattr(library, "scratch", scratch)
    monkeypatch.setattr(library, "current_device", lambda: 0)
    monkeypatch.setattr(library, "stream", lambda device: 0)
    monkeypatch.setattr(library, "_on_gpu", nullcontext)

    launch, route = (importlib.import_module(f"tiletune.torch.{name}") for name in ("_launch", "_route"))
    monkeypatch.setattr(launch, "_empty_strided", torch._C._dynamo.guards._empty_strided_cpu)
    monkeypatch.setattr(route, "gpus_named", lambda name: (torch.device("cpu"),))
    monkeypatch.setattr(torch.cuda, "device", _Device)
    monkeypatch.setattr(torch.cuda, "Event", _Event)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device=None: "the host")
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: None)
