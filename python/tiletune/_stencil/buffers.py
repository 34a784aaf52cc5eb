"""A kernel steps back and forth between two buffers a field. This makes it a function that leaves its inputs alone."""

from typing import NamedTuple

from tiletune._library import Sizes
from tiletune._native import BadInput, Field, overlap
from tiletune._stencil.given import Given
from tiletune._stencil.layout import Layout
from tiletune._stencil.script import FieldSlots, Script
from tiletune._stencil.views import Halo, View


class _Route(NamedTuple):
    """Where one field is as the steps go by."""

    field: Field
    source: View
    odd: View | None = None
    """Holds it after an odd number of steps, if it is updated."""
    even: View | None = None


def ghosts_of(field: Field) -> Halo:
    """What every buffer that it is written to must have around it."""
    return field.halo if field.writes_halo else ()


def _matter(field: Field, view: View, strides: Sizes) -> Sizes:
    """The strides, with the kernel's own along each axis that has only one cell."""
    extents = view.around(field.halo)[1]
    return tuple(own if n > 1 else usual for n, own, usual in zip(extents, strides, field.strides, strict=True))


def serves_where_it_lies(field: Field, view: View, address: int) -> bool:
    """A field may bring its own strides along every axis but that of its rows."""
    strides, rows = _matter(field, view, view.strides), field.row_axis
    own = [stride for stride, usual in zip(strides, field.strides, strict=True) if stride != usual]
    return (
        address % field.alignment_bytes == 0
        and strides[rows] == field.strides[rows]
        and all(stride >= 0 and stride * view.dtype.itemsize % field.stride_alignment_bytes == 0 for stride in own)
        and (not own or not field.is_written or view._replace(strides=strides).can_be_written())
    )


def field_slots(field: Field, current: View, spare: View | None = None) -> FieldSlots:
    strides = _matter(field, current, current.strides)
    own_strides = () if strides == tuple(field.strides) else strides
    return field.name, current.slot, None if spare is None else spare.slot, own_strides


