"""Quantised products, against their dequantised inputs in float64."""

import pytest

import tiletune
from tiletune import BadInput, matmul, pack


@pytest.fixture(autouse=True)
def has_fp8(torch):
    if torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("fp8 needs sm_89")


@pytest.fixture
def numbers(torch, device):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randn(*shape, device=device).to(dtype)


def assert_near(result, expected, share=0.01):
    assert result.shape == expected.shape
    assert (result.double() - expected).abs().max() <= share * expected.abs().max()


def spread(scales, block, like):
    for axis, size in zip((-2, -1), block, strict=True):
        scales = scales.repeat_interleave(size, axis).narrow(axis, 0, like.shape[axis])
    return scales.double()


@pytest.mark.parametrize("m", [1, 70])
def test_fp8_takes_its_blocks_from_the_scales_shapes(torch, numbers, m):
    x, w = numbers(m, 400).to(torch.float8_e4m3fn), numbers(200, 400).to(torch.float8_e5m2)
    for sx, block_a, sw, block_b in [
        (numbers(()), None, numbers(1), None),
        (numbers(m, 1), (1, 400), numbers(200, 1), (1, 400)),
        (numbers(m, 4), (1, 128), numbers(2, 4), (128, 128)),
        (numbers(4, m).T, (1, 128), numbers(4, 200).T, (1, 128)),
    ]:
        a = x.double() * (spread(sx, block_a, x) if block_a else sx)
        b = w.double() * (spread(sw, block_b, w) if block_b else sw)
        assert_near(matmul(x, w.T, scale_a=sx, scale_b=sw.t(), out_dtype=torch.bfloat16), a @ b.T)


def test_a_block_that_is_no_power_of_two_can_be_stated(torch, numbers):
    x, w = (numbers(rows, 768).to(torch.float8_e4m3fn) for rows in (8, 100))
    sw = numbers(2, 2)
    result = matmul(x, w.T, scale_b=sw.T, block_b=(384, 96), out_dtype=torch.float32)
    assert_near(result, x.double() @ (w.double() * spread(sw, (96, 384), w)).T)


def test_int8_sums_are_exact(torch, numbers):
    x, w = ((numbers(*shape) * 50).clamp(-128, 127).to(torch.int8) for shape in [(2, 9, 256), (48, 256)])
    sums = x.double() @ w.double().T
    assert torch.equal(matmul(x, w.T, out_dtype=torch.float32).double(), sums)
    sx, sw = numbers(2, 9, 1), numbers(48)
    fused = tiletune.Matmul("d.out = relu(acc) + bias[n]")
    result = fused(x, w.T, scale_a=sx, scale_b=sw, bias=sw, out_dtype=torch.float32)
    assert_near(result, (sums * sx * sw).relu() + sw, 1e-6)


