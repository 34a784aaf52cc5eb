"""Says which of a call's arrays is what, checks them against each other, and states their problem."""

from collections.abc import Collection, Mapping
from typing import Any

from tiletune import _native
from tiletune._library import HOST, Sizes, alignment_of, check_alike, check_out, packed_strides
from tiletune._native import BadInput, Field
from tiletune._stencil.definition import STORED_TYPES, Definition, FieldOptions, dtype_name
from tiletune._stencil.given import Given, Slots
from tiletune._stencil.views import View

_DEVICE_PARAM_IN_TUNING = 0.125
"""Of one with no default. Reading its value would wait for the GPU."""


def names_of(definition: Definition, given: Given, params: Collection[str] = ()) -> _native.Outline:
    """What the update's names are, if `params` and the call's numbers and 0-d arrays are its params."""
    firsts = {name: slots[0] if isinstance(slots, tuple) else slots for name, slots in given.slots.items()}
    forms = {name: given.forms[slot] for name, slot in firsts.items() if isinstance(slot, int) and given.forms[slot][0]}
    if not forms:
        raise BadInput("a field has no array; pass each by its name, as in u=array")
    # Series have one axis, and the cells of points are integers.
    ranks = [
        len(shape)
        for name, (shape, _, dtype, _) in forms.items()
        if (dtype_name(dtype) == "uint8" or "int" not in dtype_name(dtype))
        and (len(shape) > 1 or name not in definition.fields)
        and len(definition.fields.get(name, FieldOptions()).axes or ()) != len(shape)
    ] or [len(shape) for shape, *_ in forms.values()]
    rank = next((rank for rank in ranks if rank > 1), 1)
    return definition.names(rank, [*params, *(name for name in given.slots if name not in forms)])


