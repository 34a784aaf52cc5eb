"""Launches a product with named operands: one with an epilogue, gates, experts or scales. It ignores gradients."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tiletune import _gemm
from tiletune._arrays import GridLibrary
from tiletune._epilogue import Epilogue
from tiletune._library import FULL_ALIGNMENT, HOST, Array
from tiletune._native import BadInput, Kernel
from tiletune._packed import Packed
from tiletune._product import Request
from tiletune._quantised import Scales, describe_packed, describe_scales
from tiletune._tuner import Tuner, checked_tuner, default_tuner


class Arguments(NamedTuple):
    epilogue: Epilogue
    a: Array
    b: Array
    arrays: Mapping[str, Array]
    """The epilogue's. An output that is missing, or None, is made."""
    params: Mapping[str, float]
    offsets: Array = None
    math: str = "exact"
    out_dtype: Any = None
    scales: Scales | None = None


def run(library: GridLibrary, arguments: Arguments, tuner: Tuner | None) -> list[Array]:
    """Returns the outputs."""
    arguments = _in_packed_order(library, arguments)
    request, addresses, fixed = _describe(library, arguments)
    epilogue, device = request.epilogue, request.a[3]
    if device != HOST and device != library.current_device():
        with library.on_device(device):
            return run(library, arguments, tuner)

    tuner = default_tuner() if tuner is None else checked_tuner(tuner)
    try:
        call = tuner._calls.get(request)
    except TypeError:  # An option is unhashable, and `prepare` says which.
        call = None
    (shape, _, dtype, _, launches), kernel, workspace_bytes = call or prepare(tuner, False, library, request, arguments)
    if len(launches) > 1:
        _check_apart(library, arguments, request, addresses)
    outputs = []
    for index, (name, _, dtype_name, is_output, _) in enumerate(epilogue.arrays, 2):
        if not is_output:
            continue
        output = arguments.arrays.get(name)
        if output is None:
            output = library.empty(arguments.a, shape, library.dtype_named(dtype_name) if dtype_name else dtype)
            addresses[index] = library.address(output)
        else:
            library.will_write(output)
        outputs.append(output)
    if kernel is None:
        return outputs

    scratch = library.scratch(arguments.a, workspace_bytes) if workspace_bytes else None
    workspace = library.address(scratch) if workspace_bytes else 0
    stream, params = library.stream(device), [*arguments.params.items()]
    for steps in launches:
        in_a, in_b, in_d, *rest = map(int.__add__, addresses, steps)
        others = [(array.name, address) for array, address in zip(epilogue.arrays[1:], rest, strict=True)]
        kernel._launch_named(in_a, in_b, in_d, others + fixed, params, workspace, stream)
    return outputs


def find_kernel(tuner: Tuner, tune: bool, library: GridLibrary, arguments: Arguments, m: Any) -> Kernel:
    request, _, _ = _describe(library, _in_packed_order(library, arguments))
    with library.on_device(request.a[3]):
        return _gemm.kernel_of(prepare(tuner, tune, library, request, arguments, _gemm.row_range_of(m)))


def call_of(tuner: Tuner, library: GridLibrary, arguments: Arguments) -> _gemm.Call:
    """For a caller that launches it, on the current device."""
    return prepare(tuner, False, library, _describe(library, arguments)[0], arguments)


def prepare(
    tuner: Tuner,
    tune: bool,
    library: GridLibrary,
    request: Request,
    arguments: Arguments,
    row_range: tuple[int, int] | None = None,
) -> _gemm.Call:
    typical = {
        name: value
        for name, value in arguments.params.items()
        if name not in ("alpha", "beta") and math.isfinite(value)  # A problem can hold no other defaults.
    }
    call = _gemm.call_for(tuner, tune, library, request, row_range, typical)
    if row_range is None:
        tuner._remember(request, call, call.kernel)
    return call


def _in_packed_order(library: GridLibrary, arguments: Arguments) -> Arguments:
    """A weight whose groups were out of order needs a's columns in its own, which takes a kernel of the library's."""
    a, b = arguments.a, arguments.b
    if type(b) is not Packed or b.k_order is None:
        return arguments
    (shape, _, _, device), _ = library.admit("a", a)
    if shape[-1:] != (b.k,) or library.admit("b", b.k_order)[0][3] != device:
        return arguments  # which is then refused
    return arguments._replace(a=a[..., b.k_order], b=dataclasses.replace(b, k_order=None))


def _describe(library: GridLibrary, arguments: Arguments) -> tuple[Request, list[int], list[tuple[str, int]]]:
    """With the addresses of a, b and the epilogue's arrays, and then the operands that all launches share."""
    epilogue, a, b, arrays, _, offsets, math, out_dtype, scales = arguments
    admit, described = library.admit, None
    a_form, in_a = admit("a", a)
    if type(b) is Packed:
        if scales:
            raise BadInput("packed weights bring their own scales, and a 16-bit a has none; leave the scales out")
        b_form, in_b, described = describe_packed(library, a_form, b)
    else:
        b_form, in_b = admit("b", b)
        if scales and a_form[0] and b_form[0] and 0 not in (*a_form[0], *b_form[0]):
            described = describe_scales(library, scales, a_form, b_form)
    quantisation, fixed, scale_bits = described or (None, [], 0)
    forms, addresses, bits = [], [in_a, in_b], in_a | in_b | scale_bits
    for operand in epilogue.arrays:
        array = arrays.get(operand.name)
        form, address = (
            (None, 0) if array is None and operand.is_output else admit(epilogue.argument_of(operand), array)
        )
        forms.append(form)
        addresses.append(address)
        bits |= address
    offsets_form = None
    if offsets is not None:
        offsets_form, in_offsets = admit("offsets", offsets)
        fixed = [*fixed, ("offsets", in_offsets)]
    bits %= FULL_ALIGNMENT
    return (
        Request(epilogue, a_form, b_form, tuple(forms), offsets_form, out_dtype, math, bits, quantisation),
        addresses,
        fixed,
    )


def _check_apart(library: GridLibrary, arguments: Arguments, request: Request, addresses: Sequence[int]) -> None:
    epilogue = request.epilogue
    places = dict(zip(epilogue.arrays, zip(request.arrays, addresses[2:], strict=True), strict=True))
    for output in epilogue.arrays:
        if output.is_output and places[output][0]:
            others = {
                epilogue.argument_of(other): arguments.arrays.get(other.name)
                for other, place in places.items()
                if other != output and not (output.name == "d" and place == places[output] and not other.is_output)
            }
            others |= {"a": arguments.a, "b": arguments.b}
            _gemm.check_apart(library, epilogue.argument_of(output), arguments.arrays[output.name], others)
