"""Makes a model's linear layers, activations and experts run tiletune's kernels, wherever those are faster."""

import sys
import time
import warnings
from typing import Any, Literal

import torch

from tiletune._arguments import extent, flag, mistake
from tiletune._native import Error
from tiletune._tuner import Tuner, checked_tuner
from tiletune.torch import _blocks, _experts, _joining, _layers, _quantising
from tiletune.torch._contest import Contest, Mode, Shape
from tiletune.torch._fused_contests import BlockContest, BlockShape, ExpertsContest, ExpertsShape, PlacedBlock
from tiletune.torch._layers import Routes
from tiletune.torch._quantising import QuantisedContest, QuantisedExpertsContest, UnitShape
from tiletune.torch._report import Report
from tiletune.torch._structure import Block, steps_of
from tiletune.torch._verdicts import Verdict, for_whole_model, routes_of

_MOST_TOKENS = 1 << 24


def accelerate(
    model: torch.nn.Module,
    tokens: int | tuple[int, int] = (1, 8192),
    train: bool = False,
    *,
    quantize: Literal["fp8", "int4"] | None = None,
    tuner: Tuner | None = None,
) -> Report:
    """Tunes the model's linear layers, checks and times them against PyTorch, and changes them in place where they win.

    It does the same for linear layers fused with their activations, for gated MLPs, and for layers of experts.
    Call it on the model as it will run: on its GPU, in its type, and under its `torch.autocast`, if any. Progress goes
    to stderr. If it is interrupted, the model is as it was.

    Args:
        tokens: The least and the most rows that a layer is given: batch size times length. Others are left to PyTorch.
        train: Also cover calls that record a gradient, with their backward pass. Otherwise PyTorch runs those.
        quantize: Round the weights of linear layers and experts to this, and free the originals. Those layers then run
            tiletune's kernels at every size, and record no gradient. The report has the error that it causes.
        tuner: In place of the default one.
    """
    _check_model(model)
    tokens = extent("tokens", tokens, _MOST_TOKENS)
    modes: tuple[Mode, ...] = ("inference", "training") if flag("train", train) else ("inference",)
    tuner = None if tuner is None else checked_tuner(tuner)
    _quantising.check_request(model, quantize, train)

    layers, unsupported = _layers.find_layers(model, train)
    for name in [name for name, layer in layers.items() if train and layer.weight.is_inference()]:
        del layers[name]
        unsupported[name] = "its weight was made in inference mode, and cannot be trained"
    layer_routes: dict[Any, Routes] = {}
    blocks, unfused = _find_blocks(model, set(layers.values()), layer_routes)
    experts, unfused_experts = _experts.find_experts(model)

    # Linear layers come first, since a fused block has to beat their winners.
    groups: dict[tuple[type[Contest], Any], dict[str, Any]] = {}
    units: dict[str, _quantising.Unit] = {}
    if quantize:
        units, refused, refused_blocks = _quantising.find_units(model, quantize, layers, blocks, experts)
        layers, blocks, experts = {}, {}, {}
        unsupported, unfused = unsupported | refused | unfused_experts, unfused | refused_blocks
    else:
        unfused |= unfused_experts
    for name, unit in units.items():
        contest = QuantisedExpertsContest if unit.experts else QuantisedContest
        groups.setdefault((contest, UnitShape.of(unit)), {})[name] = unit
    for name, layer in layers.items():
        groups.setdefault((Contest, Shape.of(layer, train)), {})[name] = layer
    for name, block in blocks.items():
        groups.setdefault((BlockContest, BlockShape.of(block, train)), {})[name] = block
    for name, each in experts.items():
        groups.setdefault((ExpertsContest, ExpertsShape.of(each)), {})[name] = each

    verdicts: list[Verdict] = []
    rounded: dict[str, _quantising.Rounded] = {}
    for number, ((kind, shape), group) in enumerate(groups.items(), 1):
        started = time.perf_counter()
        _progress(f"tiletune [{number}/{len(groups)}] {shape}, in {len(group)} layer{'s' * (len(group) > 1)}: ")
        try:
            with _joining.temporarily(model):
                its_verdicts, its_rounded = _contest(kind, shape, group, tokens, modes, tuner)
        except (Error, torch.cuda.OutOfMemoryError) as error:
            _progress("failed\n")
            names = [each for name in group for each in (units[name].layers if name in units else [name])]
            left = unsupported if kind.kind in ("linear", "quantised") else unfused
            left.update(dict.fromkeys(names, f"comparing failed: {error}"))
            warnings.warn(f"layers of {shape} are left to PyTorch: {error}", RuntimeWarning, stacklevel=2)
            continue
        won = sum(each.wins and each.ours.gpu_us < each.theirs.gpu_us for each in its_verdicts)
        _progress(f"faster in {won} of {len(its_verdicts)} spans ({time.perf_counter() - started:.1f} s)\n")
        verdicts += its_verdicts
        rounded |= its_rounded
        if kind is Contest:
            layer_routes |= {layers[name]: routes for name, routes in routes_of(its_verdicts).items()}

    if not quantize:
        names_of = {layer: name for name, layer in layers.items()}
        replaced = {name: [names_of[layer] for layer in block.layers()] for name, block in blocks.items()}
        verdicts = for_whole_model(verdicts, replaced)
    spans, routes = [each.span for each in verdicts], routes_of(verdicts)
    restore(model)
    for name in layers.keys() & routes.keys():
        _layers.set_routes(layers[name], routes[name])
    _fuse({name: block for name, block in blocks.items() if name in routes}, routes)
    for name, each in experts.items():
        if route := routes.get(name, Routes()).inference:
            _experts.set_route(each, route, all(span.runs == "tiletune" for span in spans if name in span.layers))
    if not groups:
        why = "; ".join(dict.fromkeys(unsupported.values())) or "there is none"
        warnings.warn(f"no linear layer of the model can be accelerated: {why}", RuntimeWarning, stacklevel=2)
    return Report(tuple(spans), unsupported, unfused, _quantising.install(units, rounded))


