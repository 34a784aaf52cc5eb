"""Calls of a stencil whose arrays have the same forms."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from tiletune._library import HOST
from tiletune._native import BadInput
from tiletune._stencil.buffers import Buffers, check_halos, halo_checks
from tiletune._stencil.definition import Definition
from tiletune._stencil.extras import NO_EXTRAS, Extras
from tiletune._stencil.given import Given
from tiletune._stencil.layout import Layout
from tiletune._stencil.results import ResultSlots, result_of
from tiletune._stencil.script import Launcher, Script, addressed, copy_all
from tiletune._tuner import Tuner, default_tuner

_MOST_REMEMBERED = 16


class _Plan(NamedTuple):
    script: Script
    extras: Extras | None
    samples: list[int]
    results: ResultSlots


class Call:
    def __init__(self, definition: Definition, given: Given, steps: int) -> None:
        self.layout = layout = Layout(definition, given)
        params = dict(given.numbers) | definition.params
        self.launcher = Launcher(layout.problem(steps, params), steps, given.library, layout.device)
        self.launcher.problem.outline()  # It may not take so many steps.
        self._steps, self._names, self._counts_steps = steps, tuple(layout.out), layout.names.counts_steps
        self._halo_checks = halo_checks(layout)
        self._first_out = len(given.arrays) - _count(given.out)
        self._plans: dict[Hashable, _Plan] = {}

        def hulls(views_by_name: Any) -> list[tuple[int, int, int]]:
            pairs = [(view, layout.fields[name]) for name, views in views_by_name.items() for view in views]
            return [(view.slot, *view.hull(field.halo)) for view, field in pairs]

        written = hulls(layout.targets)
        self._neighbours = [
            (slot, other, low - other_high, high - other_low)
            for slot, low, high in written
            for other, other_low, other_high in hulls(layout.sources) + written
            if other < slot
        ]
        """Two arrays, and the least and the most that the second's address can exceed the first's if they overlap."""

    def __call__(self, given: Given, tuner: Tuner | None) -> Any:
        library, arrays, addresses, launcher = given.library, given.arrays, given.addresses, self.launcher
        if self._halo_checks:
            check_halos(self._halo_checks, given)
        kernel = None if self.layout.device == HOST else launcher.kernel(tuner or default_tuner())
        key: list[Any] = [kernel.fuses, kernel.can_end_in_place] if kernel else [False, False]
        for slot, other, least, most in self._neighbours:
            distance = addresses[other] - addresses[slot]
            key.append(distance if least <= distance <= most else None)
        script, extras, samples, results = self._plans.get(tuple(key)) or self._plan(given, tuple(key))

        if given.out is not None:
            library.will_write(*arrays[self._first_out :])
        script.allocate(library, arrays, addresses)
        if script.before:
            copy_all(library, arrays, script.before)
        done = 0
        for fields, steps in script.runs:
            params = [*given.numbers, ("step()", given.first_step + done)] if self._counts_steps else given.numbers
            more = NO_EXTRAS
            if extras:
                more = extras.arguments(addresses, done, [addresses[slot] for slot in samples], done, steps)
            launcher.run(kernel, arrays[0], addressed(fields, addresses), params, steps, more, script.in_place)
            done += steps
        if script.after:
            copy_all(library, arrays, script.after)
        return result_of(self._names, results, arrays)

    def _plan(self, given: Given, key: tuple[Any, ...]) -> _Plan:
        """`key` says whether the kernel fuses steps, whether it can end in place, and how `out` overlaps the others."""
        script, reductions = Script(len(given.arrays)), self.layout.names.reductions
        if reductions and self._steps == 0:
            raise BadInput(f"the reduction '{reductions[0]}' has no value after 0 steps; take at least 1")
        extras = Extras(self.layout, given, script)
        extras.check_steps(0, self._steps)
        samples, returned = extras.add_samples(self._steps)
        fields = Buffers(self.layout, given.addresses, script).advance(self._steps, *key[:2])
        results = [[view.slot for view in views] for views in fields] + [[s] for s in returned + extras.reductions]
        if len(self._plans) >= _MOST_REMEMBERED:
            self._plans.clear()
        plan = self._plans[key] = _Plan(script, None if extras.is_empty else extras, samples, results)
        return plan


def _count(slots: Any) -> int:
    return sum(map(_count, slots)) if isinstance(slots, tuple) else int(slots is not None)
