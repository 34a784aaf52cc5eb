from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

_Fields: TypeAlias = Sequence[tuple[str, int, int, Sequence[int]]]
_Params: TypeAlias = Sequence[tuple[str, float]]

version: str

class Error(RuntimeError): ...
class BadInput(Error, ValueError): ...

class Kernel:
    @property
    def origin(self) -> Literal["measured", "nearest", "predicted"]: ...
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

class StencilKernel(Kernel):
    def _launch(self, fields: _Fields, params: _Params, steps: int, workspace: int, stream: int, /) -> None: ...

class Gemm:
    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        batch: int,
        type: str,
        out_type: str,
        layout: str,
        math: str,
        activation: str,
        leading: Sequence[int | None],
        strides: Sequence[int | None],
        alignment: int,
        add_c: bool,
        bias: bool,
    ) -> None: ...

class Field:
    @property
    def name(self) -> str: ...
    @property
    def keeps_previous(self) -> bool: ...
    @property
    def is_read(self) -> bool: ...
    @property
    def is_written(self) -> bool: ...
    @property
    def halo(self) -> list[tuple[int, int]]: ...

class Stencil:
    def __init__(
        self,
        shape: Sequence[int],
        type: str,
        steps: int,
        boundary: Sequence[str],
        params: Mapping[str, float],
        update: str,
        weights: tuple[Sequence[int], Sequence[float]],
        strides: Sequence[int],
        alignment: int,
        boundary_value: float,
        inputs: Mapping[str, tuple[float, float]],
    ) -> None: ...
    def fields(self) -> list[Field]: ...
    def evaluate(self, fields: _Fields, params: _Params, steps: int, /) -> None: ...

class Tuner:
    def __init__(self, database: str, read_only: bool, on_miss: str, budget_s: float, /) -> None: ...
    def gemm(self, problem: Gemm, stream: int, tune: bool, /) -> GemmKernel: ...
    def stencil(self, problem: Stencil, stream: int, tune: bool, /) -> StencilKernel: ...
