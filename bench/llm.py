"""Races the problems of llm.toml against PyTorch's kernels, on the same data and routing, and prints class means.

It tunes nothing: run `tiletune tune bench/llm.toml --db FILE` first. Each contender is a CUDA graph of calls that take
their weights from several copies in turn, so that none finds them in the L2. It needs Python 3.11.
A quantised product also races PyTorch's in bf16, on the values that its codes stand for.
"""

import argparse
import dataclasses
import functools
import math
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import figures
import tomllib
import torch
from torch.nn import functional

import tiletune

DEVICE = "cuda"
ROUNDS = 7
ROTATED_BYTES = 160e6
GRAPH_US = 1000
TOLERANCE = 0.02
POPULARITY_SPREAD = 0.7
EXPERTS_OF_A_TOKEN = {8: 2, 128: 8}
# An H100's. They only size the graphs and the rests.
BYTES_PER_US, FLOPS_PER_US, CYCLES_PER_US = 3e6, 800e6, 2000
REST = 2
"""Times a graph's tensor-core time, before each replay. Without it, a time depends on how hot the last one ran."""


class Problem(NamedTuple):
    name: str
    m: int
    keys: dict[str, Any]

    @property
    def tensor_core_us(self) -> float:
        return float(2 * self.m * self.keys["n"] * self.keys["k"] / FLOPS_PER_US)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return tuple(self.keys[key] for key in ("experts", "n", "k") if key in self.keys)


class Contender(NamedTuple):
    call: Callable[..., torch.Tensor]
    """It takes the weights."""
    weights: tuple[torch.Tensor, ...]
    is_checked: bool = True
    """Whether its result is to be ours."""


def normal(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device=DEVICE, dtype=torch.bfloat16).normal_(0, shape[-1] ** -0.25)


