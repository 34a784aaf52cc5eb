"""`accelerate(quantize=...)`: packs the layers' weights, tunes, checks and times their products, and puts them in."""

import collections
import gc
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from tiletune import _fused
from tiletune._arguments import mistake
from tiletune._arrays import torch_library
from tiletune._native import BadInput, Error
from tiletune._packed import STRIP
from tiletune._tuner import Tuner, default_tuner
from tiletune.torch import (
    _activations,
    _blocks,
    _experts,
    _layers,
    _packed_linear,
    _quantised_experts,
    _quantised_layers,
    _rounded_weights,
)
from tiletune.torch._contest import Contest, Mode, Shape, spans_of
from tiletune.torch._fused_contests import ExpertsContest, ExpertsShape, PlacedBlock
from tiletune.torch._report import Kind, Quantised
from tiletune.torch._route import Route
from tiletune.torch._timing import Time
from tiletune.torch._verdicts import Verdict

_FORMATS = ("fp8", "int4")


def check_request(model: Any, format: Any, train: bool) -> None:
    if format is not None and not (isinstance(format, str) and format in _FORMATS):
        raise mistake("quantize", format, "'fp8', 'int4' or None")
    if format and train:
        raise BadInput("quantised weights cannot be trained; pass train=True or quantize, but not both")
    if any(isinstance(module, _rounded_weights.Holder) for module in model.modules()):
        raise BadInput("the model has quantised layers; restore it first, and load its original weights")


class Unit(NamedTuple):
    """What is rounded and raced as one: a layer, or a gate and an up, with any activation; or a layer of experts."""

    format: str
    layers: dict[str, Any]
    activation: str | None = None
    block: PlacedBlock | None = None
    experts: _experts.Experts | None = None


class UnitShape(NamedTuple):
    first: Shape
    """Of gate and up together."""
    layer_count: int
    activation: str | None
    format: str
    experts: ExpertsShape | None = None

    @staticmethod
    def of(unit: Unit) -> "UnitShape":
        if unit.experts:
            experts = ExpertsShape.of(unit.experts)
            return UnitShape(experts.first, 1, None, unit.format, experts)
        shape, count = Shape.of(next(iter(unit.layers.values())), False), len(unit.layers)
        return UnitShape(shape._replace(n=shape.n * count), count, unit.activation, unit.format)

    def __str__(self) -> str:
        sizes, _, dtype = str(self.experts or self.first).rpartition(", ")
        return ", ".join(filter(None, [sizes, self.activation, f"{dtype} with {self.format} weights"]))


def find_units(
    model: Any,
    format: str,
    layers: dict[str, Any],
    blocks: dict[str, PlacedBlock],
    experts: dict[str, _experts.Experts],
) -> tuple[dict[str, Unit], dict[str, str], dict[str, str]]:
    """By name: the units, why each other layer cannot be quantised, and why each other block cannot be fused."""
    owners = collections.defaultdict(list)
    for prefix, module in model.named_modules():
        for name, parameter in module._parameters.items():
            owners[id(parameter)].append((module, f"{prefix}.{name}".removeprefix(".")))

    def obstacle(layer: Any, dtype: torch.dtype, *weights: torch.Tensor) -> str | None:
        # A rounded copy would not follow the other's changes, and a state_dict has room for only one of the two.
        if sharer := next((path for each in weights for module, path in owners[id(each)] if module is not layer), None):
            return f"its weight is also {sharer}"
        if dtype not in (torch.float16, torch.bfloat16):
            return "quantised weights go with float16 or bfloat16, or with autocast to one of them"
        if any(each.ndim == 3 and each.shape[2] % STRIP for each in weights):
            return f"quantised experts need widths that are multiples of {STRIP}"
        return None

    alone, units, unsupported, unfused = {}, {}, {}, {}
    for name, layer in layers.items():
        if reason := obstacle(layer, Shape.of(layer, False).dtype, layer.weight):
            unsupported[name] = reason
        else:
            alone[layer] = name
    for name, each in experts.items():
        if reason := obstacle(each.module, each.module.down_proj.dtype, *each.module.parameters()):
            unsupported[name] = reason
        else:
            units[name] = Unit(format, {name: each.module}, experts=each)
    for name, placed in blocks.items():
        own, activation = placed.layers(), placed.block.activation
        if not all(layer in alone for layer in own):
            unfused[name] = "its layers are not quantised, or belong to another block"
        elif activation in _activations.GATED and Shape.of(own[0], False).n * len(own) % (2 * STRIP):
            unfused[name] = f"a quantised gate needs a multiple of {STRIP} rows"
        else:
            units[name] = Unit(format, {alone.pop(layer): layer for layer in own}, activation, placed)
    return {name: Unit(format, {name: layer}) for layer, name in alone.items()} | units, unsupported, unfused


class Rounded(NamedTuple):
    layer: Any
    stand_in: Any
    """It has the packed weight."""
    error: float


class _Plain:
    """A unit as PyTorch runs it."""

    def __init__(self, layers: list[Any], activation: str | None) -> None:
        self.layers, self.activation = layers, activation

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, *up = (layer.forward(x) for layer in self.layers)
        if up:
            return _activations.FUNCTIONS[_activations.GATED[str(self.activation)]](first) * up[0]
        return first if self.activation is None else _activations.apply(self.activation, first)


