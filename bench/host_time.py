"""The host time of repeated calls from Python, beside PyTorch's."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import figures
import torch

import tiletune

DEVICE = "cuda"


def burst_us(call: Callable[[], object]) -> float:
    """Too few calls to fill the driver's queue, so that the host never waits for the GPU."""
    calls = 200
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) * 1e6 / calls


def compare(title: str, ours: Callable[[], object], theirs: Callable[[], object], key: str = "") -> None:
    rounds = [(burst_us(ours), burst_us(theirs)) for _ in range(31)]
    ours_us, torch_us = map(statistics.median, zip(*rounds, strict=True))
    figures.record(title, ours_us, "PyTorch", torch_us, key)


def products() -> None:
    for dtype, m in ((torch.bfloat16, 16), (torch.bfloat16, 512), (torch.float32, 512)):
        x, w = (torch.randn(rows, 512, device=DEVICE, dtype=dtype) for rows in (m, 512))
        cases: list[tuple[str, Callable[..., object], Callable[..., object], torch.Tensor]] = [
            ("`tiletune.matmul`", tiletune.matmul, torch.matmul, w.T),
            ("`tiletune.torch.matmul`", tiletune.torch.matmul, torch.matmul, w.T),
            ("`tiletune.torch.linear`", tiletune.torch.linear, torch.nn.functional.linear, w),
            ("The same, with a gradient", tiletune.torch.linear, torch.nn.functional.linear, torch.nn.Parameter(w)),
        ]
        for name, ours, theirs, b in cases:
            compare(name, partial(ours, x, b), partial(theirs, x, b), f"{dtype} {m}x512x512")


def stencils() -> None:
    """PyTorch has no stencil, so its side is one elementwise kernel."""
    heat = tiletune.Stencil("u.next = u + a*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)", boundary="periodic")
    u, out = torch.zeros(2, 64, 64, device=DEVICE)
    run = heat.bind(u=u)
    compare("Stencil", lambda: heat(u=u, a=0.1), lambda: u * 0.1)
    compare("Stencil, with out", lambda: heat(u=u, a=0.1, out=out), lambda: torch.mul(u, 0.1, out=out))
    compare("Stencil, bound", lambda: run(a=0.1), lambda: u.mul_(0.1))


if __name__ == "__main__":
    with figures.recording(argparse.ArgumentParser(description=__doc__)):
        products()
        stencils()
