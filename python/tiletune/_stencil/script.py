"""The allocations, copies and launches of a call, in terms of numbered arrays, so that a repeat need not plan again."""

import math
from typing import Any, NamedTuple, TypeAlias

from tiletune import _native
from tiletune._arrays import GridLibrary
from tiletune._library import HOST, Array, Sizes, packed_strides
from tiletune._native import BadInput
from tiletune._stencil.views import Halo, View
from tiletune._tuner import Tuner

FieldSlots: TypeAlias = tuple[str, int, int | None, Sizes]
"""A field's name, the numbers of its current and spare arrays, and its own strides if it has any."""


class _Blank(NamedTuple):
    view: View
    offset: int
    elements: int | None
    """Of the memory that it is a view of, from `offset` on. None if it is packed."""


class _Copy(NamedTuple):
    target: View
    source: View
    halo: Halo


class Script:
    """New arrays take the numbers after the caller's."""

    def __init__(self, array_count: int) -> None:
        self._next_slot = array_count
        self._blanks: list[_Blank] = []
        self.before: list[_Copy] = []
        self.runs: list[tuple[list[FieldSlots], int]] = []
        """The fields and the steps of each."""
        self.in_place = False
        """Odd steps, too, end where they began."""
        self.after: list[_Copy] = []

    def new(self, shape: Sizes, dtype: Any, strides: Sizes | None = None, halo: Halo = ()) -> View:
        view = View(self._next_slot, shape, strides or packed_strides(shape), dtype)
        self._next_slot += 1
        if view.strides == packed_strides(shape) and not halo:
            self._blanks.append(_Blank(view, 0, None))
        else:
            lowest, highest = view.hull(halo)
            self._blanks.append(_Blank(view, -lowest // dtype.itemsize, (highest + 1 - lowest) // dtype.itemsize))
        return view

    def copy_before(self, target: View, source: View, halo: Halo = ()) -> View:
        self.before.append(_Copy(target, source, halo))
        return target

    def copy_after(self, target: View, source: View) -> View:
        self.after.append(_Copy(target, source, ()))
        return target

    def allocate(self, library: GridLibrary, arrays: list[Array], addresses: list[int]) -> None:
        """Appends the new arrays."""
        for (_, shape, strides, dtype, _), offset, elements in self._blanks:
            if elements is None:
                array = library.empty(arrays[0], shape, dtype)
            elif offset == 0 and elements == math.prod(shape) and (arrays[0].shape, arrays[0].dtype) == (shape, dtype):
                array = library.empty_strided(arrays[0], strides)  # The same in one call, as for Fortran's order.
            else:
                array = library.view(library.empty(arrays[0], (elements,), dtype), offset, shape, strides)
            arrays.append(array)
            addresses.append(library.address(array))


def copy_all(library: GridLibrary, arrays: list[Array], copies: list[_Copy]) -> None:
    for *sides, halo in copies:
        target, source = (
            library.view(arrays[view.slot], *view.around(halo), view.strides)
            if halo or view.is_reshaped
            else arrays[view.slot]
            for view in sides
        )
        library.copy(target, source)


def addressed(fields: list[FieldSlots], addresses: list[int]) -> list[tuple[str, int, int, Sizes]]:
    return [(name, addresses[now], 0 if spare is None else addresses[spare], own) for name, now, spare, own in fields]


class KnownKernel(NamedTuple):
    kernel: _native.StencilKernel
    workspace_bytes: int
    fuses: bool
    """It takes several steps in a pass."""
    can_end_in_place: bool


class Launcher:
    """Runs one problem, on the current stream of the current GPU, or on the host."""

    def __init__(self, problem: _native.Stencil, steps: int, library: GridLibrary, device: int) -> None:
        self.problem, self._steps, self._library, self._device = problem, steps, library, device

    def kernel(self, tuner: Tuner) -> KnownKernel:
        known: KnownKernel | None = tuner._calls.get(self)
        if known is None:
            kernel = tuner._native.stencil(self.problem, self._library.stream(self._device), False)
            fuses = kernel.family == "stencil/fused"
            known = KnownKernel(kernel, kernel.workspace_bytes, fuses, kernel._can_end_in_place(self._steps))
            tuner._remember(self, known, kernel)
        return known

    def find(self, tuner: Tuner, tune: bool) -> _native.Kernel:
        if self._device == HOST:
            raise BadInput("arrays in host memory run on the host evaluator; pass PyTorch or CuPy arrays on a GPU")
        with self._library.on_device(self._device):
            return tuner._native.stencil(self.problem, self._library.stream(self._device), tune)

    def run(
        self, known: Any, like: Array, fields: Any, params: Any, steps: int, extras: Any, in_place: bool = False
    ) -> None:
        """`known` is the result of `kernel`, unless this is the host."""
        library = self._library
        if self._device == HOST:
            self.problem.evaluate(fields, params, steps, extras)
            return
        kernel, workspace_bytes, _, _ = known
        # Given none, the kernel allocates its own, or else takes its steps unfused.
        scratch = library.scratch_if_free(like, workspace_bytes) if workspace_bytes else None
        workspace = 0 if scratch is None else library.address(scratch)
        kernel._launch(fields, params, steps, extras, in_place, workspace, library.stream(self._device))
