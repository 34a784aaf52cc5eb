"""Turns the verdicts on single layers into routes for a whole model.

Where calls are short, eager code waits for the host, and a mix of tiletune's and PyTorch's calls costs the host more
than either alone. A layer that is timed by itself does not show that, so there the layers go to one side together.
"""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tiletune.torch._layers import Routes
from tiletune.torch._report import Span
from tiletune.torch._route import Route
from tiletune.torch._timing import NOISE, Time

_SHORT_CALL_US = 200
"""Of GPU time, on average over a span. A transformer's Python takes about as long for each linear layer."""
_SWITCH_US = 30
"""What a lone call of either side costs the host. A layer that gains or loses more on the GPU keeps its own verdict."""


class Verdict(NamedTuple):
    span: Span
    route: Route
    """For these layers, over all tokens."""
    ours: Time = Time(math.inf, math.inf)
    theirs: Time = Time(0, 0)

    @property
    def wins(self) -> bool:
        return self.span.runs == "tiletune"

    @property
    def is_close(self) -> bool:
        return abs(self.theirs.gpu_us - self.ours.gpu_us) < _SWITCH_US


def routes_of(verdicts: Iterable[Verdict]) -> dict[str, Routes]:
    """By name, for the layers that win somewhere."""
    won: dict[tuple[tuple[str, ...], Route], dict[str, list[tuple[int, int]]]] = {}
    for span, route, *_ in (each for each in verdicts if each.wins):
        won.setdefault((span.layers, route), {}).setdefault(span.mode, []).append(span.tokens)
    routes: dict[str, Routes] = {}
    for (names, route), spans in won.items():
        routes |= dict.fromkeys(names, Routes(**{mode: route.over(tokens) for mode, tokens in spans.items()}))
    return routes


def for_whole_model(verdicts: Sequence[Verdict], replaced: Mapping[str, Sequence[str]]) -> list[Verdict]:
    """`replaced` names, for each fused block, the linear layers that are not called while it runs."""
    spans: dict[object, list[Verdict]] = {}
    for each in verdicts:
        spans.setdefault((each.span.mode, each.span.tokens), []).append(each)
    ours = {each for rivals in spans.values() for each in _best_plan(rivals, replaced)}
    return [each if each.wins == (each in ours) else _overruled(each) for each in verdicts]


def _best_plan(verdicts: Sequence[Verdict], replaced: Mapping[str, Sequence[str]]) -> list[Verdict]:
    """Those of one span that tiletune is to run."""
    winners = [each for each in verdicts if each.wins]
    times_us = [each.span.torch_us for each in verdicts for _ in each.span.layers if each.span.torch_us]
    if not winners or statistics.fmean(times_us) > _SHORT_CALL_US:
        return winners
    for plan in ([each for each in verdicts if each.wins or each.is_close], winners):
        idle = {layer for each in plan for name in each.span.layers for layer in replaced.get(name, ())}
        calls = {each: len({*each.span.layers} - idle) for each in verdicts}
        plan = [each for each in plan if each.wins or calls[each]]
        if 2 * sum(map(calls.__getitem__, plan)) >= sum(calls.values()) and _saves_time(plan, calls):
            return plan
    return [each for each in winners if not each.is_close]


def _saves_time(plan: Sequence[Verdict], calls: Mapping[Verdict, int]) -> bool:
    """On the GPU, at no cost to the host. A block was timed against its layers' winners, so those count though idle."""
    timed = [each for each in plan for _ in range(len(each.span.layers) if each.wins else calls[each])]
    saved_gpu_us = sum(each.theirs.gpu_us - each.ours.gpu_us for each in timed)
    return saved_gpu_us > 0 and sum(each.theirs.host_us * NOISE - each.ours.host_us for each in timed) >= 0


def _overruled(verdict: Verdict) -> Verdict:
    span = dataclasses.replace(
        verdict.span, runs="torch" if verdict.wins else "tiletune", reason="with the other layers"
    )
    return verdict._replace(span=span)
