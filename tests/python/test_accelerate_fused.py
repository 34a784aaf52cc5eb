"""What accelerate fuses: activations, gated MLPs and experts. Times are scripted, so that the verdicts are known."""

import copy
import importlib
import io
import pickle

import pytest

import tiletune

nn = pytest.importorskip("torch.nn")
functional = nn.functional

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


class Gated(nn.Module):
    def __init__(self, function=None, bias=False):
        super().__init__()
        self.w1, self.w3, self.w2 = nn.Linear(8, 12, bias), nn.Linear(8, 12, bias), nn.Linear(12, 8)
        self.function = function or nn.SiLU()

    def forward(self, x):
        return self.w2(self.w3(x) * self.function(self.w1(x)))


class Chunked(nn.Module):
    def __init__(self):
        super().__init__()
        self.both, self.down, self.dropout = nn.Linear(8, 24), nn.Linear(12, 8), nn.Dropout(0)

    def forward(self, hidden):
        gate, up = self.both(hidden).chunk(2, dim=-1)
        return self.dropout(self.down(functional.gelu(gate) * up))


MODELS = {
    "swiglu": (Gated, ["w1+w3+swiglu"]),
    "biases": (lambda: Gated(nn.GELU("tanh"), True), ["w1+w3+geglu_tanh"]),
    "chunked": (Chunked, ["both+geglu"]),
    "gelu": (lambda: nn.Sequential(nn.Linear(8, 12), nn.GELU(), nn.Linear(12, 8)), ["0+gelu"]),
    "pairs": (
        lambda: nn.Sequential(nn.Linear(8, 12), nn.ReLU(True), nn.Linear(12, 8), nn.SiLU()),
        ["0+relu", "2+silu"],
    ),
}


def fused_in(report, mode):
    won = [span for span in report.spans if (span.kind, span.mode, span.runs) == ("fused", mode, "tiletune")]
    return sorted({name for span in won for name in span.layers})


@pytest.fixture
def named_launches(monkeypatch, launches):
    """The outputs of each epilogue that is launched by name."""
    heard, run = [], tiletune._fused.run
    monkeypatch.setattr(tiletune._fused, "run", lambda *given: heard.append(given[1].epilogue.outputs) or run(*given))
    return heard


@pytest.mark.parametrize("name", MODELS)
def test_a_block_is_one_launch_forward_and_backward(torch, device, numbers, accelerate, count, launches, name):
    make, blocks = MODELS[name]
    model = make().to(device)
    plain = copy.deepcopy(model)
    report = accelerate(model, train=True)
    assert fused_in(report, "inference") == fused_in(report, "training") == blocks
    assert [count(model, tokens) for tokens in (4, 4, 12)] == [2, 2, 0]
    with torch.device(device):
        assert count(model) == 2

    x = numbers(2, 3, 8).requires_grad_()

    def derivatives(model, twice=False):
        leaves = [x, *model.parameters()]
        y = model(x).add_(1) if name != "pairs" else model(x)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=twice)
        return torch.autograd.grad(sum(each.square().sum() for each in first), leaves) if twice else (y, first)

    launches.clear()
    torch.testing.assert_close(derivatives(model), derivatives(plain))
    assert len(launches) == 6
    torch.testing.assert_close(derivatives(model, True), derivatives(plain, True), rtol=1e-4, atol=1e-4)


def test_the_slope_is_in_the_last_layers_backward_product(torch, device, numbers, accelerate, named_launches):
    model = Gated().to(device)
    model.w3.requires_grad_(False)
    plain, x = copy.deepcopy(model), numbers(5, 8)
    with torch.autocast(device, dtype=torch.bfloat16):
        accelerate(model, train=True)
        named_launches.clear()
        losses = [each(x).sum() for each in (model, plain)]
    sum(losses).backward()
    assert named_launches == [("d", "x", "u"), ("d", "for_up")] and model.w3.weight.grad is None
    torch.testing.assert_close(model.w1.weight.grad, plain.w1.weight.grad, rtol=0.03, atol=0.03)


