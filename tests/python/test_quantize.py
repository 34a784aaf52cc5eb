"""`quantize`, against PyTorch's own conversions. Over the stub driver, its source runs on the host."""

import pytest

import tiletune
from tiletune import BadInput, _quantize, quantize

LARGEST = {"e4m3": 448, "e5m2": 57344, "i8": 127}


@pytest.fixture(autouse=True)
def has_fp8(torch):
    if torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("fp8 needs sm_89")
    torch.manual_seed(0)


def rounded(values, codes):
    """On the host, whose division is exact."""
    return (values if codes.is_floating_point() else values.round()).to(codes.dtype).float()


@pytest.mark.parametrize(
    ("dtype", "type", "k"),
    [("bfloat16", "e4m3", 14336), ("float16", "i8", 33000), ("float32", "e5m2", 8201), ("bfloat16", "i8", 1)],
)
def test_a_row_has_the_bits_of_its_definition(torch, device, dtype, type, k):
    x = torch.randn(2, k).to(getattr(torch, dtype))
    x[1, -1] = -9
    codes, scales = quantize(x.to(device), type)
    expected = x.float().abs().amax(-1, keepdim=True) / LARGEST[type]
    assert torch.equal(scales.cpu(), expected)
    assert torch.equal(codes.float().cpu(), rounded(x / expected, codes))


@pytest.mark.parametrize("type", LARGEST)
def test_zeros_and_what_is_not_finite_stay_in_their_block(torch, device, type):
    x = torch.ones(6, 136, dtype=torch.bfloat16)
    x[:5, :128] = torch.tensor([0, 1e-39, torch.finfo(x.dtype).max, 1, 1])[:, None]
    x[3, 77], x[4, 127] = torch.nan, -torch.inf
    codes, scales = (each.float().cpu() for each in quantize(x.to(device), type, "1x128"))
    assert scales[:2, 0].tolist() == [2**-126] * 2 and not codes[0, :128].any() and codes[1].isfinite().all()
    assert scales.isnan().nonzero().tolist() == [[3, 0], [4, 0]]
    assert (codes[3:5, :128] == 0 if type == "i8" else codes[3:5, :128].isnan()).all()
    assert (codes[:, 128:] == LARGEST[type]).all() and (codes[[2, 5]] == LARGEST[type]).all()


@pytest.mark.parametrize("type", LARGEST)
def test_a_given_scale_rounds_and_saturates_every_value(torch, device, type):
    x = torch.arange(-(2**15), 2**15).short().view(torch.float16).view(-1, 256)
    scale = torch.tensor(41 / 64, device=device)  # Its reciprocal alone would miss ties.
    codes, same = quantize(x.to(device), type, "tensor", scale=scale)
    quotients = (x.float() / scale.cpu()).clamp(-LARGEST[type] - (type == "i8"), LARGEST[type])
    expected = rounded(quotients.nan_to_num() if type == "i8" else quotients, codes)
    torch.testing.assert_close(codes.float().cpu(), expected, rtol=0, atol=0, equal_nan=True)
    assert same is scale


@pytest.mark.parametrize(("shape", "block"), [((2, 3, 400), "1x128"), ((400,), "1x128"), ((1, 400), "row")])
def test_its_scales_go_straight_into_matmul(torch, device, shape, block):
    x = (torch.randn(shape) * torch.arange(400).div(64).exp2()).to(device, torch.bfloat16)
    w = (torch.randn(48, 400) / torch.arange(400).div(64).exp2()).to(device, torch.float8_e4m3fn)
    codes, scales = quantize(x, "e4m3", block)
    result, expected = tiletune.matmul(codes, w.T, scale_a=scales, out_dtype=torch.float32), x.float() @ w.float().T
    assert result.shape == expected.shape and (result - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("arrays", ["torch", "cupy"], indirect=True)
def test_a_graph_follows_its_input(arrays):
    if arrays.capture is None:
        pytest.skip("the stand-in has no graphs")
    x = arrays.put([[0.0] * 8], "float32")
    (codes, scales), replay = arrays.capture(lambda: quantize(x, "i8"))
    x[...] = arrays.put([[254.0, -2, 3, 5, 0, 0, 0, 0]], "float32")
    replay()
    assert (arrays.get(codes)[0, :4].tolist(), arrays.get(scales).tolist()) == ([127, -1, 2, 2], [[2]])


def test_a_few_problems_serve_every_count_of_rows():
    grids = {blocks: _quantize._rounded_up(blocks) for blocks in range(1, 8193)}
    assert all(blocks <= grid <= 1.25 * blocks for blocks, grid in grids.items()) and len({*grids.values()}) < 50


def test_mistakes_are_named(torch, device):
    x = torch.ones(4, 4, 8, device=device)
    assert [each.shape for each in quantize(x[:0], "i8")] == [(0, 4, 8), (0, 4, 1)]
    for arguments, scale, message in [
        ((x, "u8"), None, "one of e4m3"),
        ((x, "i8", (1, 128)), None, "one of row"),
        ((x.double(), "i8"), None, "convert it to one of float16"),
        ((x[..., :0], "i8"), None, "a k of 1 or more"),
        ((x[..., ::2], "i8"), None, "a contiguous copy"),
        ((x[:, :3], "i8"), None, "a contiguous copy"),
        ((x[0, 0].expand(2**31, 8), "i8"), None, "in parts"),
        ((x, "i8", "tensor"), None, "pass scale=, or use 'row'"),
        ((x, "i8", "tensor"), x[0, 0], "scale has shape"),
        ((x, "i8", "tensor"), x.sum().half(), "convert it to torch.float32"),
        ((x, "i8"), x.sum(), "finds its own"),
        ((x.clone().requires_grad_(), "i8"), None, "cannot follow quantize"),
        ((x.cpu().numpy(), "i8"), None, "host memory"),
    ]:
        with pytest.raises(BadInput, match=message):
            quantize(*arguments, scale=scale)