class _Packed(_Plain):
    """A unit as it will run."""

    def __init__(self, unit: Unit, route: Route) -> None:
        super().__init__([_layers.stand_in(layer) for layer in unit.layers.values()], unit.activation)
        for twin in self.layers:
            _quantised_layers.quantise(twin, unit.format, route)
        if len(self.layers) == 2:
            _quantised_layers.join(*self.layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _quantised_layers.product(x, self.activation, *self.layers)

    def dequantised(self) -> _Plain:
        return _Plain([_rounded_weights.dequantised(layer) for layer in self.layers], self.activation)


class _Mixture:
    """A layer of experts, plain or packed, as a unit."""

    def __init__(self, twin: Any) -> None:
        self.layers, self.forward = [twin], twin.forward

    def dequantised(self) -> "_Mixture":
        return _Mixture(_rounded_weights.dequantised(self.layers[0]))


class QuantisedContest(Contest):
    """tiletune runs whatever the times, since the weights that PyTorch would need are given up."""

    kind: Kind = "quantised"
    modes = ("inference",)

    def __init__(
        self, shape: Shape, title: str, layers: dict[str, Unit], tokens: tuple[int, int], tuner: Tuner | None
    ) -> None:
        super().__init__(shape, title, layers, tokens, tuner)
        self._units = list(layers.values())
        self.rounded: dict[str, Rounded] = {}

    def _stand_in(self, layer: Unit, route: Route | None) -> Any:
        if route is None:
            return _Plain([_layers.stand_in(each) for each in layer.layers.values()], layer.activation)
        return _Packed(layer, route)

    def tune(self, mode: Mode) -> None:
        shape, tuner, unit = self._shape, self._tuner or default_tuner(), self._ours[0]
        weights = [_rounded_weights.weight_of(layer, "weight") for layer in unit.layers]
        weight = weights[0] if len(weights) == 1 else _packed_linear.spanning(*weights)
        assert weight is not None
        bias = self._empty(1, shape.n)[0] if shape.has_bias else None
        arguments = _packed_linear.arguments_of(self._empty(2, shape.k), weight, bias, unit.activation)
        _fused.find_kernel(tuner, True, torch_library(), arguments, self._tokens)
        tuner._forget_calls()

    def decide(self, mode: Mode) -> list[Verdict]:
        spans = list(spans_of(*self._tokens))
        with torch.no_grad():
            for index, unit in enumerate(self._units):
                self._reference = self._ours[index].dequantised()
                self._agree(self._caller(mode, spans[0][1]), index)
                twins = zip(unit.layers.items(), self._ours[index].layers, self._reference.layers, strict=True)
                for (name, layer), packed, plain in twins:
                    self.rounded[name] = Rounded(
                        layer, packed, _relative_error(plain, layer, packed._tiletune_routes.forms)
                    )
            self._reference = self._ours[0].dequantised()  # The first is checked at each size.
            return [self._measure(mode, span) for span in spans]

    def _agree(self, call: Callable[[Any], Sequence[torch.Tensor]], index: int) -> bool:
        if not self._are_close(call(self._ours[index]), call(self._reference)):
            raise Error("the result differs from that of the dequantised weights")
        return True

    def _verdict(self, mode: Mode, tokens: tuple[int, int], reason: str, *times: Time) -> Verdict:
        return super()._verdict(mode, tokens, "", *times)


class QuantisedExpertsContest(QuantisedContest, ExpertsContest):
    def _stand_in(self, layer: Any, route: Route | None) -> Any:
        twin = ExpertsContest._stand_in(self, layer.experts, None)
        if route is not None:
            _quantised_experts.quantise(layer.experts._replace(module=twin), layer.format, route)
        return _Mixture(twin)

    def tune(self, mode: Mode) -> None:
        count, twin = len(self._experts.module.down_proj), self._ours[0].layers[0]
        weights = (_rounded_weights.weight_of(twin, name) for name in _experts.WEIGHTS)
        self._tune_products(*(_quantised_experts.by_expert(weight, count) for weight in weights))


def _relative_error(rounded: Any, layer: Any, names: Iterable[str]) -> float:
    def norm(weights: Iterable[torch.Tensor]) -> float:
        return math.hypot(*(torch.linalg.vector_norm(each, dtype=torch.float32).item() for each in weights))

    size = norm(getattr(layer, name) for name in names)
    return norm(getattr(rounded, name) - getattr(layer, name) for name in names) / size if size else 0.0


def install(units: dict[str, Unit], rounded: dict[str, Rounded]) -> dict[str, Quantised]:
    """Changes the model, and gives what that did to each layer."""
    records, storages = {}, {}
    for name, (layer, stand_in, error) in rounded.items():
        names = stand_in._tiletune_routes.forms
        packed_bytes = sum(part.nbytes for each in names for part in _rounded_weights.weight_of(stand_in, each)[:2])
        records[name] = Quantised(error, sum(getattr(layer, each).nbytes for each in names), packed_bytes, "")
        storages[name] = [StorageWeakRef(getattr(layer, each).untyped_storage()) for each in names]
        _rounded_weights.adopt(layer, stand_in)
    for unit in units.values():
        if unit.block and unit.layers.keys() <= rounded.keys():
            _blocks.set_steps(unit.block.module, unit.block.steps)
        if unit.experts and unit.layers.keys() <= rounded.keys():
            _quantised_experts.note_activation(unit.experts)

    gc.collect()
    for name, record in records.items():
        if not all(each.expired() for each in storages[name]):
            records[name] = record._replace(kept="something else refers to its memory")
    return records
