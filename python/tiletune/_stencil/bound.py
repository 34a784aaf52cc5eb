"""A stencil that has been checked against its arrays once, and steps them in place."""

import re
import warnings
from collections.abc import Collection, Hashable
from typing import Any

from tiletune._arguments import number
from tiletune._arrays import is_array, uncompiled
from tiletune._library import HOST, check_alike
from tiletune._native import BadInput, Field, Kernel, overlap
from tiletune._stencil.buffers import check_halos, field_slots, ghosts_of, halo_checks, serves_where_it_lies
from tiletune._stencil.definition import Definition
from tiletune._stencil.extras import NO_EXTRAS, Extras
from tiletune._stencil.given import Given, check_unwatched, checked_steps
from tiletune._stencil.layout import Layout, names_of
from tiletune._stencil.results import result_of
from tiletune._stencil.script import Launcher, Script, addressed, copy_all
from tiletune._stencil.views import View
from tiletune._tuner import Tuner, default_tuner

_MOST_REMEMBERED = 256
_FUNCTION_DEFINITION = re.compile(r"\)\s*=(?!=)")


class BoundStencil:
    """What `Stencil.bind` returns. Each field, and the last call's samples and reductions, is an attribute."""

    __slots__ = ("_definition", "_given", "_state", "_tuner", "_values")

    def __init__(self, definition: Definition, given: Given, values: dict[str, Any], tuner: Tuner | None) -> None:
        self._definition, self._given, self._values, self._tuner = definition, given, values, tuner
        self._state: _State | None = None
        try:
            fields = names_of(definition, given).fields
        except BadInput:
            if not _FUNCTION_DEFINITION.search(definition.update):
                raise
            return  # A function may use a param, which only a call will name. That call reports any other mistake.
        self._state = _State(definition, given, [f.name for f in fields if f.name not in values and _may_be_param(f)])

    @uncompiled
    def __call__(self, /, steps: int = 1, **params: Any) -> Any:
        """Advances by `steps`, on the current stream. The result has the form that a call of the `Stencil` gives."""
        state = self._state or self._start(params)
        library, device = state.library, state.device
        if device != HOST and device != library.current_device():
            with library.on_device(device):
                return state.advance(steps, params, self._tuner)
        return state.advance(steps, params, self._tuner)

    def __getattr__(self, name: str) -> Any:
        if name not in BoundStencil.__slots__:
            known = self._values | (self._state.results() if self._state else {})
            if name in known:
                return known[name]
        raise AttributeError(f"the bound stencil has no array '{name}'")

    def __reduce__(self) -> Any:
        raise BadInput("a bound stencil holds addresses, and cannot be copied; copy its arrays, and bind those")

    def _find_kernel(self, tuner: Tuner, tune: bool, /, steps: int = 1, **params: Any) -> Kernel:
        state = self._state or self._start(params)
        return state.launcher(checked_steps(steps), *state.split(params)).find(tuner, tune)

    def _start(self, params: Collection[str]) -> "_State":
        self._state = _State(self._definition, self._given, [name for name in params if name not in self._values])
        return self._state


def _may_be_param(field: Field) -> bool:
    return field.is_read and not field.is_written and not field.is_shifted


