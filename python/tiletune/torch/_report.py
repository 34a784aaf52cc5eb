"""What `accelerate` measured and decided."""

import itertools
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["linear", "fused", "experts", "quantised"]

_WIDTH = 120


@dataclass(frozen=True)
class Span:
    """The verdict on layers of one shape, over a span of tokens."""

    layers: tuple[str, ...]
    shape: str
    """Such as "4096 -> 14336, bfloat16"."""
    mode: Literal["inference", "training"]
    tokens: tuple[int, int]
    """The first and the last."""
    tiletune_us: float | None
    torch_us: float | None
    """GPU time of a call, or in training of a call and its backward pass: the mean over the sizes that were timed."""
    runs: Literal["tiletune", "torch"]
    reason: str
    """Why that side runs. It is empty where tiletune won on its own."""
    kind: Kind = "linear"
    """For "fused", PyTorch's side is the unfused block, whose linear layers run their own winners."""


class Quantised(NamedTuple):
    """What rounding did to a layer."""

    error: float
    """The norm of the change in its weight, over the weight's. On uncorrelated input, it is that of its product too."""
    original_bytes: int
    packed_bytes: int
    kept: str
    """Why the original's memory is not free, if it is not."""


@dataclass(frozen=True, repr=False)
class Report:
    """Print it for a table."""

    spans: tuple[Span, ...]
    unsupported: dict[str, str]
    """For each linear layer that was left alone without a comparison, why. With `quantize`, for experts too."""
    unfused: dict[str, str] = field(default_factory=dict)
    """The same for blocks and experts."""
    quantised: dict[str, Quantised] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = []
        for (layers, shape, mode), spans in itertools.groupby(self.spans, lambda s: (s.layers, s.shape, s.mode)):
            lines += [*_wrapped(f"{_patterns(layers)}: {shape}, {mode}"), _row("tokens", "tiletune us", "torch us")]
            lines += [*map(_span_row, spans), ""]
        for left, fate in ((self.unsupported, "left to PyTorch"), (self.unfused, "not fused")):
            for reason in dict.fromkeys(left.values()):
                names = [name for name, its_reason in left.items() if its_reason == reason]
                lines += _wrapped(f"{_patterns(names)}: {fate}, since {reason}")

        if self.quantised:
            lines += _quantised_lines(self.quantised, len(self.unsupported))
        for kind, noun in (("fused", "fused blocks"), ("experts", "layers of experts"), ("linear", "linear layers")):
            own = [span for span in self.spans if span.kind == kind]
            faster = {name for span in own if span.runs == "tiletune" for name in span.layers}
            total = len({name for span in own for name in span.layers}) + len(self.unsupported) * (kind == "linear")
            if own or (kind == "linear" and not self.quantised):
                lines.append(f"tiletune runs in {len(faster)} of {total} {noun}")
        return "\n".join(lines)


def _quantised_lines(layers: dict[str, Quantised], unsupported_count: int) -> list[str]:
    lines = []
    for names in _alike(layers).values():
        errors = [layers[name].error for name in names]
        error = f"{sum(errors) / len(errors):.2%}" + f" on average, and {max(errors):.2%} at most" * (len(errors) > 1)
        lines += _wrapped(f"{_patterns(names)}: rounding changes the weight by {error}")
    for reason in dict.fromkeys(each.kept for each in layers.values() if each.kept):
        names = [name for name, each in layers.items() if each.kept == reason]
        lines += _wrapped(f"{_patterns(names)}: the original weight is not freed, since {reason}")
    packed_bytes = sum(each.packed_bytes for each in layers.values())
    freed_bytes = sum(each.original_bytes for each in layers.values() if not each.kept)
    count = f"{len(layers)} of {len(layers) + unsupported_count} layers are quantised"
    return [*lines, f"{count}, which takes {packed_bytes / 1e6:.1f} MB and frees {freed_bytes / 1e6:.1f} MB"]


def _patterns(names: Iterable[str]) -> str:
    """Names that differ only in their indices are given once, with their count."""
    alike = _alike(names).items()
    return ", ".join(same[0] if len(same) == 1 else f"{pattern} ({len(same)})" for pattern, same in alike)


def _alike(names: Iterable[str]) -> dict[str, list[str]]:
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(re.sub(r"(?<![^.])\d+(?![^.])", "*", name), []).append(name)
    return alike


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_long_words=False)


def _span_row(span: Span) -> str:
    first, last = span.tokens
    tokens = str(first) if first == last else f"{first} to {last}"
    runs = f"{span.runs} ({span.reason})" if span.reason else span.runs
    if span.tiletune_us is None or span.torch_us is None:
        return _row(tokens, "", "", "", runs)
    gain = f"{span.torch_us / span.tiletune_us:.2f} x"
    return _row(tokens, f"{span.tiletune_us:.1f}", f"{span.torch_us:.1f}", gain, runs)


def _row(tokens: str, ours: str, theirs: str, gain: str = "speed-up", runs: str = "runs") -> str:
    return f"{tokens:>16}{ours:>13}{theirs:>10}{gain:>10}  {runs}"
