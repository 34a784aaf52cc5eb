"""Whatever a tensor means beyond its memory gives the right value, or BadInput."""

import importlib

import pytest

import tiletune
from tiletune import BadInput

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
DOUBLE = tiletune.Stencil("u.next = 2*u")
SUM = tiletune.Stencil("u.next = u + v")
ACTIVATIONS = [None, "relu", "gelu", "gelu_tanh", "silu"]


@pytest.fixture
def operator(torch):
    return importlib.import_module("tiletune.torch").matmul


@pytest.fixture(params=["tiletune.matmul", "tiletune.torch.matmul", "torch.ops"])
def layer(request, torch, operator):
    return {
        "tiletune.matmul": lambda x, w, b=None, activation=None: tiletune.matmul(x, w, bias=b, activation=activation),
        "tiletune.torch.matmul": operator,
        "torch.ops": lambda x, w, b=None, activation=None: torch.ops.tiletune.matmul(x, w, b, activation, "exact"),
    }[request.param]


def native_layer(torch, x, w, b, activation):
    y, functions = x @ w + b, torch.nn.functional
    if activation == "gelu_tanh":
        return functions.gelu(y, approximate="tanh")
    return getattr(functions, activation)(y) if activation else y


def lazy_view(torch, x):
    kind = type("Lazy", (torch.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: NotImplemented)})
    return torch.Tensor._make_wrapper_subclass(kind, x.shape, x.stride(), 128, device=x.device)


def with_own_functions(torch, x):
    def function(kind, *call):
        return torch.Tensor.__torch_function__.__func__(kind, *call)

    return x.as_subclass(type("Scaled", (torch.Tensor,), {"__torch_function__": classmethod(function)}))


def freed_view(torch, x):
    view = x.new_empty(2**20)[-x.numel() :].view(x.shape)
    view.untyped_storage().resize_(0)
    return view


def fake(torch, x):
    return importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode().from_tensor(x)


NOT_THEIR_MEMORY = {
    "negated": (lambda torch, x: torch._neg_view(x), "negated"),
    "conjugated": (lambda torch, x: torch.complex(x, x).conj(), "complex64"),
    "wrapper": (lazy_view, "Lazy"),
    "own functions": (with_own_functions, "Scaled"),
    "freed": (freed_view, "no memory"),
    "zeros": (lambda torch, x: torch._efficientzerotensor(x.shape, device=x.device), "no memory"),
    "functional": (lambda torch, x: torch._to_functional_tensor(x), "no memory"),
    "fake": (fake, "FakeTensor"),
    "meta": (lambda torch, x: x.to("meta"), "meta"),
    "named": (lambda torch, x: x.refine_names("rows", "columns"), "named axes"),
    "coo": (lambda torch, x: x.to_sparse(), "to_dense"),
    "csr": (lambda torch, x: x.to_sparse_csr(), "to_dense"),
    "quantised": (lambda torch, x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8), "qint8"),
    "nested": (lambda torch, x: torch.nested.nested_tensor([x[0], x[1, :2]]), "nested"),
    "jagged": (lambda torch, x: torch.nested.nested_tensor([x[0], x[1, :2]], layout=torch.jagged), "Nested"),
}


@pytest.mark.parametrize("kind", NOT_THEIR_MEMORY)
def test_a_tensor_that_is_not_its_memory_is_refused_everywhere(torch, numbers, kind):
    make, cause = NOT_THEIR_MEMORY[kind]
    x = numbers(4, 4)
    odd = make(torch, x)
    calls = [
        lambda: tiletune.matmul(odd, odd),
        lambda: tiletune.matmul(x, odd),
        lambda: tiletune.matmul(x, x, c=odd),
        lambda: tiletune.matmul(x, x, out=odd),
        lambda: tiletune.Tuner().best(tiletune.matmul, x, odd),
        lambda: DOUBLE(u=odd),
        lambda: DOUBLE(u=x, out=odd),
        lambda: SUM(u=x, v=odd),
    ]
    for call in calls:
        with pytest.raises(BadInput, match=cause):
            call()
    with pytest.raises(BadInput, match="bias"):
        tiletune.matmul(x, x, bias=odd)