def test_every_launch_was_tuned(torch, device, numbers, accelerate, pretend_gpu, monkeypatch):
    if not pretend_gpu:
        pytest.skip("looks into the stand-in for the tuner")
    model, tuner, asked = Gated(bias=True).to(device), tiletune.Tuner(), []
    accelerate(model, (2, 32), train=True, tuner=tuner)
    gemm = tuner._native.gemm
    monkeypatch.setattr(
        tuner._native, "gemm", lambda problem, *rest: asked.append(problem.keys) or gemm(problem, *rest)
    )
    tuner._calls.clear()
    model(numbers(32, 8).requires_grad_()).mul(2).sum().backward()
    with torch.no_grad():
        model(numbers(32, 8))
    tuned = [keys | {"m": 32} if keys["m"] == (2, 32) else keys for keys in tuner._native.tuned]
    assert len(asked) == 7 and [keys for keys in asked if keys not in tuned] == []


def test_a_block_runs_fused_only_where_that_is_faster(device, accelerate, script, count, monkeypatch):
    model = Gated().to(device)
    contests, timing = (importlib.import_module(f"tiletune.torch.{name}") for name in ("_fused_contests", "_timing"))
    script(lambda tokens: 5)
    times = lambda self, call, tokens: [timing.Time(5 if tokens > 16 else 50, 1), timing.Time(10, 1)]  # noqa: E731
    monkeypatch.setattr(contests.BlockContest, "_race", times, raising=False)
    assert "w1+w3+swiglu: 8 -> 24, swiglu -> 8, float32, inference" in str(accelerate(model))
    assert [count(model, tokens) for tokens in (4, 20, 40)] == [3, 2, 0]
    accelerate(model, (1, 16))
    assert type(model) is Gated and count(model) == 3


@pytest.mark.parametrize("train", [False, True])
def test_a_trace_passes_its_own_check(torch, device, numbers, accelerate, launches, train):
    model, x = Gated().to(device), numbers(4, 8)
    expected = model(x)
    accelerate(model, train=train)
    traced = torch.jit.trace(model, x)
    launches.clear()  # The check also calls the model itself.
    torch.testing.assert_close(traced(x), expected)
    assert not launches