def operands(problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
    """x, and a weight of n rows."""
    return normal(problem.m, problem.keys["k"]), normal(*problem.weight_shape)


def routing(problem: Problem) -> torch.Tensor:
    """The groups' ends. Each token chooses experts by their popularity, which is log-normal."""
    count, generator = problem.keys["experts"], torch.Generator().manual_seed(2)
    top_k = EXPERTS_OF_A_TOKEN[count]
    popularity = torch.randn(count, generator=generator).mul(POPULARITY_SPREAD).exp()
    chosen = torch.multinomial(popularity.repeat(problem.m // top_k, 1), top_k, generator=generator)
    return torch.bincount(chosen.flatten(), minlength=count).cumsum(0).to(DEVICE, torch.int32)


def swiglu(sums: torch.Tensor) -> torch.Tensor:
    gate, up = sums.chunk(2, -1)
    return functional.silu(gate) * up


@functools.cache
def triton_swiglu() -> Any:
    return torch.compile(swiglu, dynamic=False)


def gated(problem: Problem) -> dict[str, Contender]:
    x, w = operands(problem)
    return {
        "tiletune": Contender(lambda w: tiletune.matmul(x, w.T, activation="swiglu"), (w,)),
        "cuBLAS and one Triton kernel": Contender(lambda w: triton_swiglu()(x @ w.T), (w,)),
        "cuBLAS and two kernels": Contender(lambda w: swiglu(x @ w.T), (w,)),
    }


def epilogue(problem: Problem) -> dict[str, Contender]:
    (x, w), fused = operands(problem), tiletune.Matmul(problem.keys["epilogue"])
    bias, residual = normal(len(w)), normal(len(x), len(w))
    return {
        "tiletune": Contender(lambda w: fused(x, w.T, bias=bias, residual=residual), (w,)),
        "our bare product": Contender(lambda w: tiletune.matmul(x, w.T), (w,), is_checked=False),
        "cuBLAS and two kernels": Contender(lambda w: functional.gelu(functional.linear(x, w, bias)) + residual, (w,)),
    }


def experts(problem: Problem) -> dict[str, Contender]:
    (x, w), ends = operands(problem), routing(problem)
    return {
        "tiletune": Contender(lambda w: tiletune.matmul(x, w.mT, offsets=ends), (w,)),
        "torch._grouped_mm": Contender(lambda w: torch._grouped_mm(x, w.mT, ends), (w,)),
    }


class Scaled(NamedTuple):
    """An 8-bit matrix, or one for each expert."""

    codes: torch.Tensor
    scales: torch.Tensor
    values: torch.Tensor
    """What they stand for, in bf16."""


@functools.lru_cache(2)  # A problem's weight outlasts the x of each m.
def scaled(shape: tuple[int, ...], block: tuple[int, int], type: str) -> Scaled:
    """The scales differ from block to block, so that a misplaced one fails the check."""
    codes = normal(*shape).mul_(30 * shape[-1] ** 0.25).clamp_(-127, 127)
    codes = codes.to(torch.int8 if type == "i8" else torch.float8_e4m3fn)
    blocks = codes.bfloat16().unflatten(-1, (-1, block[1])).unflatten(-3, (-1, block[0]))
    scales = torch.empty_like(blocks[..., :1, :, :1]).uniform_(0.002, 0.006)
    return Scaled(
        codes, scales.flatten().float().view(*blocks.shape[:-3], blocks.shape[-2]), blocks.mul_(scales).view(shape)
    )


def eight_bits(problem: Problem) -> tuple[Scaled, Scaled, dict[str, Contender]]:
    """x, the weight, and the contenders that every such class has."""
    keys, m = problem.keys, problem.m
    n, k = keys["n"], keys["k"]
    blocks = {"tensor": ((m, k), (n, k)), "row": ((1, k), (1, k)), "1x128": ((1, 128), (128, 128))}[keys["scale_a"]]
    w = scaled(problem.weight_shape, blocks[1], keys["type"])
    x, ends = scaled((m, k), blocks[0], keys["type"]), routing(problem) if "experts" in keys else None
    sx = x.scales.view(()) if keys["scale_a"] == "tensor" else x.scales

    def ours(codes: torch.Tensor, sw: torch.Tensor) -> torch.Tensor:
        return tiletune.matmul(x.codes, codes.mT, scale_a=sx, scale_b=sw.mT, offsets=ends, out_dtype=torch.bfloat16)

    return x, w, {"tiletune": Contender(ours, w[:2])} | in_bf16(x.values, w.values, ends)


def in_bf16(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor | None) -> dict[str, Contender]:
    if ends is None:
        return {"cuBLAS in bf16": Contender(lambda w: x @ w.T, (w,))}
    return {"torch._grouped_mm in bf16": Contender(lambda w: torch._grouped_mm(x, w.mT, ends), (w,))}


def with_rows(matrix: torch.Tensor, rows: int) -> torch.Tensor:
    """Padded with zeros."""
    return functional.pad(matrix.view(torch.uint8), (0, 0, 0, rows - len(matrix))).view(matrix.dtype)


def fp8(problem: Problem) -> dict[str, Contender]:
    x, w, contenders = eight_bits(problem)
    codes, sx = x.codes, x.scales
    if problem.keys["scale_a"] == "1x128":  # PyTorch wants rows in fours, and x's scales column-major.
        codes, sx = (with_rows(each, problem.m + -problem.m % 4) for each in (codes, sx))
        sx = sx.T.contiguous().T

    def theirs(weight: torch.Tensor, sw: torch.Tensor) -> torch.Tensor:
        scales = (sx.view(()), sw.view(())) if sw.numel() == 1 else (sx, sw.view(1, -1) if sw.shape[1] == 1 else sw.T)
        return torch._scaled_mm(codes, weight.T, *scales, out_dtype=torch.bfloat16)[: problem.m]

    return contenders | {"torch._scaled_mm": Contender(theirs, w[:2])}


def int8(problem: Problem) -> dict[str, Contender]:
    x, w, contenders = eight_bits(problem)
    codes = with_rows(x.codes, max(problem.m, 32))
    return contenders | {"torch._int_mm, unscaled": Contender(lambda w: torch._int_mm(codes, w.T), w[:1], False)}


def fp8_experts(problem: Problem) -> dict[str, Contender]:
    """PyTorch's kernel takes no blocks."""
    (x, w, contenders), ends = eight_bits(problem), routing(problem)
    sx, sw = (each.scales.new_ones(each.codes.shape[:-1]) for each in (x, w))

    def theirs(weight: torch.Tensor, sw: torch.Tensor) -> torch.Tensor:
        return torch._scaled_grouped_mm(x.codes, weight.mT, sx, sw, ends, out_dtype=torch.bfloat16)

    return contenders | {"torch._scaled_grouped_mm, by rows": Contender(theirs, (w.codes, sw), False)}


@functools.lru_cache(1)
def four_bits(shape: tuple[int, ...], b_type: str) -> tuple[tiletune.Packed, torch.Tensor, torch.Tensor]:
    """A weight, its values in bf16, and its codes in pairs, the first lowest."""
    *rows, k = shape
    pairs = torch.randint(256, (*rows, k // 2), device=DEVICE, dtype=torch.uint8)
    if b_type == "u4":
        scales = pairs.new_empty((*rows, k // 128), dtype=torch.bfloat16).uniform_(0.01, 0.03)
        weight = tiletune.pack("compressed-tensors", weight_packed=pairs.view(torch.int32), weight_scale=scales)
    else:
        weight = tiletune.pack("mxfp4", blocks=pairs, scales=pairs.new_empty((*rows, k // 32)).random_(120, 124))
    return weight, weight.dequantize().bfloat16(), pairs


def weight_only(problem: Problem) -> dict[str, Contender]:
    keys, ends = problem.keys, routing(problem) if "experts" in problem.keys else None
    x, (weight, values, pairs) = normal(problem.m, keys["k"]), four_bits(problem.weight_shape, keys["b_type"])

    def ours(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        return tiletune.matmul(x, dataclasses.replace(weight, codes=codes, scales=scales).mT, offsets=ends)

    contenders = {"tiletune": Contender(ours, (weight.codes, weight.scales))} | in_bf16(x, values, ends)
    if keys["b_type"] == "u4":
        tiles = torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, 8)
        scales_and_zeros = torch.stack([weight.scales.T, torch.zeros_like(weight.scales.T)], -1).contiguous()
        contenders["torch._weight_int4pack_mm"] = Contender(
            lambda tiles, scales: torch._weight_int4pack_mm(x, tiles, 128, scales), (tiles, scales_and_zeros)
        )
    return contenders


CLASSES = {
    "gated": gated,
    "epilogue": epilogue,
    "experts-bf16": experts,
    "fp8-tensor": fp8,
    "fp8-row": fp8,
    "fp8-block": fp8,
    "int8": int8,
    "int4": weight_only,
    "mxfp4": weight_only,
    "experts-fp8-block": fp8_experts,
    "experts-mxfp4": weight_only,
}
"""For each class of llm.toml, a function that makes a problem's contenders, with ours first."""


def problems_of(class_name: str) -> Iterator[Problem]:
    for keys in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["gemm"]:
        if keys["name"].startswith(class_name + "/"):
            yield from (Problem(keys["name"], m, keys) for m in keys["m"])


def check(contenders: dict[str, Contender]) -> None:
    """It also compiles each, which a capture could not."""
    results = {name: each.call(*each.weights).float() for name, each in contenders.items()}
    for name, result in results.items():
        error = ((result - results["tiletune"]).norm() / result.norm()).item() if contenders[name].is_checked else 0
        if not error < TOLERANCE:
            raise RuntimeError(f"our result and that of {name} differ by {error:.2g}")


def timer(problem: Problem, contender: Contender) -> Callable[[], Callable[[], float]]:
    """A call of it queues a replay, and gives a function that waits for the microseconds of one product."""
    size_bytes = sum(each.nbytes for each in contender.weights)
    count = max(2, math.ceil(ROTATED_BYTES / size_bytes))
    copies = [contender.weights, *([each.clone() for each in contender.weights] for _ in range(count - 1))]
    calls = count * math.ceil(GRAPH_US / (count * max(size_bytes / BYTES_PER_US, problem.tensor_core_us)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for index in range(calls):
            contender.call(*copies[index % count])

    def replay(keeps_alive: object = copies) -> Callable[[], float]:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(int((100 + REST * calls * problem.tensor_core_us) * CYCLES_PER_US))
        start.record()
        graph.replay()
        end.record()
        return lambda: (end.synchronize(), float(start.elapsed_time(end)))[1] * 1000 / calls

    return replay


def race(problem: Problem, contenders: Sequence[Contender]) -> list[float]:
    """Median microseconds. Each round has another order, and the first only warms up."""
    timers, shuffler = [timer(problem, each) for each in contenders], random.Random(0)
    samples: list[list[Callable[[], float]]] = [[] for _ in timers]
    for _ in range(1 + ROUNDS):
        for index in shuffler.sample(range(len(timers)), len(timers)):
            samples[index].append(timers[index]())
    return [statistics.median(wait() for wait in each[1:]) for each in samples]


def run_class(class_name: str) -> int:
    """Gives the count of problems that failed."""
    gains: dict[str, list[float]] = {}
    failures = 0
    for problem in problems_of(class_name):
        torch.manual_seed(0)
        try:
            contenders = CLASSES[class_name](problem)
            check(contenders)
        except (RuntimeError, ValueError) as error:
            print(f"{problem.name:28} m = {problem.m:<6} FAILED: {error}", flush=True)
            failures += 1
            continue
        ours_us, *others_us = race(problem, list(contenders.values()))
        for name, time_us in zip(list(contenders)[1:], others_us, strict=True):
            gains.setdefault(name, []).append(figures.record(problem.name, ours_us, name, time_us, f"m = {problem.m}"))
    for name, each in gains.items():
        print(f"{class_name} against {name}: mean {statistics.geometric_mean(each):.3f} x, least {min(each):.3f} x")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CLASSES, default=list(CLASSES))
    parser.add_argument("--db", help="a tuning database; by default the user's")
    parser.add_argument("--untuned", action="store_true", help="predict kernels that the database lacks")

    with figures.recording(parser) as arguments:
        on_miss: Any = "predict" if arguments.untuned else "fail"
        tiletune.set_default_tuner(tiletune.Tuner(arguments.db, read_only=True, on_miss=on_miss))
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
        if failures := sum(map(run_class, arguments.only)):
            raise SystemExit(f"{failures} problems failed, and are left out of the means")


if __name__ == "__main__":
    main()
