"""Races whole programs, by the time that their user waits."""

import statistics
import time
from collections.abc import Callable, Sequence

import figures
import torch

ROUNDS = 9
WARM_UPS = 4


def race(
    name: str, runs: Sequence[Callable[[], object]], calls: int, baseline: str = "PyTorch", key: str = ""
) -> float:
    """The first run's speed-up, from the medians. Rounds interleave, so that throttling favours nobody."""
    for run in [*runs] * WARM_UPS:
        run()
    times_us: list[list[float]] = [[], []]
    for round_number in range(ROUNDS):
        for index in (0, 1) if round_number % 2 else (1, 0):
            torch.cuda.synchronize()
            started = time.perf_counter()
            for _ in range(calls):
                runs[index]()
            torch.cuda.synchronize()
            times_us[index].append((time.perf_counter() - started) * 1e6 / calls)
    ours_us, theirs_us = map(statistics.median, times_us)
    return figures.record(name, ours_us, baseline, theirs_us, key)