def test_fp8_experts_have_their_own_scales(torch, numbers):
    x, w = numbers(30, 256).to(torch.float8_e4m3fn), numbers(3, 256, 256).to(torch.float8_e4m3fn)
    ends = torch.tensor([7, 7, 30], dtype=torch.int32, device=x.device)
    for sw, block in [(numbers(3, 2, 2), (128, 128)), (numbers(3, 256, 1), (1, 256)), (numbers(3, 1, 1), (256, 256))]:
        weights = w.double() * spread(sw, block, w)
        expected = torch.cat([x[:7].double() @ weights[0].T, x[7:].double() @ weights[2].T])
        assert_near(matmul(x, w.mT, scale_b=sw.mT, offsets=ends, out_dtype=torch.float16), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_packed_weights_are_what_they_dequantize_to(torch, numbers, dtype):
    x, w = (numbers(*shape, dtype=getattr(torch, dtype)) for shape in [(2, 5, 192), (40, 192)])

    def any_bits(*shape, dtype=torch.int32):
        return (
            torch.randint(0, 256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype).to(x.device)
        )

    gptq = {"qweight": any_bits(24, 40), "qzeros": any_bits(3, 5), "scales": numbers(3, 40, dtype=torch.float16)}
    fp4, exponents = any_bits(40, 96, dtype=torch.uint8), any_bits(40, 12, dtype=torch.uint8) % 4
    for weight in [
        pack("int4", weight=w),
        pack("fp8", weight=w),
        pack("gptq", g_idx=torch.randperm(192).to(x.device) // 64, **gptq),
        pack("mxfp4", blocks=fp4, scales=exponents[:, :6] + 125),
        pack("nvfp4", weight=fp4, weight_scale=exponents + 50, weight_scale_2=numbers(())),
    ]:
        assert_near(matmul(x, weight.T, bias=w[:, 0].clone()), x.double() @ weight.dequantize().double().T + w[:, 0])


def test_a_gpu_packs_what_the_host_does(torch, numbers, monkeypatch):
    words, w = torch.randint(-(2**31), 2**31, (27, 40), dtype=torch.int32), numbers(2, 20, 200, dtype=torch.float16)
    gptq = {
        "qweight": words[:24],
        "qzeros": words[24:, :5],
        "scales": w[0, :3, :40],
        "g_idx": torch.randperm(192) // 64,
    }
    for format, tensors in [("gptq", gptq), ("int4", {"weight": w}), ("fp8", {"weight": w})]:
        expected = pack(format, **{name: each.cpu().numpy() for name, each in tensors.items()})
        with monkeypatch.context() as patch:
            patch.setattr(tiletune._rounding, "_WEIGHTS_AT_ONCE", 1500)
            weight = pack(format, **{name: each.to(w.device) for name, each in tensors.items()})
        assert weight.codes.device == w.device and weight.codes.tolist() == expected.codes.tolist()
        assert weight.dequantize().tolist() == expected.dequantize().tolist()


def test_packed_experts_are_gated(torch, numbers):
    x, weight = numbers(20, 128, dtype=torch.bfloat16), pack("int4", weight=numbers(2, 64, 128, dtype=torch.bfloat16))
    ends = torch.tensor([3, 20], dtype=torch.int32, device=x.device)
    first, second = weight.dequantize().double()
    gate, up = torch.cat([x[:3].double() @ first.T, x[3:].double() @ second.T]).chunk(2, 1)
    assert_near(matmul(x, weight.mT, offsets=ends, activation="swiglu"), torch.nn.functional.silu(gate) * up, 0.02)


def test_mistakes_are_named(torch, numbers):
    x, w = numbers(8, 256), numbers(24, 256)
    x8, w8, weight = x.to(torch.float8_e4m3fn), w.to(torch.float8_e4m3fn).T, pack("int4", weight=w)
    half = {"out_dtype": torch.float16}
    for a, b, options, message in [
        (x8, w8, {}, "pass out_dtype"),
        (x8, w8, half | {"scale_a": numbers(7, 1)}, "no power of two cuts 8 into the 7 blocks of scale_a"),
        (x8, w8, half | {"scale_a": numbers(8, 4)}, "a multiple of 128"),
        (x8, w8, half | {"scale_b": numbers(2, 1), "block_b": (64, 24)}, "a scale for each block"),
        (x8, w8, half | {"scale_a": numbers(1), "scale_b": numbers(1).half()}, "differ in type"),
        (x8, w8, half | {"scale_a": numbers(1).double()}, "scale_a holds"),
        (x8, w8, half | {"block_a": (1, 128)}, "scale_a too"),
        (x8, torch.stack([w8, w8]), half | {"scale_a": numbers(1)}, "serve one product"),
        (x.half(), w8, {"scale_b": numbers(1)}, "make b with tiletune.pack"),
        (x8, w8, half | {"scale_b": numbers(1, 2)}, "blocks of 12 or of 16; pass block_b"),
        (x, w.T, {"scale_a": numbers(1)}, "is not quantised"),
        (x, weight.T, {}, "packed weights go with 16 bits"),
        (x.half(), weight, {}, "pass its .T"),
        (x.half(), weight.T, {"scale_b": numbers(1)}, "bring their own scales"),
        (x.half().requires_grad_(), weight.T, {}, "cannot follow a product with packed weights"),
    ]:
        with pytest.raises(BadInput, match=message):
            matmul(a, b, **options)