class Buffers:
    """Writes a call's script. `addresses` are those of the caller's arrays, and only say which share memory."""

    def __init__(self, layout: Layout, addresses: list[int], script: Script) -> None:
        self._layout, self._addresses, self._script = layout, addresses, script
        targets: list[tuple[View, Halo]] = []
        for views in layout.targets.values():
            for view in views:
                if any(self._overlap(view, (), *earlier) for earlier in targets):
                    raise BadInput("out holds the same memory twice; pass a separate array for each result")
                targets.append((view, ()))

    def advance(self, steps: int, fuses: bool, can_end_in_place: bool) -> list[tuple[View, ...]]:
        """The written fields after `steps`. `fuses` says that the kernel takes several steps in a pass."""
        if steps == 0:
            return self._deliver({name: self._unchanged(name) for name in self._layout.targets})

        if steps % 2 and can_end_in_place and self._is_all_in_place():
            self._script.in_place = True
        swaps = steps + self._script.in_place
        routes = [self._route(field, swaps) for field in self._layout.fields.values()]
        updated = [(field, source, odd, even) for field, source, odd, even in routes if odd and even]
        for field, _, odd, _ in updated:
            if field.keeps_previous:
                self._copy(odd, self._layout.sources[field.name][1], ghosts_of(field))
        # The first step can lead out of the caller's arrays for nothing. But it leaves no ghost cells and no step
        # before for the rest, and an odd count of those costs a fused kernel two more passes, where a copy costs one.
        must_copy = any(field.keeps_previous or field.writes_halo for field, *_ in updated)
        is_in_place = all(self._is_same(even, source) for _, source, _, even in updated)
        if self._script.in_place or is_in_place or must_copy or (fuses and steps % 2 == 0 and steps > 2):
            for field, source, _, even in updated:
                self._copy(even, source, ghosts_of(field))
            self._script.runs.append(([field_slots(f, even or source, odd) for f, source, odd, even in routes], steps))
        else:
            self._script.runs.append(([field_slots(field, source, odd) for field, source, odd, _ in routes], 1))
            rest = [field_slots(field, odd or source, even) for field, source, odd, even in routes]
            self._script.runs.append((rest, steps - 1))
        return self._deliver({r.field.name: self._outcome(r, swaps) for r in routes if r.field.is_written})

    def _is_all_in_place(self) -> bool:
        """Whether `out` asks for every updated field where it is, and for no step before."""
        layout = self._layout
        updated = [field for field in layout.fields.values() if field.is_read and field.is_written]
        return not any(field.keeps_previous for field in updated) and all(
            any(self._is_same(view, layout.sources[field.name][0]) for view in layout.targets[field.name])
            for field in updated
        )

    def _route(self, field: Field, steps: int) -> _Route:
        if not field.is_read:
            return _Route(field, self._buffer(field, 0, tuple(field.strides), ()))
        source, *previous = given = self._layout.sources[field.name]
        can_be_copied = not field.halo or self._layout.ghosts > 0  # Otherwise the strides leave no room for it.
        if can_be_copied and not serves_where_it_lies(field, source, self._addresses[source.slot]):
            copy = self._script.new(source.shape, source.dtype, tuple(field.strides), field.halo)
            source = self._copy(copy, source, field.halo)
        if not field.is_written:
            return _Route(field, source)
        odd = self._buffer(field, 1 - steps % 2, source.strides, tuple(previous))
        is_scratch = source is not given[0] and not self._layout.targets[field.name]
        even = source if steps == 1 or is_scratch else self._buffer(field, steps % 2, source.strides, given)
        return _Route(field, source, odd, even)

    def _buffer(self, field: Field, position: int, strides: Sizes, spent: tuple[View, ...]) -> View:
        """That array of `out`, if the kernel can write it directly, or else a new one.

        It may be one of the `spent` inputs, which are not read once it is written, but must share no other's memory.
        """
        layout, ghosts = self._layout, ghosts_of(field)
        for view in layout.targets[field.name][position : position + 1]:
            needed: list[tuple[View, Halo]] = [
                (other, layout.fields[name].halo)
                for name, others in layout.sources.items()
                for other in others
                if not (self._is_same(view, other) and other in spent)
            ]
            needed += [(other, ghosts) for others in layout.targets.values() for other in others if other != view]
            fits = view.strides == strides and self._addresses[view.slot] % field.alignment_bytes == 0
            if fits and not any(self._overlap(view, ghosts, *other) for other in needed):
                return view
        return self._script.new(layout.shape, layout.dtypes[field.name], strides, ghosts)

    @staticmethod
    def _outcome(route: _Route, steps: int) -> tuple[View, ...]:
        if route.odd is None or route.even is None:
            return (route.source,)
        pair = (route.odd, route.even) if steps % 2 else (route.even, route.odd)
        return pair if route.field.keeps_previous else pair[:1]

    def _unchanged(self, name: str) -> tuple[View, ...]:
        if name not in self._layout.sources:
            raise BadInput(f"the output '{name}' has no value after 0 steps; take at least 1")
        return tuple(self._copy(self._like(name), view, ()) for view in self._layout.sources[name])

    def _deliver(self, results: dict[str, tuple[View, ...]]) -> list[tuple[View, ...]]:
        # After one step, the previous values are still the caller's input, which may lie where a result is to go.
        moves = [
            (name, target, result)
            for name, targets in self._layout.targets.items()
            for target, result in zip(targets, results[name], strict=False)
            if not self._is_same(target, result)
        ][::-1]
        for index, (name, target, result) in enumerate(moves):
            if any(self._overlap(earlier, (), result, ()) for _, earlier, _ in moves[: index + 1]):
                moves[index] = name, target, self._script.copy_after(self._like(name), result)
        for _, target, result in moves:
            self._script.copy_after(target, result)
        return [targets or results[name] for name, targets in self._layout.targets.items()]

    def _like(self, name: str) -> View:
        layout, field = self._layout, self._layout.fields[name]
        return self._script.new(layout.shape, layout.dtypes[name], tuple(field.strides), ghosts_of(field))

    def _is_same(self, view: View, other: View) -> bool:
        if max(view.slot, other.slot) >= len(self._addresses):
            return view.slot == other.slot
        return self._addresses[view.slot] == self._addresses[other.slot] and view[1:4] == other[1:4]

    def _overlap(self, view: View, halo: Halo, other: View, others_halo: Halo) -> bool:
        if max(view.slot, other.slot) >= len(self._addresses):
            return view.slot == other.slot
        addresses = self._addresses
        return overlap(view.cells(addresses[view.slot], halo), other.cells(addresses[other.slot], others_halo))

    def _copy(self, target: View, source: View, halo: Halo) -> View:
        return target if self._is_same(target, source) else self._script.copy_before(target, source, halo)


def halo_checks(layout: Layout, is_bound: bool = False) -> list[tuple[str, int, int, int]]:
    """For each array that must have a halo: its name, its number, and its lowest and highest byte from its address."""
    wanted: list[tuple[str, View | None, Halo]] = []
    for name, field in layout.fields.items():
        newest, *previous = layout.sources.get(name, (None,))
        wanted += [(name, newest, field.halo)]
        wanted += [(name, view, field.halo if is_bound else ghosts_of(field)) for view in previous]  # It is read next.
        wanted += [(f"out for {name}", view, ghosts_of(field)) for view in layout.targets.get(name, ())]
    checks = []
    for subject, view, halo in wanted:
        if view and halo:
            if min(view.strides) < 0:
                raise BadInput(f"{subject} has negative strides; pass the interior of a contiguous copy")
            checks.append((subject, view.slot, *view.hull(halo)))
    return checks


def check_halos(checks: list[tuple[str, int, int, int]], given: Given) -> None:
    for subject, slot, lowest, highest in checks:
        memory, address = given.library.allocation(given.arrays[slot]), given.addresses[slot]
        if address + lowest not in memory or address + highest not in memory:
            raise BadInput(f"the halo of {subject} lies outside its memory; pass the interior of a larger array")