def test_an_interrupt_leaves_gate_and_up_apart(device, accelerate, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = Gated().to(device)
    monkeypatch.setattr(importlib.import_module("tiletune.torch._fused_contests").BlockContest, "tune", interrupt)
    with pytest.raises(KeyboardInterrupt):
        accelerate(model)
    assert all(each.untyped_storage().nbytes() == each.nbytes for each in model.parameters())


def test_a_forward_that_deceives_the_tracer_is_found_out(torch, device, accelerate):
    class Doubled(Gated):
        def forward(self, x):
            return super().forward(2 * x if isinstance(x, torch.Tensor) else x)

    report = accelerate(Doubled().to(device))
    assert [span.reason for span in report.spans if span.kind == "fused"] == ["results differ"]


def test_what_only_resembles_a_block_is_not_fused(torch, device, accelerate):
    def module(forward):
        return type("Variant", (Gated,), {"forward": forward})()

    def under(context):
        def forward(self, x):
            with context():
                hidden = self.function(self.w1(x)) * self.w3(x)
            return self.w2(hidden)

        return module(forward)

    def keeping(self, x):
        self.hidden = self.function(self.w1(x))
        return self.hidden

    flat, log = Gated(), []
    listing = module(lambda self, x: self.log.append(y := self.function(self.w1(x))) or y)
    listing.log = log
    models = [
        flat,
        listing,
        module(keeping),
        under(torch.no_grad),
        under(torch.enable_grad),
        under(lambda: torch.autocast(device, enabled=False)),
        Gated(nn.ReLU6()),
        Gated(nn.PReLU()),
        Gated(lambda x: functional.silu(x).clamp(max=100)),
        module(lambda self, x: self.w2(self.function(self.w1(x)) * self.w3(x)) + x),
        module(lambda self, x: self.w2(self.function(self.w1(x)) * self.w3(x.neg()))),
        module(lambda self, x: self.function(y := self.w1(x)) * y),
        module(lambda self, x: (self.function(y := self.w1(x)), y)),
        module(lambda self, x: self.function(self.w1(x)) if self.training else self.w1(x)),
        module(lambda self, x: self.function(self.w1(x)) if len(x) > 4 else self.w1(x)),
        module(lambda self, x, scale=None: self.function(self.w1(x))),
    ]
    model = nn.ModuleList(models).to(device)
    flat.w1.weight.data = torch.zeros(2, 12, 8, device=device)[1]
    report = accelerate(model)
    assert all(span.kind == "linear" for span in report.spans) and not log
    assert report.unfused == {"0.w1+w3+swiglu": "the weight of its gate or up is part of another tensor"}
    assert "0.w1+w3+swiglu: not fused, since" in str(report)


def test_gate_and_up_keep_their_state_through_copies_and_moves(torch, device, accelerate, count):
    model = Gated(bias=True).to(device)
    state, parameters = copy.deepcopy(model.state_dict()), list(model.parameters())
    accelerate(model)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert all(after is before for after, before in zip(model.parameters(), parameters, strict=True))
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for clone in (copy.deepcopy(model), torch.load(file, weights_only=False), pickle.loads(pickle.dumps(model))):
        assert count(clone) == 2
    for clone in (copy.deepcopy(model), model.double().float()):
        clone.load_state_dict({key: 2 * value for key, value in state.items()})
        assert count(clone) == 2
    model.load_state_dict(state, assign=True)
    assert count(model) == 3
    tiletune.torch.restore(model)
    assert type(model) is Gated and vars(model).keys() == vars(Gated()).keys()


def test_gate_and_up_are_joined_only_while_they_run_fused(device, accelerate, script):
    model = Gated(bias=True).to(device)
    are_apart = lambda: all(each.untyped_storage().nbytes() == each.nbytes for each in model.parameters())  # noqa: E731
    accelerate(model)
    assert not are_apart()
    tiletune.torch.restore(model)
    assert are_apart()
    script(lambda tokens: 20)
    accelerate(model)
    assert are_apart()


def test_later_changes_to_its_children_are_obeyed(torch, device, numbers, accelerate, count):
    model = nn.Sequential(Gated(), nn.Linear(8, 8), nn.ReLU()).to(device)
    accelerate(model)
    block = model[0]
    for child in (block.w3, block.function):
        with child.register_forward_hook(lambda module, inputs, y: y + 1):
            assert count(model) == 4
    with nn.modules.module.register_module_forward_hook(lambda module, inputs, y: y + 1):
        assert count(model) == 4
    assert count(model) == 3 and count(model[:2]) == 3 and count(model, 4, lambda x: model(input=x)) == 3
    assert count(model, 4, torch.fx.symbolic_trace(model)) == 0
    assert count(model, 4, torch.export.export(model, (numbers(4, 8),)).module()) == 0
    block.function = nn.Tanh()
    assert count(model.append(nn.Tanh())) == 4


@pytest.mark.parametrize("name", ["weight", "bias"])
def test_a_repeated_call_takes_gate_and_up_only_while_they_adjoin(device, accelerate, count, monkeypatch, name):
    model = Gated(bias=True).to(device)
    accelerate(model)
    assert count(model) == 2
    with monkeypatch.context() as patch:
        patch.delattr("tiletune.torch._joining.joined")  # A view of both costs more than the launch.
        assert count(model) == 2
    up = getattr(model.w3, name)
    up.data = up.data * 3 + 1
    assert count(model) == 3


class Switched(Gated):
    is_on = True

    def forward(self, x):
        return super().forward(x) if self.is_on and not hasattr(self, "bypass") else self.w2(self.w3(x))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(
    ("child", "name", "value"), [("", "is_on", False), ("", "bypass", None), ("function", "approximate", "tanh")]
)
def test_later_changes_to_its_settings_are_obeyed(torch, device, accelerate, count, compiles, child, name, value):
    model = Switched(nn.GELU()).to(device)
    accelerate(model)
    model = pickle.loads(pickle.dumps(model))
    run = torch.compile(model, backend="aot_eager", fullgraph=True) if compiles else model
    model.unread = 1
    assert count(model, 4, run) == 2
    setattr(model.get_submodule(child), name, value)
    assert count(model, 4, run) == (3 if child else 2)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("layer", ["w1", "w3"])
def test_a_weight_that_changes_before_the_backward_pass_is_noticed(torch, device, numbers, accelerate, layer, frozen):
    model, x = Gated().to(device).requires_grad_(not frozen), numbers(4, 8).requires_grad_()
    accelerate(model, train=True)
    y = model(x)
    with torch.no_grad():
        model.get_submodule(layer).weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(y.sum(), x)


@pytest.mark.parametrize("name", ["linear", "matmul", *MODELS])
def test_gradients_may_be_batched(torch, device, numbers, accelerate, name):
    model = (MODELS[name][0]() if name in MODELS else nn.Linear(8, 12, False)).to(device)
    plain, x = copy.deepcopy(model), numbers(2, 2, 8)
    accelerate(model, train=True)
    run = (lambda x: tiletune.torch.matmul(x, model.weight.T)) if name == "matmul" else model
    torch.testing.assert_close(*(torch.autograd.functional.jacobian(f, x, vectorize=True) for f in (run, plain)))


def test_a_new_layer_of_an_accelerated_class_is_plain(device, accelerate, count):
    layer = nn.Linear(8, 12).to(device)
    accelerate(layer)
    assert count(layer) == 1 and count(type(layer)(8, 12, device=device)) == 0


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_blocks(torch, device, numbers, accelerate, count, dynamic):
    model = nn.Sequential(Gated(bias=True), nn.Linear(8, 8), nn.GELU()).to(device)
    plain = copy.deepcopy(model)
    accelerate(model, train=True)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    assert [count(model, tokens, compiled) for tokens in (3, 12)] == [3, 0]
    model[0].w3.weight.data = 2 * model[0].w3.weight.data
    assert count(model, 3, compiled) == 4
    plain.load_state_dict(model.state_dict())
    x = numbers(3, 8)
    torch.testing.assert_close(*(torch.autograd.grad(m(x).sum(), [*m.parameters()]) for m in (compiled, plain)))


@pytest.fixture(params=["Qwen3Moe", "Mixtral"])
def mixture(request, torch, device):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"intermediate_size": 24, "moe_intermediate_size": 24, "num_local_experts": 6, "num_experts_per_tok": 2}
    config = getattr(transformers, request.param + "Config")(**sizes, vocab_size=32, initializer_range=0.3)
    torch.manual_seed(0)
    return getattr(transformers, request.param + "Model")(config).to(device).eval()


