"""The linear layers of a transformer block: tuned, checked against PyTorch, and timed eagerly and in a CUDA graph."""

import argparse
import statistics
from collections.abc import Callable
from typing import TypeAlias

import torch

import tiletune

Linear: TypeAlias = Callable[[torch.Tensor, torch.Tensor, bool], torch.Tensor]
"""Takes the input, the weight, and whether to apply SiLU."""


def torch_linear(x: torch.Tensor, weight: torch.Tensor, silu: bool) -> torch.Tensor:
    y = x @ weight.T
    return torch.nn.functional.silu(y) if silu else y


def tiletune_linear(x: torch.Tensor, weight: torch.Tensor, silu: bool) -> torch.Tensor:
    return tiletune.matmul(x, weight.T, activation="silu" if silu else None)


def block(linear: Linear, x: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
    """A Llama block without its attention and norms: the queries stand in for attention's output."""
    qkv, output, gate, up, down = weights
    x = x + linear(linear(x, qkv, False)[:, : x.shape[1]], output, False)
    return x + linear(linear(x, gate, True) * linear(x, up, False), down, False)


def graphed(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


def race(runs: list[Callable[[], torch.Tensor]], rounds: int = 9, calls: int = 20) -> list[float]:
    """Median microseconds a call. The rounds interleave, so that a card which throttles favours nobody."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, samples in zip(runs, times, strict=True):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            for _ in range(calls):
                run()
            end.record()
            end.synchronize()
            samples.append(start.elapsed_time(end) * 1000 / calls)
    return [statistics.median(samples) for samples in times]


def compare(tokens: int, weights: list[torch.Tensor], tuner: tiletune.Tuner) -> None:
    x = torch.randn(tokens, weights[0].shape[1], device="cuda", dtype=torch.bfloat16)

    def tuning_linear(x: torch.Tensor, weight: torch.Tensor, silu: bool) -> torch.Tensor:
        tuner.tune(tiletune.matmul, x, weight.T, activation="silu" if silu else None)
        return tiletune_linear(x, weight, silu)

    block(tuning_linear, x, weights)
    exact = block(torch_linear, x.float(), [weight.float() for weight in weights])
    eager: list[Callable[[], torch.Tensor]] = [
        lambda: block(torch_linear, x, weights),
        lambda: block(tiletune_linear, x, weights),
    ]
    for mode in ("eager", "graph"):
        runs = eager if mode == "eager" else [graphed(run) for run in eager]
        torch_error, error = (float((run() - exact).norm() / exact.norm()) for run in runs)
        if not error <= 1.25 * torch_error:
            raise SystemExit(f"the relative error is {error:.1e}, where PyTorch's is {torch_error:.1e}")
        torch_us, ours_us = race(runs)
        print(
            f"{tokens:5} tokens, {mode}: torch {torch_us:7.1f} us, tiletune {ours_us:7.1f} us, "
            f"{torch_us / ours_us:.2f} x; relative errors {torch_error:.1e} and {error:.1e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 2048])
    parser.add_argument("--budget", type=float, default=5.0, help="seconds of tuning for each layer")
    arguments = parser.parse_args()

    tuner = tiletune.Tuner(budget_s=arguments.budget)
    tiletune.set_default_tuner(tuner)
    model, hidden = 4096, 14336
    shapes = [(6144, model), (model, model), (hidden, model), (hidden, model), (model, hidden)]
    weights = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) / shape[1] ** 0.5 for shape in shapes]
    print(torch.cuda.get_device_name())
    for tokens in arguments.tokens:
        compare(tokens, weights, tuner)


if __name__ == "__main__":
    main()
