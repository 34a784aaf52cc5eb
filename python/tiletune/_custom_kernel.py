import importlib
import math
import numbers
import os
import re
import tempfile
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tiletune import _native
from tiletune._arguments import mistake, number, table, text
from tiletune._arrays import is_array, library_of, uncompiled
from tiletune._library import HOST, Array, Form, Library, alignment_of, check_alike, packed_strides, unwatched
from tiletune._native import BadInput, Kernel
from tiletune._tuner import Tuner, checked_tuner, default_tuner

_MOST_REMEMBERED = 1024

Expression = str | int


class _Request(NamedTuple):
    """A call's arguments, checked."""

    library: Library
    device: int
    values: dict[str, Any]
    forms: dict[str, Form]
    addresses: list[tuple[str, int]]
    sizes: dict[str, int]
    params: list[tuple[str, float]]


class CustomKernel:
    """A `__global__` function of your own. A call gives its arguments by keyword, in the order of its parameters.

    An `int` is an i32 and a `float` an f32; NumPy's scalars give other types. One that an expression names is a size.

    Args:
        source: A .cu file, or several lines of CUDA.
        entry: The kernel's name, or a template's instance.
        tunables: Each macro's values, its default first.
        block, grid: Up to three expressions each, x first.
        writes, updates: The arrays that it only writes, and those that it reads and writes.
        constants, textures: The arrays that are `__constant__` variables of their name, and `cudaTextureObject_t`s.
        keys: Any other key of a `[[kernel]]`, such as `require`, `reference` or `tolerance`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        tunables: Mapping[str, Iterable[Any]],
        block: Sequence[Expression],
        grid: Sequence[Expression],
        writes: Sequence[str] = (),
        updates: Sequence[str] = (),
        constants: Sequence[str] = (),
        textures: Sequence[str] = (),
        tuner: Tuner | None = None,
        **keys: Any,
    ) -> None:
        source = text("source", os.fspath(source) if isinstance(source, os.PathLike) else source, "a path, or CUDA")
        if "\n" in source:
            keys["files"] = table("files", keys.get("files"), text) | {"kernel.cu": source}
        self._sizes = table("sizes", keys.pop("sizes", None), lambda name, size: size)
        self._keys = keys | {
            "source": "kernel.cu" if "\n" in source else os.path.abspath(source),
            "entry": entry,
            "tunables": table("tunables", tunables, _choices),
            "block": block,
            "grid": grid,
        }
        launch = [self._keys.get(key) for key in ("block", "grid", "cluster", "shared_bytes", "require", "reference")]
        self._named = frozenset(re.findall(r"[A-Za-z_]\w*", repr(launch)))
        self._access = _marked(writes, "write") | _marked(updates, "update")
        self._memory = _marked(constants, "constant") | _marked(textures, "texture")
        self._tuner = None if tuner is None else checked_tuner(tuner)
        self._kernels: WeakKeyDictionary[Tuner, dict[Hashable, _native.TunedKernel]] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernels": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _kernels=WeakKeyDictionary())

    @uncompiled
    def __call__(self, /, *unnamed: Any, **values: Any) -> None:
        """Launches on the arrays' current stream."""
        request = self._request(unnamed, values)
        library = request.library
        if watcher := library.watcher(*(values[name] for name in request.forms)):
            raise BadInput(f"{watcher} cannot follow a kernel of your own; {unwatched(watcher)}")
        with library.on_device(request.device):
            kernel = self._kernel(self._tuner or default_tuner(), False, request, {})
            for name in self._access:
                library.will_write(values[name])
            kernel._launch(request.addresses, request.params, library.stream(request.device))

    def _find_kernel(self, tuner: Tuner, tune: bool, /, *unnamed: Any, expected: Any = None, **values: Any) -> Kernel:
        request = self._request(unnamed, values)
        with request.library.on_device(request.device):
            return self._kernel(tuner, tune, request, table("expected", expected, lambda name, array: array))

    def _request(self, unnamed: tuple[Any, ...], values: dict[str, Any]) -> _Request:
        arrays = {name: value for name, value in values.items() if is_array(value)}
        if unnamed or not arrays:
            raise BadInput("an argument has no name; pass each by keyword, in the order of the kernel's parameters")
        for name in (self._access | self._memory).keys() - arrays.keys():
            raise BadInput(f"the call has no array '{name}'; pass it as {name}=array")
        library = library_of(next(iter(arrays.values())))
        forms, addresses, sizes, params = {}, [], {}, []
        for name, value in values.items():
            if name in arrays:
                forms[name], address = library.admit(name, value)
                addresses.append((name, address))
            elif name in self._named and isinstance(value, numbers.Integral):
                sizes[name] = int(value)
            else:
                params.append((name, number(name, value)))
        device = next(iter(forms.values()))[3]
        return _Request(library, device, values, forms, addresses, sizes, params)

    def _kernel(self, tuner: Tuner, tune: bool, request: _Request, expected: dict[str, Array]) -> _native.TunedKernel:
        types = tuple((name, request.forms.get(name) or type(value)) for name, value in request.values.items())
        alignment = alignment_of(*(address for _, address in request.addresses))
        key: tuple[Any, ...] = (types, tuple(request.sizes.values()), alignment)
        known = self._kernels.setdefault(tuner, {})
        if not tune and (kernel := known.get(key)) is not None:
            return kernel

        with tempfile.TemporaryDirectory() as folder:
            keys = self._stated(request, expected, Path(folder) if tune or tuner._tunes_misses else None)
            problem = _native.CustomKernel(**{"alignment": alignment} | keys).with_sources()
            kernel = tuner._native.custom(problem, request.library.stream(request.device), tune)
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        if tuner._is_final(kernel):
            known[key] = kernel
        return kernel

    def _stated(self, request: _Request, expected: dict[str, Array], folder: Path | None) -> dict[str, Any]:
        """The problem's keys. With a `folder`, the arrays go there, and are the test data."""
        sizes, arguments, params = self._sizes | request.sizes, [], dict(request.params)
        for index, (name, value) in enumerate(request.values.items()):
            argument: dict[str, Any] = {"name": name, "type": _type_name(value)}
            if name in request.forms:
                sizes[f"{name}_elements"] = _packed_elements(name, request.forms[name], request.device)
                argument["shape"] = [f"{name}_elements"]
                argument["access"] = self._access.get(name, "read")
                argument["memory"] = self._memory.get(name, "global")
                if folder is not None and argument["access"] != "write":
                    argument["data"] = _saved(value, folder / f"{index}.npy")
            else:
                argument["value"] = repr(params[name]).replace("inf", "(1/0)") if name in params else name
            arguments.append(argument)
        keys = self._keys | {"sizes": sizes, "arguments": arguments}
        if folder is not None and expected:
            keys["reference"] = {
                name: _saved(_expected(name, array, request), folder / f"expected-{index}.npy")
                for index, (name, array) in enumerate(expected.items())
            }
        return keys


