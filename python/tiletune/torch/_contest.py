"""Decides, for layers of one shape and each span of tokens, whether tiletune or PyTorch should run."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch

from tiletune._tuner import Tuner, default_tuner
from tiletune.torch import _layers, _operators, _timing
from tiletune.torch._launch import pytorchs_math
from tiletune.torch._linear import linear
from tiletune.torch._report import Kind, Span
from tiletune.torch._route import Route
from tiletune.torch._timing import NOISE, Time
from tiletune.torch._verdicts import Verdict

Mode = Literal["inference", "training"]

_LEAST_GAIN = 1.01
"""Over a span. Below this, PyTorch is as fast."""
_SHORT_CALL_FLOPS = 2e10
_CALLS_IN_A_SHORT_BURST = 4
_TOLERANCES = {torch.bfloat16: 2**-5, torch.float16: 2**-8, torch.float32: 2**-14, torch.float64: 2**-40}
"""Of the largest element: a few roundings of the result, or of a long sum in another order. tf32 rounds as float16."""


class Shape(NamedTuple):
    """All that decides a layer's kernels."""

    n: int
    k: int
    strides: tuple[int, ...]
    has_bias: bool
    dtype: torch.dtype
    """Of the product, after autocast."""
    stored_dtype: torch.dtype
    device: torch.device
    trains_weight: bool

    @staticmethod
    def of(layer: Any, train: bool) -> "Shape":
        weight = _layers.linear_weight(layer)
        dtype = _operators.autocast_dtype(weight) or weight.dtype
        trains = train and layer.weight.requires_grad
        n, k = weight.shape
        return Shape(n, k, weight.stride(), layer.bias is not None, dtype, weight.dtype, weight.device, trains)

    def __str__(self) -> str:
        return f"{self.k} -> {self.n}{' + bias' * self.has_bias}, {str(self.dtype).removeprefix('torch.')}"


def spans_of(least: int, most: int) -> Iterator[tuple[int, int]]:
    """One token, 2 to 8, and then up to each power of two."""
    while least <= most:
        last = 1 if least == 1 else max(8, 1 << (least - 1).bit_length())
        yield least, min(last, most)
        least = last + 1


