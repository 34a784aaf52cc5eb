import importlib
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from tiletune import _epilogue, _fused
from tiletune._arguments import mistake, number
from tiletune._arrays import is_array, library_of, uncompiled
from tiletune._gemm import Activation, Math, checked_beta, find_kernel, run
from tiletune._library import Array, unwatched
from tiletune._native import BadInput, Kernel
from tiletune._packed import Packed
from tiletune._quantised import Scales
from tiletune._stencil.results import result_of
from tiletune._tuner import Tuner, checked_tuner

ArrayT = TypeVar("ArrayT")
Gated = Literal["halves", "interleaved"]


@uncompiled
def matmul(
    a: ArrayT,
    b: ArrayT | Packed,
    *,
    bias: ArrayT | None = None,
    activation: Activation | None = None,
    c: ArrayT | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    math: Math = "exact",
    out: ArrayT | None = None,
    out_dtype: Any = None,
    tuner: Tuner | None = None,
    gated: Gated | None = None,
    offsets: ArrayT | None = None,
    scale_a: ArrayT | None = None,
    scale_b: ArrayT | None = None,
    block_a: tuple[int, int] | None = None,
    block_b: tuple[int, int] | None = None,
) -> ArrayT:
    """Returns `activation(alpha * a @ b + beta * c + bias)`, computed on the arrays' current stream.

    Shapes are those of `torch.matmul`. `beta` defaults to 1 with `c`, which may be `out`. `math` applies to float32,
    and `out_dtype` may be float32 for 16-bit inputs.

    The activations "swiglu" and "geglu" halve the columns, which `gated` pairs up as "halves" (the default) or
    "interleaved". With `offsets`, the int32 ends of groups of a's rows, b is (experts, k, n) and the bias (experts, n).

    fp8 and int8 inputs need an `out_dtype`, and may have scales, whose shapes say their blocks unless `block_a` or
    `block_b` does. b may be the `.T` of what `pack` returns.
    """
    library = library_of(a)
    result: ArrayT
    if type(alpha) is not float:
        alpha = number("alpha", alpha)
    is_scaled = not (scale_a is None and scale_b is None and block_a is None and block_b is None)
    if watcher := library.watcher(a, b, bias, c, out, scale_a, scale_b):
        options = {"c": c, "beta": beta, "out": out, "out_dtype": out_dtype, "tuner": tuner}
        options |= {"gated": gated, "offsets": offsets, "scales": is_scaled or None}
        options |= {"packed weights": type(b) is Packed or None}
        given = [name for name, value in options.items() if value is not None] + ["alpha"] * (alpha != 1)
        if given:
            raise BadInput(f"{watcher} cannot follow a product with {given[0]}; do without, or {unwatched(watcher)}")
        result = importlib.import_module("tiletune.torch._matmul").without_autocast(a, b, bias, activation, math)
    elif offsets is None and gated is None and not is_scaled and type(b) is not Packed:
        result = run(library, a, b, bias, activation, math, c, alpha, beta, out, out_dtype, tuner)
    else:
        arguments = _named(a, b, bias, activation, c, alpha, beta, math, out, out_dtype, gated, offsets)
        (result,) = _fused.run(library, arguments._replace(scales=_scales(scale_a, scale_b, block_a, block_b)), tuner)
    return result


def _scales(scale_a: Array = None, scale_b: Array = None, block_a: Any = None, block_b: Any = None) -> Scales | None:
    scales = Scales(scale_a, scale_b, block_a, block_b)
    return None if all(each is None for each in scales) else scales


def _named(
    a: Array,
    b: Array,
    bias: Array,
    activation: str | None,
    c: Array,
    alpha: float,
    beta: float | None,
    math: str,
    out: Array,
    out_dtype: Any,
    gated: str | None,
    offsets: Array,
) -> _fused.Arguments:
    epilogue = _epilogue.shorthand(activation, gated, c is not None, bias is not None, offsets is not None)
    beta = 1.0 if beta is None else checked_beta(beta, c)
    params = {"alpha": alpha} if c is None else {"alpha": alpha, "beta": beta}
    return _fused.Arguments(epilogue, a, b, {"d": out, "c": c, "bias": bias}, params, offsets, math, out_dtype)


def _find_kernel(
    tuner: Tuner,
    tune: bool,
    /,
    a: Array,
    b: Array,
    *,
    bias: Array = None,
    activation: Activation | None = None,
    c: Array = None,
    alpha: float = 1.0,
    beta: float | None = None,
    math: Math = "exact",
    out: Array = None,
    out_dtype: Any = None,
    gated: Gated | None = None,
    offsets: Array = None,
    scale_a: Array = None,
    scale_b: Array = None,
    block_a: tuple[int, int] | None = None,
    block_b: tuple[int, int] | None = None,
    m: int | tuple[int, int] | None = None,
) -> Kernel:
    scales = _scales(scale_a, scale_b, block_a, block_b)
    if offsets is None and gated is None and scales is None and type(b) is not Packed:
        return find_kernel(tuner, tune, library_of(a), a, b, bias, c, out, out_dtype, activation, math, m)
    arguments = _named(a, b, bias, activation, c, alpha, beta, math, out, out_dtype, gated, offsets)
    return _fused.find_kernel(tuner, tune, library_of(a), arguments._replace(scales=scales), m)


