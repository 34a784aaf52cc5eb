"""Keeps the weights of a gate's layer and an up's layer side by side, so that one product takes both."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_MARK = "_tiletune_joined"
"""On a parameter whose memory `join` made."""


def obstacle(gate: Any, up: Any) -> str | None:
    """Why two layers' parameters cannot be joined."""
    if not (isinstance(gate, torch.nn.Linear) and isinstance(up, torch.nn.Linear)):
        return "its gate and up are stored transposed"
    for name in ("weight", "bias"):
        pair = gate._parameters.get(name), up._parameters.get(name)
        if pair[0] is None and pair[1] is None and name == "bias":
            continue
        if any(type(each) is not torch.nn.Parameter for each in pair) or not _are_alike(*pair):
            return f"its gate and up differ in their {name}"
        # Another view of that memory, such as a wrapper's flat buffer, would be left behind.
        is_shared = pair[0].is_set_to(pair[1]) or any(map(_is_anothers_view, pair))
        if is_shared and not are_joined(*pair):
            return f"the {name} of its gate or up is part of another tensor"
    return None


def join(gate: Any, up: Any) -> None:
    """Of two layers with no obstacle. Their parameters stay the same objects, with the same values."""
    for name in ("weight", "bias"):
        pair = gate._parameters[name], up._parameters[name]
        if pair[0] is not None and not are_joined(*pair):
            with torch.inference_mode(pair[0].is_inference()), torch.autocast(pair[0].device.type, enabled=False):
                pair[0].data, pair[1].data = torch.cat([each.detach() for each in pair]).chunk(2)
            for each in pair:
                vars(each)[_MARK] = True


def separate(parameter: Any) -> None:
    """Gives it memory of its own again, if `join` took that."""
    if vars(parameter).pop(_MARK, False) and parameter.untyped_storage().nbytes() != parameter.nbytes:
        with torch.inference_mode(parameter.is_inference()):
            parameter.data = parameter.detach().clone()


@contextlib.contextmanager
def temporarily(model: Any) -> Iterator[None]:
    """Whatever is joined inside is separated at the end, however that comes."""
    apart = [each for each in model.parameters() if not hasattr(each, _MARK)]
    try:
        yield
    finally:
        for each in apart:
            separate(each)


def _is_anothers_view(parameter: Any) -> bool:
    """Pickle gives each half of a joined pair a copy of the whole."""
    return parameter.untyped_storage().nbytes() not in (
        parameter.nbytes,
        2 * parameter.nbytes * hasattr(parameter, _MARK),
    )


def are_joined(gate: torch.Tensor, up: torch.Tensor) -> bool:
    return bool(
        up.data_ptr() == gate.data_ptr() + gate.nbytes
        and up.storage_offset() == gate.storage_offset() + gate.numel()
        and _are_alike(gate, up)
    )


def joined(gate: torch.Tensor, up: torch.Tensor, records: bool) -> torch.Tensor:
    """Both as one tensor, given that they are joined."""
    return _Joined.apply(gate, up) if records and (gate.requires_grad or up.requires_grad) else _spanning(gate)


def watch(up: torch.Tensor, node: Any) -> None:
    """Autograd refuses a saved tensor that has since been written, but of a joined pair it sees only the gate."""
    version = up._version

    def check(_: Any) -> None:
        if up._version != version:
            raise RuntimeError("an up's weight has been modified by an inplace operation; run the backward pass first")

    node.register_prehook(check)


def _are_alike(gate: Any, up: Any) -> bool:
    is_same = (gate.shape, gate.dtype, gate.device) == (up.shape, up.dtype, up.device)
    return is_same and gate.is_contiguous() and up.is_contiguous()


def _spanning(gate: torch.Tensor) -> torch.Tensor:
    rows, *others = gate.shape
    return gate.as_strided((2 * rows, *others), (*others, 1))


class _Joined(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return _spanning(gate).detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(gradient.chunk(2))