def sizes_in(first: int, last: int) -> list[int]:
    """Its ends, which are the worst and the best fit for tiles, and an odd size between them."""
    return sorted({first, min((first + last) // 2 | 1, last), last})


def why_not_faster(ours: Sequence[Time], theirs: Sequence[Time]) -> str:
    """From the times at some sizes. It is empty if ours are faster in a graph, and no slower eagerly."""
    pairs = list(zip(ours, theirs, strict=True))
    ratio = sum(time.gpu_us for time in ours) / sum(time.gpu_us for time in theirs)
    if ratio * _LEAST_GAIN > 1:
        return "faster" if ratio > NOISE else "as fast"
    if any(our.gpu_us > their.gpu_us * NOISE for our, their in pairs):
        return "faster at some size"
    if sum(time.eager_us for time in ours) > sum(time.eager_us for time in theirs) * NOISE:
        return "less host time"
    return ""


class Contest:
    """Of linear layers. Its stand-ins share only their weights, so no hook runs and no gradient is kept."""

    kind: Kind = "linear"
    modes: tuple[Mode, ...] = ("inference", "training")

    def __init__(
        self, shape: Shape, title: str, layers: dict[str, Any], tokens: tuple[int, int], tuner: Tuner | None
    ) -> None:
        self._shape, self._title, self._names, self._tokens, self._tuner = shape, title, tuple(layers), tokens, tuner
        self._math = pytorchs_math(shape.dtype)
        self._random = torch.Generator(shape.device).manual_seed(0)
        gpu_name = torch.cuda.get_device_name(shape.device)
        self._route = Route(tuner, (shape.n, shape.k), shape.dtype, self._math, gpu_name, [tokens])
        self._theirs = [self._stand_in(layer, None) for layer in layers.values()]
        self._ours = [self._stand_in(layer, self._route) for layer in layers.values()]

    def _stand_in(self, layer: Any, route: Route | None) -> Any:
        twin = _layers.stand_in(layer)
        _layers.set_routes(twin, _layers.Routes(route, route))
        return twin

    def tune(self, mode: Mode) -> None:
        tuner, layer = self._tuner or default_tuner(), self._theirs[0]
        if mode == "inference":
            tuner.tune(linear, self._empty(1, self._shape.k), _layers.linear_weight(layer), layer.bias, m=self._tokens)
        else:
            self._tune_gradients(tuner, _layers.linear_weight(layer))

    def _tune_gradients(self, tuner: Tuner, weight: torch.Tensor) -> None:
        shape = self._shape
        tuner.tune(linear, self._empty(1, shape.n), weight.mT, m=self._tokens)
        if shape.trains_weight:  # Here the tokens are k, which has no ranges.
            sides = (shape.k, shape.n) if _operators.is_column_major(weight) else (shape.n, shape.k)
            tuner.tune(linear, *(self._empty(self._tokens[1], side).mT for side in sides))

    def decide(self, mode: Mode) -> list[Verdict]:
        with torch.set_grad_enabled(mode == "training"):
            spans = list(spans_of(*self._tokens))
            call = self._caller(mode, spans[0][1])
            if not all(self._agree(call, index) for index in range(len(self._names))):
                return [self._verdict(mode, self._tokens, "results differ")]
            return [self._measure(mode, span) for span in spans]

    def _measure(self, mode: Mode, span: tuple[int, int]) -> Verdict:
        sizes, times = sizes_in(*span), []
        try:
            for tokens in sizes:
                call = self._caller(mode, tokens)
                if not self._agree(call, 0):
                    return self._verdict(mode, span, "results differ")
                times.append(self._race(call, tokens))
                if times[-1][0].gpu_us > times[-1][1].gpu_us * NOISE:  # That loses it the span.
                    break
            ours, theirs = zip(*times, strict=True)
            means = (Time(*map(statistics.fmean, zip(*each, strict=True))) for each in (ours, theirs))
            verdict = self._verdict(mode, span, why_not_faster(ours, theirs), *means)
            may_run = verdict.wins or verdict.is_close
            if may_run and not all(self._agree(self._caller(mode, tokens), 0) for tokens in sizes[len(times) :]):
                return self._verdict(mode, span, "results differ")
        except torch.cuda.OutOfMemoryError:
            return self._verdict(mode, span, "no memory to compare")
        return verdict

    def _caller(self, mode: Mode, tokens: int) -> Callable[[Any], Sequence[torch.Tensor]]:
        """Takes a layer, and gives its result on one input, followed in training by its gradients."""
        x = self._uniform(tokens, self._shape.k)
        if mode == "inference":
            return lambda layer: (layer.forward(x),)
        gradient = self._uniform(tokens, self._result_width())
        x.requires_grad_()

        def step(layer: Any) -> Sequence[torch.Tensor]:
            y = layer.forward(x)
            trained = [each for each in layer.parameters() if each.requires_grad]
            return y.detach(), *torch.autograd.grad(y, [x, *trained], gradient, allow_unused=True)

        return step

    def _result_width(self) -> int:
        return self._shape.n

    def _agree(self, call: Callable[[Any], Sequence[torch.Tensor]], index: int) -> bool:
        return self._are_close(call(self._ours[index]), call(self._theirs[index]))

    def _are_close(self, results: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> bool:
        for position, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
            if theirs is None:
                continue
            if ours is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return False
            norm, tolerance = self._tolerance(is_gradient=position > 0)
            error, scale = (torch.linalg.vector_norm(each, norm).item() for each in (ours.sub_(theirs), theirs))
            scale = max(scale, torch.finfo(theirs.dtype).tiny)  # Below it, a rounding grows no smaller.
            if not error <= tolerance * scale < torch.inf:
                return False
        return True

    def _tolerance(self, is_gradient: bool) -> tuple[float, float]:
        """The order of a norm, and the share of a result's norm that its error's may be."""
        return torch.inf, _TOLERANCES[torch.float16 if self._math == "tf32" else self._shape.dtype]

    def _race(self, call: Callable[[Any], object], tokens: int) -> list[Time]:
        turn = itertools.cycle(range(len(self._names)))  # As in the model, a weight has left the L2 by its next turn.
        is_short = 2 * tokens * self._shape.n * self._shape.k < _SHORT_CALL_FLOPS
        contenders = [lambda: call(self._ours[next(turn)]), lambda: call(self._theirs[next(turn)])]
        return _timing.race(contenders, _CALLS_IN_A_SHORT_BURST if is_short else 1, self._shape.device)

    def _empty(self, rows: int, columns: int) -> torch.Tensor:
        return torch.empty(rows, columns, dtype=self._shape.dtype, device=self._shape.device)

    def _uniform(self, rows: int, columns: int) -> torch.Tensor:
        return self._empty(rows, columns).uniform_(-1, 1, generator=self._random)

    def _verdict(self, mode: Mode, tokens: tuple[int, int], reason: str, *times: Time) -> Verdict:
        tiletune_us, torch_us = [time.gpu_us for time in times] or (None, None)
        runs: Literal["torch", "tiletune"] = "torch" if reason else "tiletune"
        span = Span(self._names, self._title, mode, tokens, tiletune_us, torch_us, runs, reason, self.kind)
        return Verdict(span, self._route, *times)
