"""A test that takes `torch` or `cupy` has the mark `gpu`. Without a GPU it is skipped, or fails if
TILETUNE_REQUIRE_GPU=1, or runs on stand-ins if TILETUNE_STUB_DRIVER names the folder of the built stub driver.
"""

import copy
import ctypes
import importlib
import os
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tiletune
from tiletune import _gemm

REQUIRES_GPU = os.environ.get("TILETUNE_REQUIRE_GPU") == "1"
STUB_DRIVER = None if REQUIRES_GPU else os.environ.get("TILETUNE_STUB_DRIVER")
if STUB_DRIVER:
    stand_ins = str(Path(__file__).parents[1] / "stub_driver")
    sys.path.insert(0, stand_ins)
    ctypes.CDLL(f"{STUB_DRIVER}/libcuda.so.1")
    for variable, folder in (("PYTHONPATH", stand_ins), ("LD_LIBRARY_PATH", STUB_DRIVER)):  # For child processes.
        os.environ[variable] = os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))


def pytest_collection_modifyitems(items):
    for item in items:
        library = item.callspec.params.get("arrays") if hasattr(item, "callspec") else None
        if {"torch", "cupy"} & {*item.fixturenames, library}:
            item.add_marker("gpu")


def gpu_library(name, has_gpu):
    try:
        library = importlib.import_module(name)
        if has_gpu(library):
            return library
    except (ImportError, RuntimeError):
        pass
    (pytest.fail if REQUIRES_GPU else pytest.skip)(f"needs {name} and a GPU")


@pytest.fixture
def pretend_gpu(monkeypatch):
    """None on a real GPU."""
    if not STUB_DRIVER:
        yield None
        return
    module = importlib.import_module("pretend_gpu")
    module.replace_kernels(monkeypatch)
    tiletune.set_default_tuner(tiletune.Tuner())
    yield module
    tiletune.set_default_tuner(None)


@pytest.fixture
def real_gpu():
    if STUB_DRIVER:
        pytest.skip("the stub driver cannot stand in for this")


@pytest.fixture
def torch(pretend_gpu, monkeypatch):
    if not pretend_gpu:
        return gpu_library("torch", lambda torch: torch.cuda.is_available())
    torch = importlib.import_module("torch")
    pretend_gpu.move_tensors(monkeypatch, torch)
    return torch


@pytest.fixture
def launches(torch, monkeypatch):
    """For each product that is launched, the addresses of a, b, c, d and the bias."""
    heard, call_for = [], _gemm.call_for

    def listening(*arguments):
        call = call_for(*arguments)
        kernel = call.kernel
        if kernel is None:
            return call

        def launch(*given):
            heard.append(given[:5])
            kernel._launch(*given)

        def launch_named(a, b, d, others, *rest):
            named = dict(others)
            heard.append((a, b, named.get("c", named.get("residual", 0)), d, named.get("bias", 0)))
            kernel._launch_named(a, b, d, others, *rest)

        facts = {name: getattr(kernel, name) for name in ("origin", "provisional", "family", "config")}
        return call._replace(kernel=SimpleNamespace(_launch=launch, _launch_named=launch_named, **facts))

    tiletune.set_default_tuner(tiletune.Tuner(budget_s=0.5))
    monkeypatch.setattr(_gemm, "call_for", listening)
    yield heard
    tiletune.set_default_tuner(None)


@pytest.fixture
def script(torch, monkeypatch):
    """Takes our GPU time as a function of the tokens. PyTorch's is 10 us."""
    contest, timing = (importlib.import_module(f"tiletune.torch.{name}") for name in ("_contest", "_timing"))

    def set_times(ours_us):
        times = lambda self, call, tokens: [timing.Time(ours_us(tokens), 1), timing.Time(10, 1)]  # noqa: E731
        monkeypatch.setattr(contest.Contest, "_race", times)

    torch.compiler.reset()
    return set_times


@pytest.fixture
def accelerate(script, launches):
    """tiletune wins from 2 to 8 tokens and from 17 to 32."""
    script(lambda tokens: 5 if 2 <= tokens <= 8 or tokens > 16 else 20)

    def run(model, tokens=(1, 32), **options):
        report = tiletune.torch.accelerate(model, tokens, **options)
        launches.clear()
        return report

    return run


@pytest.fixture
def count(torch, numbers, launches):
    """How many products tiletune launches for a model's inference, which must match that of its restored copy."""

    def launched(model, x=4, run=None):
        x = numbers(x, 8) if isinstance(x, int) else x
        plain = copy.deepcopy(model)
        tiletune.torch.restore(plain)
        launches.clear()
        with torch.no_grad():
            expected = plain(x)
            assert not launches
            torch.testing.assert_close((model if run is None else run)(x), expected, rtol=0.02, atol=0.02)
        return len(launches)

    return launched


@pytest.fixture
def device(torch):
    return "cpu" if STUB_DRIVER else "cuda"


@pytest.fixture
def cupy(pretend_gpu):
    return (
        importlib.import_module("cupy")
        if pretend_gpu
        else gpu_library("cupy", lambda c: c.cuda.runtime.getDeviceCount())
    )


@pytest.fixture
def numbers(torch, device):
    """Whole numbers, which make every order of summation exact."""
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randint(-2, 3, shape, device=device).to(dtype)


def cupy_capture(cupy, call):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = call()
        return result, stream.end_capture().launch


def torch_capture(torch, call):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # torch.cuda.graph would stop other threads' work.
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            return call(), graph.replay
        finally:
            graph.capture_end()


def numpy_like(library, get, on_gpu, capture=None):
    def view(flat, offset, shape, strides):
        return library.lib.stride_tricks.as_strided(flat[offset:], shape, [s * flat.itemsize for s in strides])

    types = ["float16", "float32", "float64"]
    has_fp8 = on_gpu and (bool(STUB_DRIVER) or int(library.cuda.Device().compute_capability) >= 89)
    return SimpleNamespace(
        put=library.array, get=get, view=view, types=types, on_gpu=on_gpu, has_fp8=has_fp8, capture=capture
    )


@pytest.fixture
def host_arrays():
    return numpy_like(np, np.array, False)


@pytest.fixture(params=["numpy", "torch", "cupy"])
def arrays(request, host_arrays):
    """One library's way to `put` values in an array, `get` a copy back, and take a `view` of a flat array.

    `capture`, if it is not None, takes a call, and gives its result and a function that replays its CUDA graph.
    """
    if request.param == "numpy":
        return host_arrays
    library = request.getfixturevalue(request.param)
    if request.param == "cupy":
        return numpy_like(library, library.asnumpy, True, partial(cupy_capture, library))
    device = request.getfixturevalue("device")
    return SimpleNamespace(
        put=lambda values, dtype=None: library.tensor(values, dtype=dtype and getattr(library, dtype), device=device),
        get=lambda x: (x.float() if x.dtype == library.bfloat16 else x).cpu().numpy().copy(),
        view=lambda flat, offset, shape, strides: flat.as_strided(shape, strides, offset),
        types=["float16", "bfloat16", "float32", "float64"],
        on_gpu=True,
        has_fp8=bool(STUB_DRIVER) or library.cuda.get_device_capability() >= (8, 9),
        capture=None if STUB_DRIVER else partial(torch_capture, library),
    )


@pytest.fixture(scope="session", autouse=True)
def scratch_database(tmp_path_factory):
    os.environ["TILETUNE_DB"] = str(tmp_path_factory.mktemp("tiletune") / "tuning.db")
    tiletune.set_default_tuner(None)