class _State:
    """The buffers, and which of each pair is the newest."""

    def __init__(self, definition: Definition, given: Given, params: list[str]) -> None:
        """`params` are left to the calls."""
        self._layout = layout = Layout(definition, given, params, is_bound=True)
        self.library, self.device = given.library, layout.device
        for message in layout.warnings:
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        self._numbers, self._first_step = dict(given.numbers), given.first_step
        self._required = [name for name in params if name not in definition.params]
        self._known = {*params, *self._numbers, *definition.params}
        check_halos(halo_checks(layout, is_bound=True), given)
        self._script = script = Script(len(given.arrays))
        extras = Extras(layout, given, script)
        self._extras = None if extras.is_empty else extras
        self._arguments = extras.arguments
        pairs = {name: self._buffers(field, given.addresses) for name, field in layout.fields.items()}

        self._given_arrays, self._given_addresses = list(given.arrays), list(given.addresses)
        self._arrays, self._addresses = list(given.arrays), list(given.addresses)
        with self.library.on_device(self.device):
            script.allocate(self.library, self._arrays, self._addresses)
        self._check_apart(pairs)
        written = {name: pairs[name] for name in layout.targets}
        slots = [view.slot for views in written.values() for view in views] + extras.reductions
        self._written = [self._arrays[slot] for slot in slots]
        self.library.will_write(*self._written)

        self._names, self._samples = tuple(layout.out), [None] * len(layout.names.receivers)
        self._fields, self._result_slots = [], []
        for order in (1, -1):  # After an even and an odd number of steps.
            fields = [field_slots(layout.fields[name], *views[::order]) for name, views in pairs.items()]
            self._fields.append(addressed(fields, self._addresses))
            newest = [views[::order][: 1 + layout.fields[name].keeps_previous] for name, views in written.items()]
            results = [[view.slot for view in views] for views in newest]
            results += [[len(self._arrays) + index] for index in range(len(self._samples))]
            self._result_slots.append(results + [[slot] for slot in extras.reductions])
        self._results = [self._result(parity) for parity in (0, 1)]
        self._counts_steps, self._done = layout.names.counts_steps, 0
        self._launchers: dict[Hashable, Launcher] = {}

    def _buffers(self, field: Field, addresses: list[int]) -> tuple[View, ...]:
        """The current one and, if the field is updated, the spare."""
        layout, name = self._layout, field.name
        views = layout.sources.get(name) or layout.targets[name]
        for view in views:
            if not serves_where_it_lies(field, view, addresses[view.slot]) or view.strides != views[0].strides:
                raise BadInput(
                    f"bind uses arrays where they lie, and {name} lies unlike the others; pass a copy that does"
                )
        strides = views[0].strides if views else tuple(field.strides)
        missing = 1 + (field.is_read and field.is_written) - len(views)
        if missing and field.halo and not field.writes_halo:
            raise BadInput(f"every other step reads the halo of {name}'s spare; pass a pair as {name}: (newest, spare)")
        new = (self._script.new(layout.shape, layout.dtypes[name], strides, ghosts_of(field)) for _ in range(missing))
        return *views, *new

    def _check_apart(self, pairs: dict[str, tuple[View, ...]]) -> None:
        fields = self._layout.fields
        buffers = [
            (name, view.cells(self._addresses[view.slot], ghosts_of(fields[name])))
            for name, views in pairs.items()
            for view in views
        ]
        for index, (name, cells) in enumerate(buffers):
            for other, other_cells in buffers[:index]:
                if (fields[name].is_written or fields[other].is_written) and overlap(cells, other_cells):
                    raise BadInput(f"{name} overlaps {other}, and bind writes in place; give each its own memory")

    def advance(self, steps: Any, params: dict[str, Any], tuner: Tuner | None) -> Any:
        library = self.library
        scalars: list[tuple[str, int]] = []
        check_unwatched(library)
        if list(map(library.address, self._given_arrays)) != self._given_addresses:
            raise BadInput("the memory of a bound array has been replaced; bind again")
        for value in params.values():
            if type(value) is not float:
                params, scalars = self.split(params)
                break
        if type(steps) is not int or steps <= 0:
            steps = checked_steps(steps)
        launcher = (not scalars and self._launchers.get((steps, *params))) or self.launcher(steps, params, scalars)

        numbers = (
            [*params.items(), ("step()", self._first_step + self._done)] if self._counts_steps else [*params.items()]
        )
        more = self._prepare_extras(steps, scalars) if self._extras or scalars else NO_EXTRAS
        kernel = None if self.device == HOST else launcher.kernel(tuner or default_tuner())
        library.will_write(*self._written)
        launcher.run(kernel, self._arrays[0], self._fields[self._done % 2], numbers, steps, more)
        self._done += steps
        return self._result(self._done % 2) if self._samples else self._results[self._done % 2]

    def split(self, params: dict[str, Any]) -> tuple[dict[str, float], list[tuple[str, int]]]:
        """The numbers, and the addresses of the 0-d arrays."""
        numbers, scalars = {}, []
        for name, value in params.items():
            if not is_array(value):
                numbers[name] = number(name, value)
                continue
            check_unwatched(self.library, value)
            form, address = self.library.admit(name, value)
            if form[0]:
                raise BadInput(f"{name} is an array with axes; give those to bind, and to a call only params")
            check_alike(name, form, (), self._layout.dtype, self.device)
            scalars.append((name, address))
        return numbers, scalars

    def launcher(self, steps: int, numbers: dict[str, float], scalars: list[tuple[str, int]]) -> Launcher:
        on_device = tuple(name for name, _ in scalars)
        key = (steps, *numbers, on_device) if scalars else (steps, *numbers)
        if key in self._launchers:
            return self._launchers[key]
        for name in (*numbers, *on_device):
            if name in self._layout.scalars:
                raise BadInput(f"{name} is bound to a 0-d array; write its new value there")
            if name not in self._known:
                raise BadInput(f"the update has no param '{name}'; pass only steps{', '.join(['', *self._known])}")
        for name in self._required:
            if name not in numbers and name not in on_device:
                raise BadInput(f"'{name}' has no value; give bind an array if it is a field, or a call a number")
        problem = self._layout.problem(steps, numbers | self._numbers, on_device)
        problem.outline()  # It may not take so many steps.
        if len(self._launchers) >= _MOST_REMEMBERED:
            self._launchers.clear()
        launcher = self._launchers[key] = Launcher(problem, steps, self.library, self.device)
        return launcher

    def _prepare_extras(self, steps: int, scalars: list[tuple[str, int]]) -> Any:
        library = self.library
        if self._extras:
            self._extras.check_steps(self._done, steps)
            copy_all(library, self._arrays, self._script.before)
            shapes = self._extras.sample_shapes(steps)
            self._samples = [library.empty(self._arrays[0], shape, self._layout.dtype) for shape in shapes]
        samples = list(map(library.address, self._samples))
        series, points, own_scalars = self._arguments(self._addresses, self._done, samples, 0, steps)
        return series, points, own_scalars + scalars

    def _result(self, parity: int) -> Any:
        return result_of(self._names, self._result_slots[parity], self._arrays + self._samples)

    def results(self) -> dict[str, Any]:
        result = self._result(self._done % 2)
        return dict(zip(self._names, result if len(self._names) > 1 else [result], strict=True))
