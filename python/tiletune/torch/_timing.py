"""Times layers as they run in a model: between other kernels, and each call on another layer's weights."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

NOISE = 1.02
"""How much slower a call may seem, and not be."""
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 7
_ENOUGH_S = 0.003
_FIRST_HOST_US = 100.0
_CYCLES_PER_US = 3000
"""More than any GPU's clock, so that a wait outlasts the host's time that it stands for."""


class Time(NamedTuple):
    """Of one call."""

    gpu_us: float
    host_us: float

    @property
    def eager_us(self) -> float:
        return max(self)


def race(contenders: Sequence[Callable[[], object]], calls: int, device: torch.device) -> list[Time]:
    """Medians over bursts of `calls`, on the current GPU. Rounds interleave, so that throttling favours nobody."""
    spacer = torch.zeros(1024, device=device)
    runs = [*contenders, lambda: None]  # The last times the spacer alone.
    samples: list[list[Time]] = [[] for _ in runs]
    deadline = time.perf_counter() + _ENOUGH_S
    for round_number in range(_MOST_ROUNDS):
        if round_number >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        order = sorted(range(len(runs)), reverse=round_number % 2 == 1)
        bursts = [
            _burst(runs[index], calls, spacer, samples[index][-1].host_us if round_number else _FIRST_HOST_US)
            for index in order
        ]
        for index, burst in zip(order, bursts, strict=True):
            samples[index].append(burst())
    *times, idle = (Time(*map(statistics.median, zip(*each, strict=True))) for each in samples)
    return [Time(max(gpu_us - idle.gpu_us, 0.001), max(host_us - idle.host_us, 0)) for gpu_us, host_us in times]


def _burst(run: Callable[[], object], calls: int, spacer: torch.Tensor, host_us: float) -> Callable[[], Time]:
    """Queues the calls behind a wait, so that the GPU never waits for the host. The result waits for their time."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(int((calls + 1) * host_us * _CYCLES_PER_US))
    start.record()
    began = time.perf_counter()
    for _ in range(calls):
        run()
        spacer.neg_()
    spent_us = (time.perf_counter() - began) * 1e6
    end.record()

    def result() -> Time:
        end.synchronize()
        return Time(start.elapsed_time(end) * 1000 / calls, spent_us / calls)

    return result
