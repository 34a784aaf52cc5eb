"""Where tiletune's kernels won against PyTorch's, for the layers of one shape."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch._C import _is_tracing
from torch.compiler import is_dynamo_compiling

from tiletune._tuner import Tuner, default_tuner
from tiletune.torch._launch import pytorchs_math

PYTORCH = -1
"""In place of a route's number: PyTorch runs every size. With 0, the default tuner does."""

_numbers = itertools.count(1)
_routes: "WeakValueDictionary[int, Route]" = WeakValueDictionary()


class Route:
    """It never changes, so layers and their copies share it. An operator takes no object, and is given its `number`.

    Args:
        tuner: None means the default one.
        shape: Of the weight, as `linear` takes it.
        dtype, math, gpu_name: What was measured.
        spans: The first and last token count of each span that tiletune won, in order.
    """

    def __init__(
        self,
        tuner: Tuner | None,
        shape: tuple[int, int],
        dtype: torch.dtype,
        math: str,
        gpu_name: str,
        spans: Iterable[tuple[int, int]],
    ) -> None:
        self.tuner, self.shape, self.dtype, self.math, self.spans = tuner, shape, dtype, math, tuple(spans)
        self._gpu_name = gpu_name
        self._edges = [edge for first, last in self.spans for edge in (first, last + 1)]
        self.devices = gpus_named(gpu_name)
        self.number = next(_numbers)
        _routes[self.number] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Route, (self.tuner, self.shape, self.dtype, self.math, self._gpu_name, self.spans)

    def __deepcopy__(self, memo: object) -> "Route":
        return self

    def over(self, spans: Iterable[tuple[int, int]]) -> "Route":
        return Route(self.tuner, self.shape, self.dtype, self.math, self._gpu_name, spans)

    def covers(self, tokens: int) -> bool:
        return bisect_right(self._edges, tokens) % 2 == 1 and pytorchs_math(self.dtype) == self.math

    def may_take(self, input: torch.Tensor) -> bool:
        """By its size alone, which is quick to tell."""
        if is_dynamo_compiling():
            return self.may_cover(input.numel() // self.shape[1])
        return not _is_tracing() and self.covers(input.numel() // self.shape[1])

    def may_cover(self, tokens: Any) -> bool:
        """While compiling. A guard for each span would compile the model again and again, so a dynamic size passes."""
        is_static = torch.fx.experimental.symbolic_shapes.has_static_value(tokens)
        return not is_static or any(first <= tokens <= last for first, last in self.spans)

    def covers_product(self, a: torch.Tensor, weight: torch.Tensor) -> bool:
        """A layer's product and those of its two gradients each take a multiplication for each token and weight."""
        return self.covers(a.numel() * weight.shape[0] // (self.shape[0] * self.shape[1]))


def number_of(route: Route | None) -> int:
    return PYTORCH if route is None else route.number


def tuner_of(number: int) -> Tuner:
    route = _routes.get(number)
    return (route and route.tuner) or default_tuner()


def tuner_for(number: int, input: Any, weight: Any) -> Tuner | None:
    """None if the route of that number leaves this size to PyTorch, which compiled code learns only as it runs."""
    route = _routes.get(number) if number else None
    if route is None:
        return None if number == PYTORCH else default_tuner()
    return (route.tuner or default_tuner()) if route.covers_product(input, weight) else None


def gpus_named(name: str) -> tuple[torch.device, ...]:
    indices = range(torch.cuda.device_count())
    return tuple(torch.device("cuda", index) for index in indices if torch.cuda.get_device_name(index) == name)
