"""A call's arguments, with the arrays numbered. Every call comes through here, so it does no more than it must."""

import numbers
import operator
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

from tiletune._arguments import mistake, number
from tiletune._arrays import GridLibrary, is_array, library_of
from tiletune._library import FULL_ALIGNMENT, Array, Form, unwatched
from tiletune._native import BadInput

Slots: TypeAlias = "int | tuple[Slots, ...] | None"
"""An argument with each array replaced by its number. None stands for a Python number, or for no array."""

_DEEPEST_OUT = 2


class Given:
    __slots__ = ("addresses", "arrays", "first_step", "forms", "library", "numbers", "out", "slots")

    def __init__(self, unnamed: tuple[Any, ...], values: Mapping[str, Any], out: Any, will_run: bool) -> None:
        self.numbers: list[tuple[str, float]] = []
        self.slots: dict[str, Slots] = {}
        self.arrays: list[Array] = []
        self.first_step = 0.0
        names: list[str] = []
        for name, value in values.items():
            if name == "step()":
                self.first_step = number(name, value)
            elif type(value) is float:
                self.numbers.append((name, value))
                self.slots[name] = None
            elif is_array(value):
                self.slots[name] = len(names)
                self.arrays.append(value)
                names.append(name)
            elif isinstance(value, tuple) and value and all(map(is_array, value)):
                self.slots[name] = self._numbered(name, value, 1, names)
            elif isinstance(value, numbers.Real):
                self.numbers.append((name, number(name, value)))
                self.slots[name] = None
            else:
                raise mistake(name, value, "a Python number for a param, or else an array or a tuple of two arrays")
        if unnamed or not names:
            raise BadInput("a field has no array; pass each by its name, as in u=array")
        self.out = None if out is None else self._numbered("out", out, _DEEPEST_OUT, names)

        self.library = library_of(self.arrays[0])
        if will_run:
            check_unwatched(self.library, *self.arrays)
        self.forms: list[Form] = []
        self.addresses: list[int] = []
        for form, address in map(self.library.admit, names, self.arrays):
            self.forms.append(form)
            self.addresses.append(address)

    def _numbered(self, name: str, value: Any, depth: int, names: list[str]) -> Slots:
        if depth > 0 and isinstance(value, tuple | list) and len(value) > 1:
            return tuple([None if item is None else self._numbered(name, item, depth - 1, names) for item in value])
        self.arrays.append(value[0] if type(value) is tuple and len(value) == 1 else value)
        names.append(name)
        return len(names) - 1

    def key(self, steps: int) -> Hashable:
        """All that a call's problem depends on."""
        alignments = [address % FULL_ALIGNMENT for address in self.addresses]
        return steps, self.library, self.out, *self.slots.items(), *self.forms, *alignments


def check_unwatched(library: GridLibrary, *arrays: Array) -> None:
    if watcher := library.watcher(*arrays):
        raise BadInput(f"{watcher} cannot follow a stencil, which has no derivative or trace; {unwatched(watcher)}")


def checked_steps(steps: Any) -> int:
    try:
        count = operator.index(steps)
    except TypeError:
        raise mistake("steps", steps, "an int") from None
    if count < 0:
        raise BadInput(f"steps is {count}; give 0 or more")
    return count
