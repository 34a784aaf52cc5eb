"""Random calls of quantize, against its definition in NumPy, and of products with weights that `pack` rounds."""

import numpy as np
from cases import Placed, assert_within, generator

import tiletune

LARGEST = {"e4m3": 448, "e5m2": 57344, "i8": 127}
FRACTION_BITS_AND_LEAST_EXPONENT = {"e4m3": (3, -6), "e5m2": (2, -14)}


def rounded(values, type):
    """To the nearest of the type's values, saturating."""
    if type == "i8":
        return np.rint(np.nan_to_num(values)).clip(-128, 127)
    fraction_bits, least_exponent = FRACTION_BITS_AND_LEAST_EXPONENT[type]
    values = values.clip(-LARGEST[type], LARGEST[type])
    step = np.exp2(np.maximum(np.frexp(values)[1] - 1.0, least_exponent) - fraction_bits)
    return np.rint(values / step) * step


def quantized(x, type, block):
    """The values of the codes, and the scales."""
    x, length = x.astype("float32"), 128 if block == "1x128" else x.shape[-1]
    largest = np.maximum.reduceat(np.abs(x), range(0, x.shape[-1], length), -1)
    scales = np.where(np.isfinite(largest), np.maximum(largest / np.float32(LARGEST[type]), 2**-126), np.nan)
    return rounded(x / scales.repeat(length, -1)[..., : x.shape[-1]], type), scales


def values_of(arrays, codes):
    return arrays.get(codes.float() if hasattr(codes, "float") else codes)


@generator
def activations(case):
    dtype = case.pick(*(name for name in case.arrays.types if name != "float64"))
    type = case.pick(*LARGEST) if "bfloat16" in case.arrays.types else "i8"  # CuPy has no fp8.
    block, is_dense = case.pick("row", "1x128", "1x128", "tensor"), case.chance(0.6)
    # Each size of a team is a binary, so most rows come in two sizes.
    k = case.extent(40000) if case.chance(0.1) else case.pick(case.between(65, 128), case.between(2049, 4096))
    k += -k % 8 * is_dense
    shape = (case.extent(max(1, 12000 // k)), k)
    values = case.random.normal(size=shape) * np.exp2(case.random.integers(-12, 12, (shape[0], 1)))
    values[case.random.random(shape[0]) < 0.1] = 0
    layout = (8, (k + case.pick(0, 8), 1)) if is_dense else case.layout(shape)
    x = Placed(case.arrays, values, dtype, layout)
    case.notes.append(f"{dtype} into {type}, by {block}, {x}")

    if block == "tensor":
        scale = np.float32(np.exp2(case.random.uniform(-10, 4)))
        codes, scales = tiletune.quantize(x.array, type, block, scale=case.arrays.put([scale], "float32"))
        expected = rounded(x.values.astype("float32") / scale, type), np.array([scale])
    else:
        codes, scales = tiletune.quantize(x.array, type, block)
        expected = quantized(x.values, type, block)
    assert_within("the scales", case.arrays.get(scales), expected[1], 0)
    assert_within("the codes", values_of(case.arrays, codes), expected[0], 0)
    x.assert_unchanged("x")


@generator
def rounded_weights(case):
    if not case.arrays.has_fp8:
        return
    dtype, format = case.pick(*(name for name in case.arrays.types if "16" in name)), case.pick("int4", "fp8")
    m, n, k = case.extent(300), case.extent(300), 8 * case.extent(100)
    x = Placed(case.arrays, case.random.uniform(-1, 1, (m, k)), dtype, (0, (k + case.pick(0, 8), 1)))
    values = case.random.normal(size=(n, k)) * np.exp2(case.random.integers(-4, 2, (n, 1)))
    weight = Placed(case.arrays, values, dtype, case.layout((n, k), case.pick(-1, -2)))
    case.notes.append(f"{format} beside {dtype}; x: {x}; weight: {weight}")

    packed = tiletune.pack(format, weight=weight.array)
    stored = case.arrays.get(packed.dequantize()).astype(float)
    if format == "fp8":
        codes, scales = quantized(weight.values, "e4m3", "row")
        assert_within("the weight", stored, (codes * scales).astype("float32"), 0)
    else:
        largest = np.maximum.reduceat(np.abs(weight.values), range(0, k, 128), -1).repeat(128, -1)[:, :k]
        assert_within("the weight", stored, weight.values, 1.01 * largest / 14)
    case.note_kernel(tiletune.matmul, x.array, packed.T)
    result = case.arrays.get(tiletune.matmul(x.array, packed.T, tuner=case.tuner)).astype(float)
    # Each weight is rounded to x's type, and so is the result.
    epsilon = 2**-10 if dtype == "float16" else 2**-7
    assert_within("the result", result, x.values @ stored.T, epsilon * (np.abs(x.values) @ np.abs(stored.T)) + 2**-24)


# Their kernels are slow to compile, so they get a half and a quarter of the cases.
activations.cost, rounded_weights.cost = 2, 4