class Layout:
    """It holds for every call whose arrays have the same forms and alignments.

    Attributes:
        sources: For each field that is read, its newest values, and then those of the step before if they are read, or
            a spare that `bind` is given.
        targets: The same for each result, in the results' order; empty where the caller gives no array for it.
        fields: What the kernel expects of each: those given, in the call's order, and then the outputs.
    """

    def __init__(
        self, definition: Definition, given: Given, params: Collection[str] = (), is_bound: bool = False
    ) -> None:
        self._definition, self._library, self._forms, self._slots = definition, given.library, given.forms, given.slots
        self.ghosts, self._is_bound = definition.ghosts, is_bound
        self.names = names = names_of(definition, given, params)
        self.scalars = {
            name: slot for name, slot in given.slots.items() if isinstance(slot, int) and not given.forms[slot][0]
        }
        roles = self._in_call_order()
        self._has_halo = any(field.halo for field in roles.values())
        read = [name for name, field in roles.items() if field.is_read]
        self.shape, self.device = self._grid_of([name for name in roles if name in given.slots])
        self.sources = {name: self._views(name, name, given.slots[name], roles[name]) for name in read}

        stored = {dtype_name(views[0].dtype) for views in self.sources.values()}
        stored |= {options.type or "" for options in definition.fields.values()}
        self.dtype = given.library.dtype_named(definition.type or ("float64" if "float64" in stored else "float32"))
        results = [name for name, field in roles.items() if field.is_written] + names.receivers + names.reductions
        self.out = dict(zip(results, self._out_slots(given.out, results, roles), strict=True))
        self.out |= {name: given.slots[name] for name in roles if name in given.slots and name not in read}
        self.targets = {name: self._target(name, roles[name]) for name in results if name in roles}
        self.dtypes = {name: self._dtype_of(name) for name in roles}

        self._keys = self._stated(roles, given.addresses)
        outline = self.problem(1, dict.fromkeys(params, 0.0) | dict(given.numbers)).outline()
        self.fields = {name: next(field for field in outline.fields if field.name == name) for name in roles}
        self.warnings = outline.warnings if self.device == HOST else []  # On a GPU, the tuner warns.
        self.warnings += [
            f"the rows of {name} leave no room for its halo, which is read from other rows; pass the interior of an "
            "array that is larger along each halo axis"
            for name, (view, *_) in self.sources.items()
            if self.fields[name].halo and not view.has_room_for(self.fields[name].halo)
        ]

    def problem(self, steps: int, params: Mapping[str, float], scalars: Collection[str] = ()) -> _native.Stencil:
        """`params` are defaults, before the stencil's own. `scalars` are params on the device."""
        on_device = sorted({*self.scalars, *scalars})
        defaults = dict.fromkeys(on_device, _DEVICE_PARAM_IN_TUNING) | self._definition.params | dict(params)
        return self._definition.problem(**self._keys, steps=max(steps, 1), params=defaults, device_params=on_device)

    def _in_call_order(self) -> dict[str, Field]:
        names, fields = self.names, {field.name: field for field in self.names.fields}
        needed = [name for name, field in fields.items() if field.is_read]
        others = names.series + names.sources + names.receivers
        arrays = [name for name, slots in self._slots.items() if slots is not None and name not in self.scalars]
        for name in arrays:
            if name not in needed + others and not (self._is_bound and name in fields):
                raise BadInput(f"the update reads no field '{name}'; pass arrays for {', '.join(needed + others)}")
        for name in needed:
            if name not in arrays:
                raise BadInput(f"'{name}' has no value; pass an array if it is a field, or a number if it is a param")
        for name in others:
            if name not in arrays:
                wanted = "(cells, values)" if name in names.sources else "cells" if name in names.receivers else "array"
                raise BadInput(f"'{name}' has no value; pass {name}={wanted}")
        read = {name: fields[name] for name in arrays if name in needed}
        return read | {name: field for name, field in fields.items() if name not in read}

    def _grid_of(self, fields: list[str]) -> tuple[Sizes, int]:
        """The shape and the device of the first that can tell them."""
        for name in sorted(fields, key=lambda name: self._options(name).axes is not None):
            slots = self._slots[name]
            shape, _, _, device = self._forms[slots if isinstance(slots, int) else slots[0]]  # type: ignore[index]
            return tuple(shape), device
        raise BadInput("the update reads no field, so no array tells the grid's shape; use bind, and give it an output")

    def _options(self, name: str) -> FieldOptions:
        return self._definition.fields.get(name, FieldOptions())

    def _views(self, argument: str, name: str, slots: Slots, field: Field) -> tuple[View, ...]:
        each = slots if isinstance(slots, tuple) else (slots,)
        subject = argument if argument == name else f"{argument} for {name}"
        if field.keeps_previous and len(each) != 2:
            raise BadInput(f"the update reads {name}.prev; pass a pair as {subject}: (newest, previous)")
        takes_pair = field.keeps_previous or (self._is_bound and field.is_read and field.is_written)
        if len(each) > 1 + takes_pair or not all(isinstance(slot, int) for slot in each):
            wanted = f"pass one array as {subject}, or if it is a source write inject({name})"
            raise BadInput(f"the update does not read {name}.prev; {wanted}")
        views = tuple(self._view(argument, slot, field) for slot in each if isinstance(slot, int))
        for view in views[1:]:
            check_alike(argument, self._forms[view.slot], self.shape, views[0].dtype, self.device)
        return views

    def _view(self, argument: str, slot: int, field: Field) -> View:
        own_shape, strides, dtype, device = self._forms[slot]
        self._check_type(argument, dtype, field)
        shape, axes, rank = tuple(own_shape), self._options(field.name).axes, len(self.shape)
        if axes is not None and not field.is_written:
            shape, strides = self._spread(argument, shape, strides, axes)
        check_alike(argument, (shape, strides, dtype, device), self.shape, dtype, self.device)
        if not field.is_written:
            shape = tuple(1 if stride == 0 else extent for extent, stride in zip(shape, strides, strict=True))
        if not self._has_halo and 1 in self.shape:
            # The stride along an axis of one cell is arbitrary, so give it the value that a packed array has.
            normal, span = list(strides), 1
            for axis in reversed(range(rank)):
                normal[axis] = span if self.shape[axis] == 1 else strides[axis]
                span = max(span, normal[axis] * shape[axis])
            strides = tuple(normal)
        return View(slot, shape, strides, dtype, shape != own_shape)

    def _spread(self, argument: str, shape: Sizes, strides: Sizes, axes: Sizes) -> tuple[Sizes, Sizes]:
        """The shape and strides of a field with these `axes`, broadcast to the grid."""
        everywhere = range(len(self.shape))
        if any(axis not in everywhere for axis in axes):
            raise BadInput(f"{argument}'s axes are {list(axes)}; give only those of the grid's shape, {self.shape}")
        if len(shape) == len(self.shape) and all(shape[a] == 1 or strides[a] == 0 for a in everywhere if a not in axes):
            shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in (shape, strides))
        wanted = tuple(self.shape[axis] for axis in axes)
        if shape != wanted:
            raise BadInput(f"{argument} has shape {shape}, and its axes are {list(axes)}; pass one of shape {wanted}")
        return self.shape, tuple(strides[axes.index(axis)] if axis in axes else 0 for axis in everywhere)

    def _check_type(self, argument: str, dtype: Any, field: Field) -> None:
        name, stated = dtype_name(dtype), self._options(field.name).type
        if name == "bool" and field.is_written:
            raise BadInput(f"{argument} holds bool, and the update writes it; convert it to uint8")
        if name != "bool" and name not in STORED_TYPES:
            known = ", ".join(STORED_TYPES)
            raise BadInput(
                f"{argument} holds {name}, and arrays of {name} are not supported; convert to one of {known}"
            )
        if stated not in (None, name.replace("bool", "uint8")):
            raise BadInput(f"{argument} holds {name}; convert it to {stated}, which `fields` gives {field.name}")

    @staticmethod
    def _out_slots(out: Slots, results: list[str], roles: dict[str, Field]) -> tuple[Slots, ...]:
        """`out` may end with the fields, and leave out the samples and reductions."""
        fields = [name for name in results if name in roles]
        is_pair = len(fields) == 1 and roles[fields[0]].keeps_previous
        if not isinstance(out, tuple) or len(results) == 1 or (is_pair and isinstance(out[0], int)):
            parts: tuple[Slots, ...] = (out,)
        else:
            parts = out
        if out is not None and len(parts) not in (len(fields), len(results)):
            raise BadInput(f"the update writes several fields; pass out=({', '.join(results)})")
        return (*parts, *[None] * len(results))[: len(results)]

    def _target(self, name: str, field: Field) -> tuple[View, ...]:
        if self.out[name] is None:
            return ()
        argument = name if self.out[name] == self._slots.get(name) else "out"
        views = self._views(argument, name, self.out[name], field)
        for view in views:
            dtype = self.sources[name][0].dtype if name in self.sources else view.dtype
            check_alike(argument, self._forms[view.slot], self.shape, dtype, self.device)
            check_out(self.shape, view.strides)
        return views

    def _dtype_of(self, name: str) -> Any:
        if views := self.sources.get(name) or self.targets[name]:
            return views[0].dtype
        stated = self._options(name).type
        return self.dtype if stated is None else self._library.dtype_named(stated)

    def _stated(self, roles: dict[str, Field], addresses: list[int]) -> dict[str, Any]:
        newest = {name: views[0] for name, views in self.sources.items()}
        newest |= {name: self.targets[name][0] for name in roles if name in self._slots and name not in newest}
        strides = self._strides(newest, roles)
        rows = _row_axis(self.shape, strides or packed_strides(self.shape))
        alignments = [self._alignment(view, addresses[view.slot], strides, rows) for view in newest.values()]

        fields = {name: {"boundary": options.boundary} for name, options in self._definition.fields.items()}
        for name, dtype in self.dtypes.items():
            options = fields.setdefault(name, {})
            options["type"] = STORED_TYPES[dtype_name(dtype).replace("bool", "uint8")]
            options["axes"] = self._options(name).axes
            if name in newest and newest[name].shape != self.shape:
                options["axes"] = [axis for axis, stride in enumerate(newest[name].strides) if stride != 0]
        firsts = {name: self._slots[name] for name in self.names.sources + self.names.receivers}
        cells = {name: slots[0] if isinstance(slots, tuple) else slots for name, slots in firsts.items()}
        return {
            "shape": self.shape,
            "type": STORED_TYPES[dtype_name(self.dtype)],
            "strides": strides,
            "alignment": alignment_of(*alignments),
            "inputs": self._definition.inputs,
            "fields": fields,
            "points": {name: self._forms[slot][0][0] for name, slot in cells.items() if isinstance(slot, int)},
        }

    def _strides(self, newest: dict[str, View], roles: dict[str, Field]) -> Sizes:
        """Those of the first field that a result could lie like. A field with a halo cannot be copied to suit it."""
        whole = {name: view for name, view in newest.items() if view.shape == self.shape and view.can_be_written()}
        fixed = [view.strides for name, view in whole.items() if roles[name].halo]
        rows = _row_axis(self.shape, fixed[0]) if fixed else 0
        suited = (view.strides for view in whole.values() if not fixed or view.strides[rows] == fixed[0][rows])
        return next(suited, ())

    def _alignment(self, view: View, address: int, strides: Sizes, rows: int) -> int:
        """What this field allows the problem, whose alignment counts in elements of the stencil's type."""
        size, strides = view.dtype.itemsize, strides or packed_strides(self.shape)
        if view.shape[rows] != self.shape[rows]:
            return 0
        has_own = view.strides != strides and view.strides[rows] == strides[rows]
        own = [stride * size for axis, stride in enumerate(view.strides) if has_own and axis != rows]
        alignment = alignment_of(address, *own)
        return 0 if alignment == alignment_of() else max(alignment * self.dtype.itemsize // size, 1)


def _row_axis(shape: Sizes, strides: Sizes) -> int:
    """The contiguous one, or else the last."""
    contiguous = [axis for axis, stride in enumerate(strides) if stride == 1 and shape[axis] > 1]
    return contiguous[-1] if contiguous else len(shape) - 1
