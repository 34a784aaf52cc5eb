"""tiletune.torch.linear gives what PyTorch's functions give, however it is called."""

import importlib

import pytest

import tiletune
from tiletune import BadInput

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
ACTIVATIONS = [None, "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh"]


def rows_for(activation, width):
    return 2 * width if "glu" in str(activation) else width


@pytest.fixture
def linear(torch):
    torch.compiler.reset()
    return tiletune.torch.linear


@pytest.fixture
def native(torch):
    functions = torch.nn.functional

    def layer(x, w, b=None, *, activation=None, residual=None):
        y = functions.linear(x, w, b)
        if activation:
            y, up = y.chunk(2, -1) if "glu" in activation else (y, 1)
            name = activation.replace("swiglu", "silu").replace("geglu", "gelu")
            y = up * (functions.gelu(y, approximate="tanh") if "tanh" in name else getattr(functions, name)(y))
        return y if residual is None else y + residual

    return layer


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("has_residual", [False, True])
def test_a_call_and_its_repeat_are_one_launch_each(torch, numbers, linear, native, launches, activation, has_residual):
    for _ in range(2):
        n = rows_for(activation, 5)
        x, w, b, r = numbers(2, 3, 8), numbers(n, 8), numbers(n), numbers(2, 3, 5) if has_residual else None
        y = linear(x, w, b, activation=activation, residual=r)
        torch.testing.assert_close(y, native(x, w, b, activation=activation, residual=r))
        fused = r.data_ptr() if has_residual else 0
        assert launches.pop()[:3] == (x.data_ptr(), w.data_ptr(), fused) and not launches


def test_a_repeat_passes_the_dispatcher_by(torch, numbers, linear):
    x, w = numbers(3, 8), torch.nn.Parameter(numbers(8, 8))

    def fused(x, w):
        return linear(x, w, w[0], activation="gelu", residual=x)

    for call, name in [
        (linear, "tiletune::linear"),
        (fused, "tiletune::linear"),
        (tiletune.torch.matmul, "tiletune::matmul"),
    ]:
        tiletune.set_default_tuner(tiletune.Tuner())
        with torch.no_grad(), torch.autograd.profiler.profile() as profile:
            call(x, w), call(x, w), call(x, w)
        assert sum(event.name == name and event.cpu_parent is None for event in profile.function_events) == 1


@pytest.mark.parametrize("learning", [(0, 1, 2, 3), (0,), (1,), (2,), (3,)])
@pytest.mark.parametrize("order", ["rows", "columns"])
def test_a_repeat_has_the_gradients_of_the_first_call(torch, numbers, linear, native, learning, order):
    x, w, b, r = point = [numbers(*shape, dtype=torch.float64) / 3 for shape in [(2, 3, 4), (4, 4), (4,), (2, 3, 4)]]
    w = point[1] = w if order == "rows" else w.T
    leaves = [point[index].requires_grad_() for index in learning]

    def derivatives(y):
        first = torch.autograd.grad(y.mul_(2).square().sum(), leaves, create_graph=True)
        return y, first, torch.autograd.grad(sum(each.square().sum() for each in first), leaves)

    for ours, theirs in [
        (lambda: linear(x, w, b, residual=r), lambda: native(x, w, b, residual=r)),
        (
            lambda: tiletune.torch.matmul(x, w.T, b, "silu") + r,
            lambda: native(x, w, b, activation="silu", residual=r),
        ),
    ]:
        for _ in range(2):
            torch.testing.assert_close(derivatives(ours()), derivatives(theirs()))
    if 1 in learning:
        assert torch.autograd.grad(linear(x, w, b, residual=r).square().sum(), w)[0].stride() == w.stride()


def test_a_repeat_that_records_a_gradient_passes_the_operator_by(torch, numbers, linear):
    x, w = numbers(3, 8), torch.nn.Parameter(numbers(8, 8))
    for call in (linear, tiletune.torch.matmul):
        tiletune.set_default_tuner(tiletune.Tuner())
        _, repeat = call(x, w), call(x, w)
        assert repeat.grad_fn.name() == "_LaunchedBackward"
        x.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            repeat.sum().backward()


def test_every_shape_that_pytorch_takes(torch, numbers, linear, native):
    x, w, b = numbers(4, 8), numbers(8, 8), numbers(8)
    cases = [
        (x[0], w, b, b),
        (x, w[0], None, x[:, 0]),
        (x, w, b[0], b),
        (x, w, b[:1], numbers(2, 4, 8)),
        (x, w.T, numbers(16)[::2], numbers(8, 4).T),
        (x, w, b, x.double()),
        (numbers(4, 16)[:, ::2], numbers(8, 9)[:, 1:], None, None),
        (numbers(3, 2, 5, 8).transpose(0, 1)[:, :, 1:], w, b, x),
        (x[0].expand(4, 8), w[0].expand(8, 8), b, x[0].expand(4, 8)),
        (torch._neg_view(x), w, b, torch._neg_view(x)),
        (x[:0], w, b, x[:0]),
        (x[:, :0], w[:, :0], b, x),
    ]
    for index, (x, w, b, r) in enumerate(cases * 2):
        torch.testing.assert_close(linear(x, w, b, residual=r), native(x, w, b, residual=r), msg=f"case {index}")


