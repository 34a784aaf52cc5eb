"""Times `tiletune.quantize` against a copy of its input, by the method of llm.py, and then its host time."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from llm import DEVICE, Contender, Problem, race

import tiletune

SHAPES = [(4096, 4096), (4096, 14336), (3001, 7168)]
FORMS: list[tuple[torch.dtype, Any, Any]] = [
    (torch.bfloat16, "e4m3", "1x128"),
    (torch.bfloat16, "e4m3", "row"),
    (torch.float16, "i8", "row"),
    (torch.float32, "e5m2", "1x128"),
]
HOST_CALLS = 2000


def keeping_results(call: Callable[[torch.Tensor], Any], x: torch.Tensor) -> Contender:
    """Otherwise every call would write the same memory, which would stay in the L2."""
    results: list[Any] = []
    return Contender(lambda x: results.append(call(x)), (x,))


def compare(m: int, k: int, dtype: torch.dtype, type: Any, block: Any) -> None:
    x, quantize = torch.randn(m, k, device=DEVICE, dtype=dtype), partial(tiletune.quantize, type=type, block=block)
    moved_bytes = x.nbytes + sum(each.nbytes for each in quantize(x))
    contenders = [keeping_results(call, x) for call in (quantize, torch.clone, torch.neg)]
    ours_us, *copies_us = race(Problem("quantize", m, {"n": 0, "k": k}), contenders)
    ours, copy = moved_bytes / ours_us / 1e3, 2 * x.nbytes / min(copies_us) / 1e3
    title = f"{m} x {k}, {str(dtype).removeprefix('torch.')} to {type} by {block}"
    print(f"{title:44} {ours_us:6.1f} us, {ours:5.0f} GB/s; a copy {copy:5.0f} GB/s; {ours / copy:.3f} x", flush=True)


def time_host() -> None:
    x = torch.randn(HOST_CALLS, 1024, device=DEVICE, dtype=torch.bfloat16)
    inputs = [x[: m + 1] for m in range(HOST_CALLS)]
    tiletune.quantize(x, "e4m3", "1x128")
    for title in ("a new m", "a known m"):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for each in inputs:
            tiletune.quantize(each, "e4m3", "1x128")
        print(f"host time with {title}: {(time.perf_counter() - started) * 1e6 / HOST_CALLS:.1f} us")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for form in FORMS:
        for m, k in SHAPES:
            compare(m, k, *form)
            torch.cuda.empty_cache()
    time_host()


if __name__ == "__main__":
    main()
