"""The host time of a cached tiletune.matmul, beside that of torch.matmul."""

import statistics
import time
from collections.abc import Callable

import torch

import tiletune


def burst_us(matmul: Callable[[torch.Tensor, torch.Tensor], object], a: torch.Tensor, b: torch.Tensor) -> float:
    """Too few calls to fill the driver's queue, so that the host never waits for the GPU."""
    calls = 200
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        matmul(a, b)
    return (time.perf_counter() - start) * 1e6 / calls


def main() -> None:
    for dtype, m in ((torch.bfloat16, 16), (torch.bfloat16, 512), (torch.float32, 512)):
        a, b = torch.randn(m, 512, device="cuda", dtype=dtype), torch.randn(512, 512, device="cuda", dtype=dtype).T
        rounds = [(burst_us(tiletune.matmul, a, b), burst_us(torch.matmul, a, b)) for _ in range(31)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{dtype} {m}x512x512: tiletune {ours:.1f} us, torch {theirs:.1f} us, {ours / theirs:.2f} x")


if __name__ == "__main__":
    main()