def test_what_a_repeat_may_not_take_for_its_like(torch, numbers, linear):
    x, w = numbers(4, 4), numbers(4, 4)
    for _ in range(2):
        assert torch.equal(tiletune.torch.matmul(x, w), x @ w) and torch.equal(linear(x, w), x @ w.T)
        assert torch.equal(linear(x, w.T), x @ w) and torch.equal(linear(torch._neg_view(x), w), -x @ w.T)
        assert linear(x, w.clone().requires_grad_()).requires_grad
    tiletune.matmul(x, numbers(4, 4, 4))
    with pytest.raises(BadInput, match="weight"):
        linear(x, numbers(4, 4, 4).permute(2, 1, 0))


def test_host_tensors_are_left_to_pytorch():
    torch = pytest.importorskip("torch")
    x, w = torch.arange(6.0).view(2, 3), torch.ones(4, 3, requires_grad=True)
    y = tiletune.torch.linear(x, w, activation="relu", residual=torch.ones(4))
    y.sum().backward()
    assert y.tolist() == [[4] * 4, [13] * 4] and w.grad.tolist() == [[3, 5, 7]] * 4
    with pytest.raises(BadInput, match=r"math is 'tf23'.*tf32"):
        tiletune.torch.linear(x, w, math="tf23")


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "swiglu", "geglu_tanh"])
def test_derivatives_in_both_modes(torch, numbers, linear, native, activation):
    n = rows_for(activation, 5)
    point = tuple(numbers(*shape, dtype=torch.float64) / 3 + 0.01 for shape in [(2, 3, 4), (n, 4), (n,), (2, 3, 5)])
    direction = tuple(numbers(*x.shape, dtype=torch.float64) for x in point)
    forward = torch.autograd.forward_ad

    def derivatives(layer):
        def function(x, w, b, r):
            return layer(x, w, b, activation=activation, residual=r)

        def loss(*inputs):
            return function(*inputs).square().sum()

        with torch.no_grad(), forward.dual_level():
            dual = forward.unpack_dual(function(*map(forward.make_dual, point, direction))).tangent
            of_one = forward.unpack_dual(layer(forward.make_dual(point[0], direction[0]), point[1])).tangent
        leaves = [x.clone().requires_grad_() for x in point]
        first = torch.autograd.grad(loss(*leaves), leaves, create_graph=True)
        return {
            "dual": (dual, of_one),
            "backward": first,
            "twice": torch.autograd.grad(sum(each.square().sum() for each in first), leaves),
            "once": torch.autograd.grad(loss(*leaves), leaves),
            "frozen weight": torch.autograd.grad(loss(leaves[0], *point[1:]), leaves[0]),
            "vector": torch.autograd.grad(layer(leaves[0][0, 0], leaves[1]).sum(), leaves[:2]),
            "jvp": torch.func.jvp(function, point, direction),
            "grad": torch.func.grad(loss, (0, 1, 2, 3))(*point),
            "hessian": torch.func.hessian(loss, 1)(*point),
            "for each sample": torch.vmap(torch.func.grad(loss, 1), (0, None, None, 0))(*point),
        }

    torch.testing.assert_close(derivatives(linear), derivatives(native))


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_a_step_is_three_launches_and_the_gradient_lies_as_the_weight(torch, numbers, linear, launches, order):
    x, w = numbers(2, 3, 4).requires_grad_(), (numbers(5, 4) if order == "rows" else numbers(4, 5).T).requires_grad_()
    linear(x, w, activation="relu").sum().backward()
    assert len(launches) == 3 and w.grad.stride() == w.stride() and w.grad.data_ptr() == launches[-1][3]


@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_training_runs_the_activation_in_the_product(torch, numbers, linear, native, launches, activation, is_compiled):
    leaves = [(numbers(*shape) / 3).requires_grad_() for shape in [(2, 3, 4), (6, 4), (6,)]]
    ours = torch.compile(linear, backend="aot_eager", fullgraph=True, dynamic=True) if is_compiled else linear
    ys = [layer(*leaves, activation=activation) for layer in (ours, native)]
    assert [launch[3] for launch in launches] == [ys[0].data_ptr()]
    torch.testing.assert_close(*((y, torch.autograd.grad(y.square().sum(), leaves)) for y in ys))
    assert len(launches) == 3