vars(matmul)["_find_kernel"] = _find_kernel


class Matmul:
    """A product with an epilogue, whose shapes, types and strides come from the arrays of each call.

    Args:
        epilogue: What becomes of the sums, such as "d.out = gelu(acc + bias[n]) + residual[m,n]".
        gated: How b's columns pair up as `gate` and `up`, which the epilogue then reads in place of `acc`.
        fields: The `type` of an output, where that is not d's.
        params: Defaults for the numbers that a call gives.
        inputs: The range of an array's test data while tuning; by default -1 to 1.
        tuner: In place of the default one.
    """

    def __init__(
        self,
        epilogue: str,
        *,
        gated: Gated | None = None,
        fields: Mapping[str, Mapping[str, Any]] | None = None,
        params: Mapping[str, float] | None = None,
        inputs: Mapping[str, tuple[float, float]] | None = None,
        tuner: Tuner | None = None,
    ) -> None:
        self._epilogue = _epilogue.written(epilogue, gated, fields, params, inputs)
        self._tuner = None if tuner is None else checked_tuner(tuner)
        self._inputs = [array.name for array in self._epilogue.arrays if not array.is_output]
        self._defaults: dict[str, float] = {name: 1.0 for name in ("alpha", "beta") if name in self._epilogue.params}
        self._defaults |= self._epilogue.defaults
        self._slots = [[index] for index in range(len(self._epilogue.outputs))]

    @uncompiled
    def __call__(
        self,
        a: Array,
        b: Array,
        /,
        *,
        offsets: Array = None,
        math: Math = "exact",
        out: Any = None,
        out_dtype: Any = None,
        tuner: Tuner | None = None,
        **values: Any,
    ) -> Any:
        """Multiplies on the arrays' current stream. The keywords that `matmul` has too mean the same.

        Give an array for each that the epilogue reads, and a number for each param. The result is d, or a named tuple
        of d and the other outputs. `out` has the same form, but may end early, and None in it stands for a new array.
        """
        library = library_of(a)
        arguments = self._arguments(a, b, offsets, math, out, out_dtype, values)
        if watcher := library.watcher(a, b, *arguments.arrays.values(), *(arguments.scales or ())[:2]):
            raise BadInput(f"{watcher} cannot follow a Matmul; use tiletune.torch.linear, or {unwatched(watcher)}")
        outputs = _fused.run(library, arguments, self._tuner if tuner is None else tuner)
        return result_of(self._epilogue.outputs, self._slots, outputs)

    def _find_kernel(
        self,
        tuner: Tuner,
        tune: bool,
        a: Array,
        b: Array,
        /,
        *,
        offsets: Array = None,
        math: Math = "exact",
        out: Any = None,
        out_dtype: Any = None,
        **values: Any,
    ) -> Kernel:
        m = None if "m" in (*self._inputs, *self._epilogue.params) else values.pop("m", None)
        arguments = self._arguments(a, b, offsets, math, out, out_dtype, values)
        return _fused.find_kernel(tuner, tune, library_of(a), arguments, m)

    def _arguments(
        self, a: Array, b: Array, offsets: Array, math: str, out: Any, out_dtype: Any, values: dict[str, Any]
    ) -> _fused.Arguments:
        epilogue, inputs = self._epilogue, self._inputs
        arrays, params = {}, dict(self._defaults)
        scales = _scales(**{name: values.pop(name) for name in Scales._fields if name in values})
        for name, value in values.items():
            if name in inputs:
                arrays[name] = value
            elif name in epilogue.params:
                if is_array(value) and any(size != 1 for size in value.shape):
                    raise BadInput(f"{name} is a param; pass a number, or write {name}[m,n] or {name}[n] for an array")
                params[name] = number(name, value)
            elif name in epilogue.outputs:
                raise BadInput(
                    f"{name} is an output; pass its array in out, in the order {', '.join(epilogue.outputs)}"
                )
            else:
                names = ", ".join([*inputs, *epilogue.params]) or "none"
                raise BadInput(f"the epilogue has no array or param {name!r}; it has {names}")
        if len(arrays) + len(params) < len(inputs) + len(epilogue.params):
            name = next(name for name in [*inputs, *epilogue.params] if name not in arrays and name not in params)
            raise BadInput(f"the epilogue reads {name}; pass it {'an array' if name in inputs else 'a number'}")
        if out is not None:
            given = out if isinstance(out, tuple | list) else (out,)
            if len(given) > len(epilogue.outputs):
                raise mistake("out", out, f"at most an array for each of {', '.join(epilogue.outputs)}")
            arrays.update(zip(epilogue.outputs, given, strict=False))
        return _fused.Arguments(epilogue, a, b, arrays, params, offsets, math, out_dtype, scales)
