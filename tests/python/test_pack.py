"""Each checkpoint format, written here by its own definition. None of this needs a GPU."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from tiletune import BadInput, pack

N, K = 40, 160
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6], "float32")


def codes_below(limit, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape)


def scales_of(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape).astype("float16")


def words(codes, bits, axis, order=range(8)):
    """Packs along an axis, with the first code lowest."""
    codes = np.moveaxis(codes, axis, -1)
    grouped = codes.reshape(*codes.shape[:-1], -1, 32 // bits)
    total = sum(grouped[..., source] << bits * place for place, source in zip(range(32 // bits), order, strict=False))
    return np.moveaxis(total.astype("uint32").view("int32"), -1, axis)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("format", "offset"), [("gptq", 1), ("gptq_v2", 0)])
def test_gptq_with_activation_order(format, offset, bits):
    q, z, s = codes_below(1 << bits, K, N), codes_below(1 << bits, 5, N), scales_of(5, N)
    g_idx = np.random.default_rng(1).permutation(np.arange(K) // 32).astype("int32")
    stored = words((z - offset) % (1 << bits), bits, 1)
    weight = pack(format, qweight=words(q, bits, 0), qzeros=stored, scales=s, g_idx=g_idx)
    assert weight.shape == (N, K) and weight.T.shape == (K, N)
    np.testing.assert_array_equal(weight.T.dequantize(), (q - z[g_idx]) * s[g_idx].astype("float32"))


@pytest.mark.parametrize("group", [112, 128])
def test_groups_that_the_shapes_leave_open_are_not_guessed(group):
    q, z, s = codes_below(16, 448, N), codes_below(16, 4, N), scales_of(4, N)
    tensors, g_idx = {"qweight": words(q, 4, 0), "qzeros": words(z, 4, 1), "scales": s}, np.arange(448) // group
    weight = pack("gptq_v2", g_idx=g_idx, **tensors)
    np.testing.assert_array_equal(weight.T.dequantize(), (q - z[g_idx]) * s[g_idx].astype("float32"))
    with pytest.raises(BadInput, match="groups of 112 or of 128; pass g_idx"):
        pack("gptq_v2", **tensors)


@pytest.mark.parametrize(("shape", "block"), [((), (N, K)), ((N, 1), (1, K)), ((2, 3), (32, 64))])
def test_an_fp8_checkpoint_keeps_its_codes_and_scales(shape, block):
    q, s = codes_below(127, N, K).astype("uint8"), np.random.default_rng(0).uniform(1, 2, shape).astype("float32")
    values = np.where(q < 8, q / 512, (1 + q % 8 / 8) * np.exp2(q // 8 - 7.0)).astype("float32")
    each = np.atleast_2d(s).repeat(block[0], 0).repeat(block[1], 1)[:N, :K]
    for name in ("weight_scale", "weight_scale_inv"):
        weight = pack("fp8", weight=q, weight_block_size=block if shape == (2, 3) else None, **{name: np.array(s)})
        np.testing.assert_array_equal(weight.dequantize(), values * each)


def test_fp8_blocks_that_the_shapes_leave_open_are_not_guessed():
    tensors = {"weight": np.full((384, 16), 56, "uint8"), "weight_scale": np.array([[1.0], [2.0]])}  # 56 stands for 1.
    with pytest.raises(BadInput, match="blocks of 192 or of 256; pass weight_block_size"):
        pack("fp8", **tensors)
    assert pack("fp8", weight_block_size=(192, 16), **tensors).dequantize()[:, 0].tolist() == [1] * 192 + [2] * 192
    with pytest.raises(BadInput, match="one for each 128 x 16"):
        pack("fp8", weight_block_size=(128, 16), **tensors)


def test_a_packed_weight_moves_but_keeps_its_types():
    torch = pytest.importorskip("torch")
    weight = pack("int4", weight=torch.randn(16, 128))
    assert weight.to("cpu").dequantize().equal(weight.dequantize())
    for other in (torch.bfloat16, torch.zeros(1)):
        with pytest.raises(BadInput, match="keeps its types"):
            weight.to(other)
    with pytest.raises(BadInput, match="PyTorch's tensors"):
        pack("int4", weight=np.ones((16, 128))).to("cpu")


def test_awq_with_experts():
    q, z, s = codes_below(16, 3, K, N), codes_below(16, 3, 2, N), scales_of(3, 2, N)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    weight = pack("awq", qweight=words(q, 4, 2, order), qzeros=words(z, 4, 2, order), scales=s)
    np.testing.assert_array_equal(weight.mT.dequantize(), (q - z.repeat(80, 1)) * s.repeat(80, 1).astype("float32"))


@pytest.mark.parametrize("bits", [4, 8])
def test_compressed_tensors_with_a_short_last_group(bits):
    q, z, s = codes_below(1 << bits, N, K), codes_below(1 << bits, N, 3), scales_of(N, 3)
    tensors = {"weight_packed": words(q, bits, 1), "weight_scale": s, "weight_shape": np.array([N, K])}
    for zeros, point in ((None, 1 << bits - 1), (words(z, bits, 0), z.repeat(64, 1)[:, :K])):
        weight = pack("compressed-tensors", weight_zero_point=zeros, **tensors)
        np.testing.assert_array_equal(weight.dequantize(), (q - point) * s.repeat(64, 1)[:, :K].astype("float32"))


def test_the_four_bit_floats():
    q = codes_below(16, 2, N, K)
    pairs = (q[..., ::2] | q[..., 1::2] << 4).astype("uint8")
    exponents = (codes_below(20, 2, N, 5) + 117).astype("uint8")
    weight = pack("mxfp4", blocks=pairs.reshape(2, N, 5, 16), scales=exponents)
    np.testing.assert_array_equal(weight.dequantize(), E2M1[q] * np.exp2(exponents - 127.0).repeat(32, 2))

    eighths = codes_below(8, 2, N, 10)
    scales, expected = (0x38 + eighths).astype("uint8"), E2M1[q] * (1 + eighths / 8).repeat(16, 2)
    factors = np.array([2, 4], "float32")
    times = pack("nvfp4", weight=pairs, weight_scale=scales, weight_scale_2=factors)
    over = pack("nvfp4", weight_packed=pairs, weight_scale=scales, weight_global_scale=factors[:1])
    np.testing.assert_array_equal(times.dequantize(), expected * factors[:, None, None])
    np.testing.assert_array_equal(over.dequantize(), expected / 2)


def test_a_plain_weight_is_rounded_to_nearest():
    torch = pytest.importorskip("torch")
    weight = torch.randn(N, K, generator=torch.manual_seed(0)).bfloat16()
    weight[3] = 0
    weight[4, :5] = torch.tensor([448, 17, 19, -0.0029296875, 2**-10])
    scales = (weight.float().abs().amax(1, keepdim=True) / 448).where(weight.any(1, keepdim=True), 1)
    expected = (weight / scales).to(torch.float8_e4m3fn).float() * scales
    torch.testing.assert_close(pack("fp8", weight=weight).dequantize(), expected, rtol=0, atol=0)

    int4 = pack("int4", weight=weight)
    assert int4.scales.dtype == torch.bfloat16 and int4.scales.shape == (N, 2)
    steps = int4.scales.float().repeat_interleave(128, 1)[:, :K]
    assert ((int4.dequantize() - weight).abs() <= 0.5001 * steps).all() and (steps[:3] < 0.7).all()


def stated_tensor(name, type, rows, columns, fill=None):
    """As checkpoint_test.cpp fills it."""
    dtype = np.dtype({"i32": "int32", "i64": "int64", "f16": "float16", "f32": "float32", "u8": "uint8"}[type])
    count = rows * columns
    if name.endswith("g_idx"):
        return np.arange(count) * fill % count // 32
    if name == "weight_shape":
        return np.full(count, fill)
    at = np.arange(count * dtype.itemsize) + count
    return (at * at % 251 if fill is None else 0 * at + fill).astype("uint8").view(dtype).reshape(rows, columns)


def checkpoint_hash(case):
    weight = pack(case["format"], **{name: stated_tensor(name, *form) for name, form in case["tensors"].items()})
    factor = np.float32(1) if weight.tensor_scale is None else weight.tensor_scale
    parts = weight.codes, weight.scales, weight.zeros, weight.k_order, factor
    data = b"".join(part.tobytes() for part in parts if part is not None)
    return f"{functools.reduce(lambda fnv, byte: (fnv ^ byte) * 0x100000001B3 % 2**64, data, 0xCBF29CE484222325):016x}"


def test_it_gives_the_bytes_that_the_cpp_test_expects():
    cases = json.loads((Path(__file__).parents[1] / "problems/gemm/checkpoints.json").read_text())
    assert [checkpoint_hash(case) for case in cases] == [case["hash"] for case in cases] != []


def test_tensors_that_do_not_belong_together_are_refused():
    good = {"qweight": np.zeros((16, 8), "int32"), "qzeros": np.zeros((2, 1), "int32"), "scales": scales_of(2, 8)}
    for format, change, message in [
        ("gguf", {}, "one of gptq"),
        ("gptq", {"qzeros": None}, "it takes qweight, qzeros, scales, g_idx"),
        ("gptq", {"qweight": np.zeros((16, 8))}, "pass int32"),
        ("gptq", {"qweight": np.zeros((16, 16), "int32")}, "2 bits for each weight"),
        ("gptq", {"scales": scales_of(2, 7)}, "the weight needs"),
        ("gptq", {"scales": scales_of(4, 8)}, "the zero points come to"),
        ("gptq", {"scales": scales_of(16, 8)}, "multiples of 16"),
        ("gptq", {"g_idx": np.zeros(128, "int32")}, "each group 64 times"),
        ("gptq", {"qweight": [1]}, "qweight is a list"),
    ]:
        with pytest.raises(BadInput, match=message):
            pack(format, **good | change)
    pairs, scales = np.zeros((8, 8), "uint8"), np.zeros((8, 1), "uint8")
    with pytest.raises(BadInput, match="weight_global_scale is 0"):
        pack("nvfp4", weight_packed=pairs, weight_scale=scales, weight_global_scale=np.zeros(1))
    with pytest.raises(BadInput, match="not all finite"):
        pack("int4", weight=np.full((2, 2), np.inf))
