"""A kernel steps back and forth between two buffers a field. This makes it a function that leaves its inputs alone."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tiletune._arrays import FULL_ALIGNMENT, Array, Library, Sizes, item_bytes, packed_strides
from tiletune._native import BadInput, Field

Run = Callable[[list[tuple[str, int, int, Sizes]], int], None]
"""Takes each field's name, current address, spare address and strides; and a number of steps."""


def strides_of(library: Library, array: Array, has_halo: bool) -> Sizes:
    shape, strides, _, _ = library.form(array)
    if any(stride < 0 for stride in strides):
        raise BadInput("an array has negative strides; pass a contiguous copy")
    if has_halo:
        return tuple(strides)
    # The stride along an axis of one cell is arbitrary, so give it the value that a packed array has.
    normal, span = list(strides), 1
    for axis in reversed(range(len(shape))):
        normal[axis] = span if shape[axis] == 1 else strides[axis]
        span = max(span, normal[axis] * shape[axis])
    return tuple(normal)


class _Route(NamedTuple):
    """Where one field is as the steps go by."""

    field: Field
    strides: Sizes
    source: Array
    odd: Array = None
    """Holds it after an odd number of steps, if it is updated."""
    even: Array = None


class Buffers:
    def __init__(
        self,
        library: Library,
        fields: Mapping[str, Field],
        given: Mapping[str, tuple[Array, ...]],
        output_strides: Sizes,
        has_halo: bool,
    ) -> None:
        self._library = library
        self._fields = fields
        self._given = given
        self._output_strides = output_strides
        self._has_halo = has_halo
        self._like = next(iter(given.values()))[0]
        for name, arrays in given.items():
            self._check_count(name, arrays)
            if has_halo:
                self._check_halo(fields[name], arrays[0])

    def advance(self, steps: int, out: Any, run: Run) -> list[Any]:
        """The written fields after `steps`."""
        wanted = self._destinations(out)
        if steps == 0:
            return self._deliver({name: self._unchanged(name) for name in wanted}, wanted)

        routes = [self._route(field, steps, wanted.get(name, ())) for name, field in self._fields.items()]
        updated = [route for route in routes if route.odd is not None]
        for route in updated:
            if route.field.keeps_previous:
                self._copy(route.odd, self._given[route.field.name][1])
        if steps == 1 or all(self._same(route.even, route.source) for route in updated):
            run([self._addresses(route, route.source, route.odd) for route in routes], steps)
        else:
            # The first step leads out of the caller's arrays, at no more cost than copying them.
            run([self._addresses(route, route.source, route.odd) for route in routes], 1)
            for route in updated:
                if route.field.keeps_previous:
                    self._copy(route.even, route.source)
            later = [(r, r.source, None) if r.odd is None else (r, r.odd, r.even) for r in routes]
            run([self._addresses(*each) for each in later], steps - 1)

        written = {route.field.name: self._outcome(route, steps) for route in routes if route.field.is_written}
        return self._deliver(written, wanted)

    def _route(self, field: Field, steps: int, wanted: tuple[Array, ...]) -> _Route:
        if not field.is_read:
            return _Route(field, self._output_strides, self._buffer(wanted, 0, self._output_strides))
        source = self._given[field.name][0]
        strides = strides_of(self._library, source, self._has_halo)
        if strides[-1] != self._output_strides[-1] and not self._has_halo:
            # A field may bring its own strides along every axis but the last.
            strides = self._output_strides
            source = self._copy(self._buffer((), 0, strides), source)
        if not field.is_written:
            return _Route(field, strides, source)
        odd = self._buffer(wanted, 1 - steps % 2, strides)
        if self._same(odd, source):
            odd = self._buffer((), 0, strides)
        return _Route(field, strides, source, odd, source if steps == 1 else self._buffer(wanted, steps % 2, strides))

    def _buffer(self, wanted: tuple[Array, ...], position: int, strides: Sizes) -> Array:
        """The caller's array, if there is one that the kernel can write directly."""
        library = self._library
        if position < len(wanted):
            array = wanted[position]
            offset = library.address(array) % FULL_ALIGNMENT
            aligned = offset in (0, library.address(self._like) % FULL_ALIGNMENT)
            if aligned and strides_of(library, array, self._has_halo) == strides:
                return array
        if strides == packed_strides(self._like.shape):
            return library.empty(self._like, self._like.shape, self._like.dtype)
        return library.empty_strided(self._like, strides)

    @staticmethod
    def _outcome(route: _Route, steps: int) -> tuple[Array, ...]:
        if route.odd is None:
            return (route.source,)
        pair = (route.odd, route.even) if steps % 2 else (route.even, route.odd)
        return pair if route.field.keeps_previous else pair[:1]

    def _unchanged(self, name: str) -> tuple[Array, ...]:
        if name not in self._given:
            raise BadInput(f"the output '{name}' has no value after 0 steps; take at least 1")
        return tuple(self._copy(self._buffer((), 0, self._output_strides), array) for array in self._given[name])

    def _deliver(self, results: dict[str, tuple[Array, ...]], wanted: dict[str, tuple[Array, ...]]) -> list[Any]:
        values = []
        for name, arrays in results.items():
            if wanted[name]:
                # The previous values first, since they may still lie where the newest are to go.
                for target, array in reversed(list(zip(wanted[name], arrays, strict=True))):
                    self._copy(target, array)
            final = wanted[name] or arrays
            values.append(final if len(final) > 1 else final[0])
        return values

    def _destinations(self, out: Any) -> dict[str, tuple[Array, ...]]:
        names = [name for name, field in self._fields.items() if field.is_written]
        if out is None:
            return dict.fromkeys(names, ())
        parts = [out] if len(names) == 1 else out
        if not isinstance(parts, list | tuple) or len(parts) != len(names):
            raise BadInput(f"the update writes several fields; pass out=({', '.join(names)})")
        wanted = {name: part if isinstance(part, tuple) else (part,) for name, part in zip(names, parts, strict=True)}
        shape, _, dtype, device = self._library.form(self._like)
        for name, arrays in wanted.items():
            self._check_count(name, arrays)
            for array in arrays:
                self._library.check("out", array)
                its_shape, _, its_dtype, its_device = self._library.form(array)
                if (its_shape, its_dtype, its_device) != (shape, dtype, device):
                    raise BadInput("out differs from the fields in shape, type or device; make them alike")
                self._library.will_write(array)
        addresses = [self._library.address(array) for arrays in wanted.values() for array in arrays]
        if len(set(addresses)) < len(addresses):
            raise BadInput("out holds the same array twice; pass one for each result")
        return wanted

    def _check_count(self, name: str, arrays: tuple[Array, ...]) -> None:
        if self._fields[name].keeps_previous and len(arrays) != 2:
            raise BadInput(f"the update reads {name}.prev; pass a pair: (newest, previous)")
        if not self._fields[name].keeps_previous and len(arrays) != 1:
            raise BadInput(f"the update does not read {name}.prev; pass one array")

    def _check_halo(self, field: Field, array: Array) -> None:
        shape, strides, dtype, _ = self._library.form(array)
        axes = list(zip(shape, strides, field.halo, strict=True))
        first = -sum(before * stride for _, stride, (before, _) in axes)
        last = sum((extent - 1 + after) * stride for extent, stride, (_, after) in axes)
        memory = self._library.allocation(array)
        if any(self._library.address(array) + cell * item_bytes(dtype) not in memory for cell in (first, last)):
            raise BadInput(f"the halo of {field.name} lies outside its memory; pass the interior of a larger array")

    def _addresses(self, route: _Route, current: Array, spare: Array) -> tuple[str, int, int, Sizes]:
        address = self._library.address
        own_strides = () if route.strides == self._output_strides else route.strides
        return route.field.name, address(current), 0 if spare is None else address(spare), own_strides

    def _same(self, a: Array, b: Array) -> bool:
        library = self._library
        return library.address(a) == library.address(b) and library.form(a) == library.form(b)

    def _copy(self, target: Array, source: Array) -> Array:
        if not self._same(target, source):
            target[...] = source
        return target
