"""Matmul, and matmul's gates and experts. The differential test has their layouts and types."""

import copy
import pickle

import numpy as np
import pytest

import tiletune
from tiletune import BadInput, Matmul

on_gpu_arrays = pytest.mark.parametrize("arrays", ["torch", "cupy"], indirect=True)


def whole(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype("float32")


def test_a_layer_with_leading_axes_is_one_launch(torch, numbers, launches):
    fused = Matmul("d.out = scale*gelu(acc + bias[n]) + residual[m,n]")
    x, w, b, r = (numbers(*shape, dtype=torch.bfloat16) for shape in [(3, 40, 64), (72, 64), (72,), (3, 40, 72)])
    for scale in (0.5, 2):
        expected = scale * torch.nn.functional.gelu(x.float() @ w.float().T + b) + r
        torch.testing.assert_close(fused(x, w.T, bias=b, residual=r, scale=scale), expected.bfloat16())
    assert len(launches) == 2


@on_gpu_arrays
def test_several_outputs_are_a_named_tuple_with_d_first(arrays):
    fused = Matmul("pre.out = acc; on.out = acc > 0 ? 1 : 0; d.out = relu(pre.out)", fields={"on": {"type": "u8"}})
    a, b = whole(5, 8), whole(8, 6)
    pre = arrays.put(np.zeros((5, 6), "float64"))
    for each in (fused, copy.deepcopy(fused), pickle.loads(pickle.dumps(fused))):
        result = each(arrays.put(a), arrays.put(b), out=(None, pre))
        assert result._fields == ("d", "pre", "on") and result.pre is pre and arrays.get(result.on).dtype == "uint8"
        np.testing.assert_array_equal([*map(arrays.get, result)], [np.maximum(a @ b, 0), a @ b, a @ b > 0])


@on_gpu_arrays
def test_each_matmul_keeps_its_own_defaults(arrays):
    a, text = arrays.put(np.ones((2, 2), "float32")), "d.out = alpha*min(acc*s, limit)"
    two, three = (Matmul(text, params={"s": s, "limit": 5}) for s in (2, 3))
    results = [two(a, a), three(a, a), three(a, a, limit=np.inf), two(a, a, alpha=-1, s=1), two(a, a)]
    assert [arrays.get(each)[0, 0] for each in results] == [4, 5, 6, -2, 4]


def test_operands_broadcast_along_leading_axes(torch, numbers, launches):
    fused = Matmul("d.out = acc*row[m] + position[m,n]*keep[m,n]")
    x, keep = numbers(3, 5, 8), numbers(3, 5, 8) > 0
    for w, row, position, count in [
        (numbers(8, 8), numbers(3, 5), numbers(3, 5, 8), 1),
        (numbers(8, 8), numbers(5), numbers(5, 8), 1),
        (numbers(3, 8, 8), numbers(3, 5), numbers(1, 5, 8), 3),
    ]:
        launches.clear()
        y = fused(x, w, row=row, position=position, keep=keep)
        assert torch.equal(y, x @ w * row[..., None] + position * keep) and len(launches) == count


def test_one_launch_of_several_may_not_overwrite_what_the_next_reads(torch, numbers):
    fused = Matmul("d.out = acc*row[m] + r[m,n]")
    a, row, memory = numbers(2, 4, 4), numbers(2, 4), numbers(3, 4, 4)
    with pytest.raises(BadInput, match="out overlaps r"):
        fused(a, a, row=row, r=memory[:2], out=memory[1:])
    expected = a @ a * row[..., None] + memory[:2]
    assert torch.equal(fused(a, a, row=row, r=memory[:2], out=memory[:2]), expected)


@pytest.mark.parametrize("gated", [None, "halves", "interleaved"])
def test_experts_with_gates_and_a_bias_each(torch, device, numbers, launches, gated):
    x, experts, bias = numbers(20, 8), numbers(4, 12, 8), numbers(4, 12)
    ends = torch.tensor([0, 3, 3, 17, 18], dtype=torch.int32, device=device)[1:]
    out = torch.full((20, 6), 7.0, device=device)
    tiletune.matmul(x, experts.mT, offsets=ends, bias=bias, activation="swiglu", gated=gated, out=out)
    sums = torch.cat([rows @ w.T + b for rows, w, b in zip(x[:18].split([3, 0, 14, 1]), experts, bias, strict=True)])
    gate, up = (sums[:, ::2], sums[:, 1::2]) if gated == "interleaved" else sums.chunk(2, 1)
    torch.testing.assert_close(out[:18], torch.nn.functional.silu(gate) * up)
    assert (out[18:] == 7).all() and len(launches) == 1


def test_a_graph_follows_its_routing(cupy):
    a, b, ends = cupy.array(whole(9, 8)), cupy.array(whole(2, 8, 4)), cupy.array([4, 9], "int32")
    fused = Matmul("twice.out = 2*acc; d.out = acc")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = fused(a, b, offsets=ends)
        graph = stream.end_capture()
        for first in (4, 0, 9):
            ends[...] = cupy.array([first, 9], "int32")
            graph.launch(stream)
            stream.synchronize()
            expected = np.concatenate(
                [whole(9, 8)[:first] @ whole(2, 8, 4)[0], whole(9, 8)[first:] @ whole(2, 8, 4)[1]]
            )
            np.testing.assert_array_equal([*map(cupy.asnumpy, result)], [expected, 2 * expected])


def test_tuning_states_the_problem_as_a_workload_would(torch, device, numbers, pretend_gpu):
    if not pretend_gpu:
        pytest.skip("looks into the stand-in for the tuner")
    x, w, tuner = numbers(2, 3, 8), numbers(16, 8).requires_grad_(), tiletune.Tuner()
    fused = Matmul("d.out = s*acc + r[m,n] + wide[m,n] + bias[n]")
    operands = {"r": numbers(2, 3, 16), "wide": numbers(2, 3, 32)[..., :16], "bias": numbers(16).double()}
    tuner.tune(fused, x, w.T, **operands, s=3, m=(1, 8192))
    ends = torch.zeros(4, dtype=torch.int32, device=device)
    tuner.tune(tiletune.matmul, x[0], numbers(4, 16, 8).mT, offsets=ends, bias=numbers(4, 16), m=(8, 64))
    assert [[keys[key] for key in ("m", "experts", "params", "fields")] for keys in tuner._native.tuned] == [
        [(1, 8192), 0, {"s": 3}, {"wide": {"ld": 32, "stride": None}, "bias": {"type": "f64"}}],
        [(8, 64), 4, {}, {}],
    ]


def test_a_size_in_a_tuned_range_is_no_miss(real_gpu, torch, numbers, tmp_path):
    fused = Matmul("d.out = relu(acc)*s + r[m,n]")
    x, w, r = (numbers(*shape, dtype=torch.half) for shape in [(37, 256), (128, 256), (37, 128)])
    tiletune.Tuner(tmp_path / "range.db", budget_s=1).tune(fused, x[:1], w.T, r=r[:1], s=2, m=(1, 64))
    y = fused(x, w.T, r=r, s=0.5, tuner=tiletune.Tuner(tmp_path / "range.db", on_miss="fail"))
    assert torch.equal(y, (x @ w.T).relu() * 0.5 + r)


def test_mistakes_in_the_constructor():
    for arguments, cause in [
        ({"epilogue": None}, "epilogue is None"),
        ({"epilogue": ""}, "epilogue is ''"),
        ({"epilogue": "d.out = gleu(acc)"}, "gelu"),
        ({"epilogue": "d.out = gate*up"}, "set gated"),
        ({"gated": True}, "gated is True"),
        ({"gated": "half"}, "halves"),
        ({"fields": {"r": {"ld": 8}}}, "tells its own strides"),
        ({"fields": {"r": {"type": "int32"}}}, "one of u8, f16"),
        ({"fields": {"q": {"type": "u8"}}}, "'q'"),
        ({"params": {"t": 1}}, "'t'"),
        ({"params": {"s": "1"}}, "a real number"),
        ({"inputs": {"r": (1, 0)}}, "lesser first"),
        ({"tuner": "a.db"}, "tuner is"),
    ]:
        with pytest.raises(BadInput, match=cause):
            Matmul(**{"epilogue": "d.out = s*acc + r[m,n]"} | arguments)


def test_mistakes_in_a_call(torch, device, numbers):
    fused, matmul = Matmul("p.out = acc; d.out = s*acc + r[m,n]"), tiletune.matmul
    x, experts, ends = numbers(4, 4), numbers(2, 4, 4), torch.tensor([1, 4], dtype=torch.int32, device=device)
    for call, cause in [
        (lambda: fused(x, x, s=1), "reads r; pass it an array"),
        (lambda: fused(x, x, r=x), "reads s; pass it a number"),
        (lambda: fused(x, x, r=x, s=1, t=2), "no array or param 't'; it has r, s"),
        (lambda: fused(x, x, r=x, s=1, p=x), "p is an output"),
        (lambda: fused(x, x, r=None, s=1), "r is a NoneType"),
        (lambda: fused(x, x, r=x, s=x), "s is a param; pass a number, or write s"),
        (lambda: fused(x, x, r=x[0], s=1), r"r has shape \(4,\)"),
        (lambda: fused(x, x, r=x[:1], s=1), r"r has shape \(1, 4\)"),
        (lambda: fused(x, x, r=x.T, s=1), "one of r and the result"),
        (lambda: fused(x, x, r=x.int(), s=1), "r holds torch.int32"),
        (lambda: fused(x, x, r=torch._neg_view(x), s=1), "r is a lazily negated"),
        (lambda: fused(x, x, r=x.new_zeros(17, dtype=torch.uint8)[1:].view(4, 4), s=1), "starts between"),
        (lambda: fused(x, x, r=x.clone().requires_grad_(), s=1), "autograd"),
        (lambda: fused(x, x, r=x, s=1, out=(None, x > 0)), r"out\[1\] holds torch.bool"),
        (lambda: fused(x, x, r=x, s=1, out=(None, None, x)), "at most an array for each of d, p"),
        (lambda: fused(x, x, r=x, s=1, math=[]), "math is"),
        (lambda: Matmul("d.out = acc*r[n]", fields={"r": {"type": "f16"}})(x, x, r=x[0]), "which fields gives"),
        (lambda: Matmul("d.out = acc*r[m]")(x, x, r=x[:, 0]), "r is not contiguous"),
        (lambda: Matmul("d.out = acc*r[e,n]")(x, x, r=x), "pass offsets"),
        (lambda: matmul(x, x[:, :3], activation="swiglu"), "as many columns of up"),
        (lambda: matmul(x, x, gated="halves"), "nothing combines gate and up"),
        (lambda: matmul(x, x, offsets=ends), r"\(experts, k, n\)"),
        (lambda: matmul(x, experts, offsets=ends.long()), "convert it to int32"),
        (lambda: matmul(x, experts, offsets=ends[:1]), r"offsets has shape \(1,\)"),
        (lambda: matmul(x, experts, offsets=ends.repeat(2)[::2]), "offsets is not contiguous"),
        (lambda: matmul(x, experts, offsets=[1, 4]), "offsets is a list"),
        (lambda: matmul(x, experts, offsets=ends, bias=x), r"bias has shape \(4, 4\)"),
        (lambda: matmul(x, experts.clone().requires_grad_(), offsets=ends), "cannot follow a product with offsets"),
    ]:
        with pytest.raises(BadInput, match=cause):
            call()