def test_experts_are_two_launches(torch, device, mixture, accelerate, named_launches):
    plain = copy.deepcopy(mixture)
    report = accelerate(mixture, (2, 16), train=True)
    assert "2 of 6 experts, 16 -> 48, swiglu -> 16, float32" in str(report) and "2 of 2 layers of" in str(report)
    compiled = torch.compile(mixture, backend="aot_eager", fullgraph=True)
    for run, tokens, expected in [(mixture, 7, 4), (mixture, 12, 0), (copy.deepcopy(mixture), 7, 4), (compiled, 7, 4)]:
        x = torch.randint(32, (1, tokens), device=device)
        named_launches.clear()
        with torch.no_grad():
            torch.testing.assert_close(run(x).last_hidden_state, plain(x).last_hidden_state, rtol=1e-4, atol=1e-4)
        assert len(named_launches) == expected
    mixture(x).last_hidden_state.sum().backward()
    assert len(named_launches) == 4 and mixture.layers[0].mlp.experts.down_proj.grad is not None


def test_rows_of_another_ranks_experts_add_nothing(torch, device, numbers, mixture, accelerate, launches):
    experts = mixture.layers[0].mlp.experts
    x, shares = numbers(3, 16), numbers(3, 2)
    chosen = torch.tensor([[6, 0], [5, 2], [6, 6]], device=device)
    with torch.no_grad():
        expected = experts(x, chosen.clamp(max=5), shares * (chosen < 6))
        accelerate(experts)
        torch.testing.assert_close(experts(x, chosen, shares), expected, rtol=1e-4, atol=1e-4)
    assert len(launches) == 2


def test_other_experts_are_named(torch, mixture, accelerate):
    first, second = (layer.mlp.experts for layer in mixture.layers)
    first.act_fn, second.is_concatenated = nn.Tanh(), False
    reasons = [*accelerate(mixture, 4).unfused.values()]
    assert "neither SiLU nor GELU" in reasons[0] and "another layout" in reasons[1]


def test_experts_with_another_forward_or_a_hooked_activation_are_left_alone(
    torch, mixture, accelerate, numbers, launches
):
    first, second = (layer.mlp.experts for layer in mixture.layers)

    class Clamped(type(first)):
        def forward(self, hidden_states, top_k_index, top_k_weights):
            return super().forward(hidden_states.clamp(-7, 7), top_k_index, top_k_weights)

    first.__class__ = Clamped
    assert accelerate(mixture, 4).unfused == {"layers.0.mlp.experts": "it has a forward of its own"}
    with torch.no_grad(), second.act_fn.register_forward_hook(lambda module, given, result: 0 * result):
        assert not mixture.layers[1].mlp(numbers(1, 4, 16)).any() and not launches