def test_matmuls_gates_have_derivatives(torch, numbers, native):
    point = tuple(numbers(*shape, dtype=torch.float64) / 3 for shape in [(3, 4), (6, 4), (6,)])

    def ours(x, w, b):
        return tiletune.matmul(x, w.T, bias=b, activation="swiglu")

    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        expected = jacobian(lambda *given: native(*given, activation="swiglu"), (0, 1, 2))(*point)
        torch.testing.assert_close(jacobian(ours, (0, 1, 2))(*point), expected)
    report = torch.library.opcheck(torch.ops.tiletune.matmul, (point[0], point[1].T, point[2], "geglu", "exact"))
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("axes", [(0, None, None, None), (1, None, None, 2), (None, 0, None, 0), (0, 0, 1, None)])
def test_vmap(torch, numbers, linear, native, launches, axes):
    shapes = [(2, 4), (5, 4), (5,), (2, 5)]
    inputs = [
        numbers(*(s if axis is None else (*s[:axis], 3, *s[axis:]))) for s, axis in zip(shapes, axes, strict=True)
    ]
    ours, theirs = (
        torch.vmap(lambda x, w, b, r, layer=layer: layer(x, w, b, residual=r), axes)(*inputs)
        for layer in (linear, native)
    )
    assert torch.equal(ours, theirs) and len(launches) == (1 if axes[1] is None else 3)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast(torch, device, numbers, linear, native, is_compiled):
    leaves = [numbers(*shape).requires_grad_() for shape in [(3, 4), (5, 4), (5,), (3, 5)]]

    def results(layer):
        with torch.autocast(device, dtype=torch.bfloat16):
            ys = layer(*leaves[:3]), layer(*leaves[:3], residual=leaves[3]), layer(*(x.double() for x in leaves[:3]))
        return *ys, *torch.autograd.grad(sum(y.sum() for y in ys), leaves)

    linear(*(x.detach() for x in leaves[:3]))
    ours = torch.compile(linear, backend="aot_eager", fullgraph=True) if is_compiled else linear
    torch.testing.assert_close(results(ours), results(native))


def test_autocast_casts_a_parameter_once(real_gpu, torch, numbers, linear, launches):
    x, w = numbers(8, 64), torch.nn.Parameter(numbers(64, 64))
    with torch.no_grad(), torch.autocast("cuda"):
        linear(x, w)
        others = [torch.empty_like(w, dtype=torch.half) for _ in range(4)]  # They would take a freed copy's memory.
        linear(x, w)
    assert others and launches[0][1] == launches[1][1]


def test_f32_follows_pytorchs_precision(torch, numbers, linear, monkeypatch):
    x, asked, product_of = numbers(4, 4), [], tiletune._gemm.product_of
    tiletune.set_default_tuner(tiletune.Tuner())
    monkeypatch.setattr(tiletune._gemm, "product_of", lambda *given: asked.append(given[0].math) or product_of(*given))
    linear(x, x)
    torch.set_float32_matmul_precision("high")
    try:
        linear(x, x), linear(x, x, math="split"), linear(x.double(), x.double())
    finally:
        torch.set_float32_matmul_precision("highest")
    assert asked == ["exact", "tf32", "split", "exact"]


def test_one_graph_serves_every_size(torch, numbers, linear, native, launches, pretend_gpu):
    counter = importlib.import_module("torch._dynamo.testing").CompileCounterWithBackend(
        "aot_eager" if pretend_gpu else "inductor"
    )
    w, b = numbers(8, 8).requires_grad_(), numbers(8).requires_grad_()

    def block(layer, x):
        return layer(layer(x, w, b, activation="relu", residual=x), w, residual=x)

    compiled = torch.compile(lambda x: block(linear, x), backend=counter, fullgraph=True, dynamic=True)
    for rows in (3, 5, 70):
        x = numbers(2, rows, 8)
        results = [(y, *torch.autograd.grad(y.sum(), [w, b])) for y in (compiled(x), block(native, x))]
        torch.testing.assert_close(*results)
    assert counter.frame_count == 1 and len(launches) == 3 * 5


def test_reduce_overhead(real_gpu, torch, numbers, linear, native):
    w, compiled = numbers(64, 4096), torch.compile(linear, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        x = numbers(16, 4096)
        assert torch.equal(compiled(x, w, activation="relu"), native(x, w, activation="relu"))


def test_flops_are_counted(torch, numbers, linear, native):
    x, w = numbers(2, 3, 4).requires_grad_(), numbers(5, 4).requires_grad_()
    for layer in (native, linear, lambda x, w: tiletune.torch.matmul(x, w.T)):
        layer(x, w).sum().backward()
        with importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False) as counter:
            layer(x, w).sum().backward()
            layer(x.detach(), w.detach())
        assert counter.get_total_flops() == 4 * 2 * 6 * 5 * 4
    with importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False) as counter:
        linear(x, w[:4], activation="swiglu"), linear(x.detach(), w[:4].detach(), activation="swiglu")
    assert counter.get_total_flops() == 2 * 2 * 6 * 4 * 4


