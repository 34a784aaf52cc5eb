from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

_Fields: TypeAlias = Sequence[tuple[str, int, int, Sequence[int]]]
_Params: TypeAlias = Sequence[tuple[str, float]]
_Points: TypeAlias = Sequence[tuple[str, int, int, int, int, int]]
_Extras: TypeAlias = tuple[Sequence[tuple[str, int, int]], _Points, Sequence[tuple[str, int]]]
_Cells: TypeAlias = tuple[int, int, Sequence[int], Sequence[int]]

version: str

def overlap(a: _Cells, b: _Cells, /) -> bool: ...
def capture_id(stream: int, /) -> int | None: ...

class GraphLifetime:
    def __init__(self, stream: int, /) -> None: ...
    def is_over(self) -> bool: ...

class Error(RuntimeError): ...
class BadInput(Error, ValueError): ...

class Kernel:
    @property
    def origin(self) -> Literal["measured", "nearest", "predicted"]: ...
    @property
    def provisional(self) -> bool: ...
    @property
    def family(self) -> str: ...
    @property
    def config(self) -> str: ...
    @property
    def workspace_bytes(self) -> int: ...

class GemmKernel(Kernel):
    def _launch(
        self, a: int, b: int, c: int, d: int, bias: int, alpha: float, beta: float, workspace: int, stream: int, /
    ) -> None: ...
    def _launch_named(
        self, a: int, b: int, d: int, others: Sequence[tuple[str, int]], params: _Params, workspace: int, stream: int, /
    ) -> None: ...

class StencilKernel(Kernel):
    def _can_end_in_place(self, steps: int, /) -> bool: ...
    def _launch(
        self,
        fields: _Fields,
        params: _Params,
        steps: int,
        extras: _Extras,
        in_place: bool,
        workspace: int,
        stream: int,
        /,
    ) -> None: ...

class TunedKernel(Kernel):
    def _launch(self, operands: Sequence[tuple[str, int]], params: _Params, stream: int, /) -> None: ...

class CustomKernel:
    def __init__(self, **keys: object) -> None: ...
    def with_sources(self) -> CustomKernel: ...

def bits_in_chunk(bits: int, /) -> list[int]: ...

class Gemm:
    def __init__(self, **keys: object) -> None: ...
    def outline(self) -> tuple[bool, list[tuple[str, str, str, bool, bool]], list[str]]: ...

class Field:
    name: Final[str]
    keeps_previous: Final[bool]
    is_shifted: Final[bool]
    writes_halo: Final[bool]
    row_axis: Final[int]
    alignment_bytes: Final[int]
    stride_alignment_bytes: Final[int]
    is_read: Final[bool]
    is_written: Final[bool]
    strides: Final[list[int]]
    halo: Final[list[tuple[int, int]]]
    """The cells before and after each axis, or empty if there are none."""

class Outline:
    fields: Final[list[Field]]
    series: Final[list[str]]
    sources: Final[list[str]]
    receivers: Final[list[str]]
    reductions: Final[list[str]]
    warnings: Final[list[str]]
    counts_steps: Final[bool]

class Stencil:
    def __init__(self, **keys: object) -> None: ...
    def outline(self) -> Outline: ...
    def evaluate(self, fields: _Fields, params: _Params, steps: int, extras: _Extras, /) -> None: ...

class Tuner:
    def __init__(self, database: str, read_only: bool, on_miss: str, budget_s: float, /) -> None: ...
    def custom(self, problem: CustomKernel, stream: int, tune: bool, /) -> TunedKernel: ...
    def gemm(self, problem: Gemm, stream: int, tune: bool, /) -> GemmKernel: ...
    def stencil(self, problem: Stencil, stream: int, tune: bool, /) -> StencilKernel: ...