def _choices(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise mistake(name, values, "a list of values")
    return [int(value) if isinstance(value, bool) else value for value in values]


def _marked(names: Sequence[str], mark: str) -> dict[str, str]:
    return dict.fromkeys([names] if isinstance(names, str) else names, mark)


def _type_name(value: Any) -> str:
    if hasattr(value, "dtype"):
        return str(value.dtype).removeprefix("torch.").replace("bool", "uint8")
    return "u8" if isinstance(value, bool) else "i32" if isinstance(value, int) else "f32"


def _packed_elements(name: str, form: Form, device: int) -> int:
    shape, strides, dtype, _ = form
    if device == HOST:
        raise BadInput("the arrays are in host memory; pass PyTorch or CuPy arrays on a GPU")
    check_alike(name, form, shape, dtype, device)
    if any(extent > 1 and a != b for extent, a, b in zip(shape, strides, packed_strides(shape), strict=True)):
        raise BadInput(f"{name} is not packed in row-major order; pass a contiguous copy")
    return math.prod(shape)


def _expected(name: str, array: Array, request: _Request) -> Array:
    if name not in request.forms:
        raise BadInput(f"expected has '{name}', which is no array of the call; name an output")
    shape, wanted = library_of(array, f"expected[{name!r}]").admit(name, array)[0][0], request.forms[name][0]
    if tuple(shape) != tuple(wanted):
        raise BadInput(f"expected[{name!r}] has shape {tuple(shape)}; pass one of shape {tuple(wanted)}")
    return array


def _saved(array: Array, path: Path) -> str:
    if hasattr(array, "detach"):
        torch = importlib.import_module("torch")
        array = array.detach().cpu()
        array = array.view(torch.int16) if array.dtype == torch.bfloat16 else array  # NumPy has no bf16.
    numpy = importlib.import_module("numpy")
    numpy.save(path, numpy.ascontiguousarray(array.get() if hasattr(array, "get") else array))
    return str(path)