def test_a_trace_holds_the_product(torch, numbers, linear):
    x, other = numbers(4, 4), numbers(4, 4)
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x: linear(x, x, residual=x)})()
    module(x)
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    traces = [torch.jit.trace(module, x), torch.fx.symbolic_trace(module), torch.export.export(module, (x,)).module()]
    for trace in [*traces, make_fx(module)(x), make_fx(module, pre_dispatch=True)(x)]:
        assert torch.equal(trace(other), other @ other.T + other)


@pytest.mark.parametrize(("count", "activation"), [(2, None), (3, None), (4, "relu"), (5, None), (5, "swiglu")])
def test_the_operator_keeps_pytorchs_rules(torch, numbers, linear, count, activation):
    n = rows_for(activation, 5)
    x, w, b, r = (numbers(*shape).requires_grad_() for shape in [(2, 3, 4), (n, 4), (n,), (2, 3, 5)])
    report = torch.library.opcheck(torch.ops.tiletune.linear, (x, w, b, activation, r)[:count])
    assert set(report.values()) == {"SUCCESS"}


def test_tuning_states_the_problem_that_a_call_launches(torch, device, numbers, linear, pretend_gpu):
    if not pretend_gpu:
        pytest.skip("looks into the stand-in for the tuner")
    x, w, b, tuner = numbers(2, 3, 8), numbers(16, 8).requires_grad_(), numbers(16), tiletune.Tuner()
    tuner.tune(tiletune.matmul, x, w.T, m=(1, 8192))
    tuner.tune(tiletune.torch.matmul, x[0, 0], w.T, b, "relu", m=64)
    with torch.autocast(device, dtype=torch.bfloat16):
        tuner.tune(linear, x, w, b, residual=numbers(2, 3, 16, dtype=torch.bfloat16))
    stated = [[keys[key] for key in ("m", "n", "type", "layout", "bias", "add_c")] for keys in tuner._native.tuned]
    assert stated == [
        [(1, 8192), 16, "float32", "rcr", False, False],
        [(64, 64), 16, "float32", "rcr", True, False],
        [6, 16, "bfloat16", "rcr", True, True],
    ]


def test_a_size_in_a_tuned_range_is_no_miss(real_gpu, torch, numbers, linear, tmp_path):
    x, w = numbers(37, 256, dtype=torch.half), numbers(128, 256, dtype=torch.half)
    tiletune.Tuner(tmp_path / "range.db", budget_s=1).tune(tiletune.matmul, x[:1], w.T, m=(1, 64))
    assert tiletune.Tuner(tmp_path / "range.db", on_miss="fail").best(linear, x, w).origin == "measured"


def test_mistakes(torch, numbers, linear):
    x, best = numbers(4, 4), tiletune.Tuner().best
    linear(x, x)
    for call, cause in [
        (lambda: linear([[1.0]], x), "input is a list"),
        (lambda: linear(x, None), "weight is a NoneType"),
        (lambda: linear(x.to_sparse(), x), "input is sparse"),
        (lambda: linear(x, x[:, :3]), r"input has shape \(4, 4\) and weight \(4, 3\)"),
        (lambda: linear(x, x, x[0, :3]), r"bias has shape \(3,\)"),
        (lambda: linear(x, x.half()), "weight holds torch.float16.*autocast"),
        (lambda: linear(x, x.to("meta")), "weight is on meta"),
        (lambda: linear(x.int(), x.int()), "int32 are not supported"),
        (lambda: linear(x, x, activation="rleu"), "activation is 'rleu'.*relu, gelu"),
        (lambda: linear(x, x, activation=["relu"]), "activation is"),
        (lambda: linear(x, x[:3], activation="swiglu"), "weight has 3 rows"),
        (lambda: linear(x, x, residual=1.0), "residual is a float"),
        (lambda: linear(x, x, math="tf23"), "tf32"),
        (lambda: best(linear, x, x, m=(8, 1)), r"m is \(8, 1\)"),
        (lambda: best(linear, x, x, m=(0, 8)), "m is"),
        (lambda: best(linear, x, x, m=2.5), "m is 2.5"),
        (lambda: best(linear, x.T, x, m=(1, 8)), "strides depend on it"),
    ]:
        with pytest.raises(BadInput, match=cause):
            call()
