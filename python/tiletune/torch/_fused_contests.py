"""The contests of fused blocks and of experts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tiletune import _fused
from tiletune._arrays import torch_library
from tiletune._tuner import default_tuner
from tiletune.torch import _activations, _blocks, _epilogues, _experts, _joining, _layers, _linear
from tiletune.torch._contest import Contest, Mode, Shape
from tiletune.torch._report import Kind
from tiletune.torch._route import Route
from tiletune.torch._structure import Block, Steps

_RELU_GRADIENT_TOLERANCE = 2**-4
"""Of the 2-norm. A few sums near 0 round to either side, and each changes whole terms of a gradient."""
_POPULARITY_SPREAD = 0.7
"""Of its logarithm. The busiest of 128 experts then has about five times the mean."""


class PlacedBlock(NamedTuple):
    module: Any
    steps: Steps
    block: Block
    routes: dict[Any, _layers.Routes]
    """What has been decided for linear layers, which is what runs where a block is not fused."""

    def layers(self) -> list[Any]:
        return [self.module._modules[name] for name in self.block.first]


class BlockShape(NamedTuple):
    first: Shape
    """Of gate and up together."""
    layer_count: int
    activation: str
    last: Shape | None

    @staticmethod
    def of(placed: PlacedBlock, train: bool) -> "BlockShape":
        shapes, last = [Shape.of(layer, train) for layer in placed.layers()], placed.block.last
        trains = any(shape.trains_weight for shape in shapes)
        first = shapes[0]._replace(n=shapes[0].n * len(shapes), trains_weight=trains)
        last_shape = None if last is None else Shape.of(placed.module._modules[last], train)
        return BlockShape(first, len(shapes), placed.block.activation, last_shape)

    def __str__(self) -> str:
        sizes, _, dtype = str(self.first).rpartition(", ")
        return f"{sizes}, {self.activation}{f' -> {self.last.n}' if self.last else ''}, {dtype}"


class _BlockAlone:
    """A stand-in for a block. Unfused, one that is all of its module runs that module's own `forward`."""

    def __init__(self, placed: PlacedBlock, route: Route | None) -> None:
        block, children = placed.block, placed.module._modules
        self.block = block._replace(routes=_layers.Routes(route, route))
        names = filter(None, [*block.first, block.function, block.last])
        self.module = _layers.stand_in(placed.module)
        vars(self.module)["_modules"] = self.children = {name: _layers.stand_in(children[name]) for name in names}
        for name, twin in self.children.items():
            _layers.set_routes(twin, placed.routes.get(children[name], _layers.Routes()))
        self._is_module = route is None and len(placed.steps) == 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.module.forward(x) if self._is_module else _blocks.run(self.block, self.children, x)

    def parameters(self) -> list[torch.Tensor]:
        return [each for child in self.children.values() for each in child.parameters()]


class BlockContest(Contest):
    kind = "fused"

    def _stand_in(self, layer: PlacedBlock, route: Route | None) -> Any:
        if len(layer.block.first) == 2:
            _joining.join(*layer.layers())
        return _BlockAlone(layer, route)

    def tune(self, mode: Mode) -> None:
        shape, tuner, records = self._shape, self._tuner or default_tuner(), mode == "training"
        block, children = self._theirs[0].block, self._theirs[0].children
        first = children[block.first[0]]
        weight, bias = _layers.linear_weight(first).detach(), first.bias
        if len(block.first) == 2:
            weight, bias = (None if x is None else _joining.joined(x.detach(), x, False) for x in (weight, bias))
        weight, bias = (None if x is None else x.detach().to(shape.dtype) for x in (weight, bias))
        x = self._empty(2, shape.k)  # One row would not tell how far apart the rows of half an array lie.
        _linear.kernel_for(tuner, True, x, weight, bias, block.activation, None, self._math, self._tokens, records)
        if records:
            self._tune_gradients(tuner, weight)
        if records and block.last and block.activation != "relu":
            last, before = _layers.linear_weight(children[block.last]).to(shape.dtype), self._empty(2, shape.n)
            gradient = self._empty(2, last.shape[0])
            arguments = _epilogues.backward(gradient, last, block.activation, before, before.clone(), self._math)
            _fused.find_kernel(tuner, True, torch_library(), arguments, self._tokens)
        tuner._forget_calls()

    def _result_width(self) -> int:
        block, children = self._theirs[0].block, self._theirs[0].children
        if block.last is not None:
            return int(_layers.linear_weight(children[block.last]).shape[0])
        return self._shape.n // 2 if block.activation in _activations.GATED else self._shape.n

    def _tolerance(self, is_gradient: bool) -> tuple[float, float]:
        is_kinked = is_gradient and self._theirs[0].block.activation == "relu"
        return (2, _RELU_GRADIENT_TOLERANCE) if is_kinked else super()._tolerance(is_gradient)


class ExpertsShape(NamedTuple):
    first: Shape
    """Of one expert's gate and up."""
    count: int  # type: ignore[assignment]
    top_k: int
    activation: str

    @staticmethod
    def of(experts: _experts.Experts) -> "ExpertsShape":
        weight = experts.module.gate_up_proj
        count, n, k = weight.shape
        first = Shape(n, k, weight.stride(), False, weight.dtype, weight.dtype, weight.device, False)
        return ExpertsShape(first, count, experts.top_k, experts.activation)

    def __str__(self) -> str:
        sizes, _, dtype = str(self.first).rpartition(", ")
        return f"{self.top_k} of {self.count} experts, {sizes}, {self.activation} -> {self.first.k}, {dtype}"


class ExpertsContest(Contest):
    kind: Kind = "experts"
    modes = ("inference",)

    def _stand_in(self, layer: _experts.Experts, route: Route | None) -> Any:
        twin = _layers.stand_in(layer.module)
        vars(twin)["_modules"] = {name: _layers.stand_in(child) for name, child in layer.module.named_children()}
        self._experts = layer
        if route is not None:
            _experts.set_route(layer._replace(module=twin), route, True)
        return twin

    def tune(self, mode: Mode) -> None:
        self._tune_products(self._experts.module.gate_up_proj, self._experts.module.down_proj)

    def _tune_products(self, gate_up: Any, down: Any) -> None:
        shape, tuner, (_, activation, top_k) = self._shape, self._tuner or default_tuner(), self._experts
        rows, inner = self._empty(1, shape.k), self._empty(1, shape.n // 2)
        ends = rows.new_empty(down.shape[0], dtype=torch.int32)
        shares = rows.new_empty(1, dtype=_experts.shares_dtype(shape.dtype))
        for arguments in (
            _epilogues.experts_up(rows, gate_up, activation, ends, self._math),
            _epilogues.experts_down(inner, down, shares, ends, None, self._math),
        ):
            _fused.find_kernel(tuner, True, torch_library(), arguments, [top_k * count for count in self._tokens])
        tuner._forget_calls()

    def _caller(self, mode: Mode, tokens: int) -> Callable[[Any], Sequence[torch.Tensor]]:
        x, (module, _, top_k) = self._uniform(tokens, self._shape.k), self._experts
        popularity = x.new_empty(len(module.down_proj), dtype=torch.float32)
        popularity.log_normal_(0, _POPULARITY_SPREAD, generator=self._random)
        chosen = torch.multinomial(popularity.expand(tokens, -1), top_k, generator=self._random)
        shares = self._uniform(tokens, top_k).abs_()
        return lambda layer: (layer.forward(x, chosen, shares),)
