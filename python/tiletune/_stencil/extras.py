"""A stencil's operands that are no fields: series, sources, receivers, params on the device, and reductions."""

from collections.abc import Sequence
from typing import Any

from tiletune._library import Sizes, check_alike, check_out, packed_strides
from tiletune._native import BadInput
from tiletune._stencil.definition import dtype_name
from tiletune._stencil.given import Given, Slots
from tiletune._stencil.layout import Layout
from tiletune._stencil.script import Script
from tiletune._stencil.views import View

NO_EXTRAS: Any = ((), (), ())


class Extras:
    """An array that is not of the type or layout that kernels take is converted, by a copy in the script."""

    def __init__(self, layout: Layout, given: Given, script: Script) -> None:
        self._layout, self._forms, self._script = layout, given.forms, script
        self._index_dtype = given.library.dtype_named("int64")
        names, slots = layout.names, given.slots
        self._series = [(name, self._reals(name, slots[name], (None,), "(steps,)")) for name in names.series]
        self._sources = [(name, *self._source(name, slots[name])) for name in names.sources]
        self._receivers = [(name, self._cells(name, slots[name])) for name in names.receivers]
        self._scalars = [(name, self._reals(name, slot, (), "()")) for name, slot in layout.scalars.items()]
        self._reductions = [(name, self._result(name, ())) for name in names.reductions]
        self.is_empty = not (self._series or self._sources or self._receivers or self._scalars or self._reductions)
        self.reductions = [self._delivered(name, view) for name, view in self._reductions]

    def check_steps(self, first_step: int, steps: int) -> None:
        for name, values in self._series + [(name, values) for name, _, values in self._sources]:
            if values.shape[0] < first_step + steps:
                done = f" more, after the {first_step} that are done" if first_step else ""
                raise BadInput(f"{name} has values for {values.shape[0]} steps; it needs them for {steps}{done}")

    def sample_shapes(self, steps: int) -> list[Sizes]:
        return [(steps, cells.shape[0]) for _, cells in self._receivers]

    def add_samples(self, steps: int) -> tuple[list[int], list[int]]:
        """The numbers of the arrays that kernels write, which are packed, and of those that the call returns."""
        names = self._layout.names.receivers
        views = [self._result(name, shape) for name, shape in zip(names, self.sample_shapes(steps), strict=True)]
        return [view.slot for view in views], list(map(self._delivered, names, views))

    def arguments(
        self, addresses: list[int], first_step: int, samples: Sequence[int], first_row: int, steps: int
    ) -> Any:
        """For a launch of `steps`. `samples` are the addresses of packed arrays, which it fills from `first_row` on."""
        size = self._layout.dtype.itemsize
        series = [
            (name, addresses[view.slot] + first_step * size, view.shape[0] - first_step) for name, view in self._series
        ]
        points = []
        for name, cells, values in self._sources:
            start = addresses[values.slot] + first_step * values.strides[0] * size
            rows = values.shape[0] - first_step
            points.append((name, addresses[cells.slot], cells.shape[0], start, rows, values.strides[0]))
        for (name, cells), address in zip(self._receivers, samples, strict=True):
            count = cells.shape[0]
            points.append((name, addresses[cells.slot], count, address + first_row * count * size, steps, count))
        return series, points, [(name, addresses[view.slot]) for name, view in self._scalars + self._reductions]

    def _source(self, name: str, slots: Slots) -> tuple[View, View]:
        if not isinstance(slots, tuple) or len(slots) != 2:
            raise BadInput(f"the update injects {name}; pass a pair as {name}: (cells, values)")
        cells = self._cells(name, slots[0])
        count = cells.shape[0]
        return cells, self._reals(f"{name}'s values", slots[1], (None, count), f"(steps, {count})")

    def _cells(self, name: str, slots: Slots) -> View:
        rank, subject = len(self._layout.shape), f"{name}'s cells"
        view = self._view(subject, slots, (None, rank), f"(count, {rank})")
        if "int" not in dtype_name(view.dtype):
            raise BadInput(f"{subject} hold {dtype_name(view.dtype)}; pass integers, such as int64")
        return self._converted(view, self._index_dtype, _is_packed(view))

    def _reals(self, subject: str, slots: Slots, shape: Sequence[int | None], shape_text: str) -> View:
        view = self._view(subject, slots, shape, shape_text)
        if not any(word in dtype_name(view.dtype) for word in ("float", "int", "bool")):
            raise BadInput(f"{subject} holds {dtype_name(view.dtype)}; convert it to {dtype_name(self._layout.dtype)}")
        has_padded_rows = len(shape) == 2 and view.strides[1] == 1 and view.strides[0] > view.shape[1]
        if _is_packed(view):
            view = view._replace(strides=packed_strides(view.shape))
        return self._converted(view, self._layout.dtype, has_padded_rows or _is_packed(view))

    def _view(self, subject: str, slots: Slots, wanted: Sequence[int | None], shape_text: str) -> View:
        if not isinstance(slots, int):
            raise BadInput(f"{subject} is a tuple; pass one array of shape {shape_text}")
        shape, strides, dtype, _ = form = self._forms[slots]
        if len(shape) != len(wanted) or any(w not in (None, extent) for w, extent in zip(wanted, shape, strict=True)):
            raise BadInput(f"{subject} has shape {tuple(shape)}; pass one of shape {shape_text}")
        check_alike(subject, form, shape, dtype, self._layout.device)
        return View(slots, tuple(shape), strides, dtype)

    def _converted(self, view: View, dtype: Any, lies_well: bool) -> View:
        if lies_well and view.dtype == dtype:
            return view
        return self._script.copy_before(self._script.new(view.shape, dtype), view)

    def _out(self, name: str, shape: Sizes) -> View | None:
        slots, subject = self._layout.out[name], f"out for {name}"
        if slots is None:
            return None
        view = self._view(subject, slots, shape, str(shape))
        check_alike(subject, self._forms[view.slot], shape, self._layout.dtype, self._layout.device)
        check_out(shape, view.strides)
        return view

    def _result(self, name: str, shape: Sizes) -> View:
        out = self._out(name, shape)
        return out if out and _is_packed(out) else self._script.new(shape, self._layout.dtype)

    def _delivered(self, name: str, result: View) -> int:
        out = self._out(name, result.shape)
        return (self._script.copy_after(out, result) if out and out.slot != result.slot else result).slot


def _is_packed(view: View) -> bool:
    pairs = zip(view.shape, view.strides, packed_strides(view.shape), strict=True)
    return all(extent <= 1 or stride == packed for extent, stride, packed in pairs)