def test_the_operator_resolves_what_is_lazy(torch, numbers, operator):
    x, w = numbers(4, 4), numbers(4, 4)
    assert torch.equal(operator(torch._neg_view(x), w), -x @ w)
    assert torch.equal(operator(torch._efficientzerotensor(4, 4, device=x.device), w), 0 * w)
    with pytest.raises(BadInput, match="a is sparse"):
        operator(x.to_sparse(), w)


def test_tensors_that_are_their_memory_serve(torch, numbers):
    x = numbers(4, 4)
    with torch.inference_mode():
        inference = x.clone()
    plain = type("Plain", (torch.Tensor,), {})
    same = [torch.nn.Parameter(x, requires_grad=False), x.as_subclass(plain), inference, x._lazy_clone()]
    for tensor in same:
        assert torch.equal(tiletune.matmul(tensor, tensor), x @ x)
        assert torch.equal(DOUBLE(u=tensor), 2 * x)
        assert torch.equal(SUM(u=x.T, v=tensor), x.T + x)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_derivatives_in_both_modes(torch, numbers, layer, activation):
    point = tuple(numbers(*shape, dtype=torch.float64) / 3 + 0.01 for shape in [(2, 3, 4), (4, 4), (4,)])
    direction = tuple(numbers(*x.shape, dtype=torch.float64) for x in point)
    forward = torch.autograd.forward_ad

    def derivatives(function):
        with torch.no_grad(), forward.dual_level():
            dual = forward.unpack_dual(function(*map(forward.make_dual, point, direction))).tangent
        leaves = [x.clone().requires_grad_() for x in point]
        return {
            "dual": dual,
            "backward": torch.autograd.grad(function(*leaves).sum(), leaves),
            "jvp": torch.func.jvp(function, point, direction),
            "grad": torch.func.grad(lambda *x: function(*x).sum(), (0, 1, 2))(*point),
            "hessian": torch.func.hessian(lambda b: function(*point[:2], b).square().sum())(point[2]),
        }

    expected = derivatives(lambda *x: native_layer(torch, *x, activation))
    torch.testing.assert_close(derivatives(lambda *x: layer(*x, activation)), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("axes", [(0, None, None), (1, None, None), (None, 0, None), (0, 0, 1)])
def test_vmap(torch, numbers, layer, axes):
    shapes = [(4, 4), (4, 4), (4,)]
    inputs = [
        numbers(*(s if axis is None else (*s[:axis], 3, *s[axis:]))) for s, axis in zip(shapes, axes, strict=True)
    ]
    assert torch.equal(torch.vmap(layer, axes)(*inputs), torch.vmap(lambda x, w, b: x @ w + b, axes)(*inputs))


def tracers(torch):
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx

    def export(function, x):
        module = type("Model", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
        return torch.export.export(module(), (x,)).module()

    return {
        "jit.trace": lambda function, x: torch.jit.trace(function, (x,)),
        "make_fx": lambda function, x: make_fx(function)(x),
        "make_fx before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
        "make_fx on fakes": lambda function, x: make_fx(function, tracing_mode="fake")(x),
        "export": export,
    }


def test_a_trace_holds_the_product(torch, numbers, layer):
    x, other = numbers(4, 4), numbers(4, 4)
    for name, trace in tracers(torch).items():
        assert torch.equal(trace(lambda x: layer(x, x) + 1, x)(other), other @ other + 1), name


def test_what_no_operator_can_carry_is_refused_while_it_is_watched(torch, numbers):
    x, forward = numbers(4, 4), torch.autograd.forward_ad

    def with_a_tangent(function, x):
        with forward.dual_level():
            function(forward.make_dual(x, x))

    watchers = tracers(torch) | {
        "dual": with_a_tangent,
        "autograd": lambda function, x: function(x.clone().requires_grad_()),
        "jvp": lambda function, x: torch.func.jvp(function, (x,), (x,)),
        "vmap": lambda function, x: torch.vmap(function)(x[None]),
        "functionalize": lambda function, x: torch.func.functionalize(function)(x),
    }
    calls = [
        lambda u: DOUBLE(u=u),
        lambda u: DOUBLE(u=x, out=u),
        lambda u: tiletune.matmul(u, x, alpha=2),
        lambda u: tiletune.matmul(x, x, c=u),
        lambda u: tiletune.matmul(x, x, out=u),
        lambda u: tiletune.matmul(x, x, alpha=u.sum()),
    ]
    for name, watch in watchers.items():
        for index, call in enumerate(calls):
            with pytest.raises(BadInput, match="cannot follow"):
                watch(call, x)
                pytest.fail(f"{name} passed call {index}")


def test_modes_that_only_look_on_change_nothing(torch, numbers):
    x = numbers(4, 4)
    counter = importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False)
    for mode in (counter, torch.device(x.device), torch.autograd.forward_ad.dual_level()):
        with mode:
            results = DOUBLE(u=x), tiletune.matmul(x, x, alpha=2)
        torch.testing.assert_close(results, (2 * x, 2 * x @ x))


def test_autocast_casts_only_mixed_types_and_only_for_the_torch_function(torch, device, numbers, operator):
    x, w, bias = numbers(4, 4, dtype=torch.bfloat16), numbers(4, 4).requires_grad_(), numbers(4)
    with torch.autocast(device, dtype=torch.bfloat16):
        y = operator(x, w, bias, None, "tf32")
        torch.testing.assert_close(y, torch.addmm(bias, x, w))
        assert operator(w.double(), w.double()).dtype == torch.float64
        assert operator(w, w, bias).dtype == torch.float32
        assert operator(x, x, bias).dtype == torch.bfloat16
        assert tiletune.matmul(w, w).dtype == tiletune.matmul(w.detach(), w.detach()).dtype == torch.float32
    y.sum().backward()
    assert torch.equal(w.grad, x.float().sum(0)[:, None].expand(4, 4))


def test_compiled_code_may_call_every_entry_point(torch, numbers, operator):
    x, other = numbers(4, 4), numbers(4, 4)
    compiled = torch.compile(
        lambda x: DOUBLE(u=tiletune.matmul(x + 1, x, alpha=2)) + operator(x, x), backend="aot_eager"
    )
    for u in (x, other):
        assert torch.equal(compiled(u), 4 * (u + 1) @ u + u @ u)


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_gradients_lie_as_their_operands_do(torch, numbers, layer, order):
    x, w = ((numbers(*shape) if order == "rows" else numbers(*shape[::-1]).T) for shape in [(3, 4), (4, 5)])
    leaves = [x.requires_grad_(), w.requires_grad_()]
    gradients = torch.autograd.grad(layer(x, w).square().sum(), leaves)
    torch.testing.assert_close(gradients, torch.autograd.grad((x @ w).square().sum(), leaves))
    assert [each.stride() for each in gradients] == [x.stride(), w.stride()]


def test_a_checkpoint_holds_an_activation(torch, numbers):
    checkpoint = importlib.import_module("torch.utils.checkpoint").checkpoint
    a, b = (numbers(4, 4).requires_grad_() for _ in range(2))
    for _ in range(2):
        ours = checkpoint(tiletune.torch.matmul, a, b, None, "relu", use_reentrant=False)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), (a, b)) for y in (ours, (a @ b).relu())))