def restore(model: torch.nn.Module) -> None:
    """Undoes `accelerate`, in place. A weight that was quantised and freed comes back with its rounded values."""
    _check_model(model)
    for module in model.modules():
        _layers.restore(module)
    for parameter in model.parameters():
        _joining.separate(parameter)


def _check_model(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise mistake("model", model, "a torch.nn.Module")


def _find_blocks(
    model: torch.nn.Module, layers: set[Any], layer_routes: dict[Any, Routes]
) -> tuple[dict[str, PlacedBlock], dict[str, str]]:
    """By name, those that can be fused, and why each of the others cannot."""
    blocks, unfused = {}, {}
    for prefix, module in model.named_modules():
        steps = steps_of(module, layers)
        for block in (step for step in steps if isinstance(step, Block)):
            placed = PlacedBlock(module, steps, block, layer_routes)
            name = f"{prefix}.{'+'.join([*block.first, block.activation])}".removeprefix(".")
            if len(block.first) == 2 and (reason := _joining.obstacle(*placed.layers())):
                unfused[name] = reason
            else:
                blocks[name] = placed
    return blocks, unfused


def _fuse(winners: dict[str, PlacedBlock], routes: dict[str, Routes]) -> None:
    for each in winners.values():
        if len(each.block.first) == 2:
            _joining.join(*each.layers())
    routed = {(each.module, each.block): each.block._replace(routes=routes[name]) for name, each in winners.items()}
    for module, steps in {each.module: each.steps for each in winners.values()}.items():
        _blocks.set_steps(module, tuple(routed.get((module, step), step) for step in steps))  # type: ignore[arg-type]


def _contest(
    kind: type[Contest],
    shape: Any,
    layers: dict[str, Any],
    tokens: tuple[int, int],
    modes: tuple[Mode, ...],
    tuner: Tuner | None,
) -> tuple[list[Verdict], dict[str, _quantising.Rounded]]:
    product = shape if kind is Contest else shape.first
    modes = tuple(mode for mode in modes if mode in kind.modes)
    verdicts = []
    try:
        with torch.cuda.device(product.device), torch.inference_mode(False):
            contest = kind(product, str(shape), layers, tokens, tuner)
            _progress("tuning, ")
            for mode in modes:
                contest.tune(mode)
            _progress("comparing, ")
            for mode in modes:
                verdicts += contest.decide(mode)
                torch.clear_autocast_cache()  # A copy that was made for inference leads to no gradient.
    finally:
        torch.clear_autocast_cache()
    return verdicts, contest.rounded if isinstance(contest, QuantisedContest) else {}


def _progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