@pytest.mark.parametrize("learning", [0, 1, 2])
@pytest.mark.parametrize("shapes", [((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((3, 4), (2, 4, 5)), ((2, 3, 4), (4,))])
def test_only_what_a_gradient_needs_is_kept(torch, numbers, shapes, learning):
    a, b, bias = operands = [*(numbers(*shape) for shape in shapes), numbers(5 if len(shapes[1]) > 1 else 1)]
    operands[learning].requires_grad_()
    expected = torch.autograd.grad((a @ b + bias).square().sum(), operands[learning])
    kept = []
    for _ in range(2):
        with torch.autograd.graph.saved_tensors_hooks(lambda x: (kept.append(x.data_ptr()), x)[1], lambda x: x):
            y = tiletune.torch.matmul(a, b, bias)
        torch.testing.assert_close(torch.autograd.grad(y.square().sum(), operands[learning]), expected)
    assert kept == 2 * [[b.data_ptr()], [a.data_ptr()], []][learning]


def test_the_operator_keeps_pytorchs_rules(torch, numbers, operator):
    inputs = [numbers(*shape).requires_grad_() for shape in [(2, 4, 4), (4, 4), (4,)]]
    assert set(torch.library.opcheck(torch.ops.tiletune.matmul, (*inputs, "relu", "exact")).values()) == {"SUCCESS"}
