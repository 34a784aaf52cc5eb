"""accelerate and restore. Times are scripted, so that the verdicts are known."""

import copy
import gc
import importlib
import io
import weakref

import pytest

import tiletune
from tiletune import BadInput

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def model(torch, device):
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8, bias=False), nn.Linear(8, 16)).to(device)


def test_each_span_runs_its_winner(accelerate, model, count, capsys):
    report = accelerate(model)
    assert [count(model, tokens) for tokens in (0, 1, 2, 8, 8, 9, 16, 17, 32, 33)] == [0, 0, 3, 3, 3, 0, 0, 3, 3, 0]
    assert str(report).splitlines()[:7] == [
        "* (2): 8 -> 16 + bias, float32, inference",
        "          tokens  tiletune us  torch us  speed-up  runs",
        "               1         20.0      10.0    0.50 x  torch (faster)",
        "          2 to 8          5.0      10.0    2.00 x  tiletune",
        "         9 to 16         20.0      10.0    0.50 x  torch (faster)",
        "        17 to 32          5.0      10.0    2.00 x  tiletune",
        "",
    ]
    assert report.spans[0].layers == ("0", "3") and str(report).endswith("runs in 3 of 3 linear layers")
    assert "[2/2] 16 -> 8, float32" in capsys.readouterr().err


def test_a_verdict_needs_a_gain_and_no_loss(torch):
    verdict = importlib.import_module("tiletune.torch._contest").why_not_faster
    time = importlib.import_module("tiletune.torch._timing").Time
    theirs = [time(10, 18), time(20, 18)]
    assert verdict([time(9, 12), time(20, 12)], theirs) == ""
    assert verdict([time(10, 12), time(19.9, 12)], theirs) == "as fast"
    assert verdict([time(11, 12), time(20, 12)], theirs) == "faster"
    assert verdict([time(11, 12), time(10, 12)], theirs) == "faster at some size"
    assert verdict([time(5, 40), time(10, 40)], theirs) == "less host time"


def test_a_layer_that_never_wins_is_left_as_it_is(torch, accelerate, script, model):
    accelerate(model)
    script(lambda tokens: 10)
    accelerate(model)
    assert type(model[0]) is torch.nn.Linear and vars(model[0]).keys() == vars(torch.nn.Linear(1, 1)).keys()


def test_with_real_times_and_no_side_effect(torch, model, count):
    heard = []
    model[0].register_forward_hook(lambda *_: heard.append("forward"))
    model[0].weight.register_hook(lambda _: heard.append("gradient"))
    state, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        report = tiletune.torch.accelerate(model, (3, 12), train=True)
    assert [(span.mode, span.tokens) for span in report.spans[:4]] == [
        (mode, tokens) for mode in ("inference", "training") for tokens in [(3, 8), (9, 12)]
    ]
    assert all(span.tiletune_us > 0 and span.torch_us > 0 for span in report.spans)
    assert not heard and model[0].weight.grad is None and torch.equal(random, torch.get_rng_state())
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    winners = [
        span for span in report.spans if (span.mode, span.tokens, span.runs) == ("inference", (3, 8), "tiletune")
    ]
    assert count(model) == sum(len(span.layers) for span in winners)


@pytest.mark.parametrize("wrong_rows", [1, 13])
def test_a_wrong_result_is_never_run(accelerate, script, model, count, monkeypatch, wrong_rows):
    layers = importlib.import_module("tiletune.torch._layers")
    routed = layers.routed

    def faulty(*arguments):
        y = routed(*arguments)
        return y + 0.01 if y is not None and y.shape == (wrong_rows, 8) else y

    monkeypatch.setattr(layers, "routed", faulty)
    script(lambda tokens: 5)
    report = accelerate(model)
    refused = [(span.layers, span.tokens) for span in report.spans if span.reason == "results differ"]
    assert refused == [(("2",), (1, 32) if wrong_rows == 1 else (9, 16))] and count(model, wrong_rows) == 2


def test_it_survives_copies_and_moves(torch, device, accelerate, model, count):
    model[3].weight = model[0].weight
    keys = list(model.state_dict())
    accelerate(model)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for clone in (copy.deepcopy(model), torch.load(file, weights_only=False)):
        assert list(clone.state_dict()) == keys and clone[3].weight is clone[0].weight is not model[0].weight
        clone.load_state_dict({key: 2 * value for key, value in model.state_dict().items()}, assign=True)
        assert isinstance(clone[0], torch.nn.Linear) and count(clone) == 3
    x = torch.ones(4, 8, device=device)
    assert count(model.double(), x.double()) == 0 and count(model.float()) == 3
    assert model.to("meta")(x.to("meta")).shape == (4, 16)


def test_on_the_host_and_back(real_gpu, torch, accelerate, model, count):
    accelerate(model)
    assert count(model.cpu(), torch.ones(4, 8)) == 0 and count(model.cuda()) == 3


def test_hooks_pruning_and_parametrizations_go_on_working(torch, numbers, accelerate, model, count):
    model[0].register_forward_hook(lambda module, inputs, y: 2 * y)
    accelerate(model)
    assert count(model) == 3
    torch.nn.utils.parametrizations.weight_norm(model[2])
    assert count(model) == 2
    x = numbers(4, 8)
    with torch.no_grad():
        importlib.import_module("torch.nn.utils.prune").l1_unstructured(model[3], "weight", 1.0)
        assert torch.equal(model(x), model[3].bias.expand(4, 16))


def test_restore_leaves_no_trace_and_no_cycle_holds_the_weights(torch, device, accelerate, count):
    layer = torch.nn.Linear(8, 8, device=device)
    before = set(vars(layer))
    accelerate(layer)
    assert count(layer) == 1
    tiletune.torch.restore(layer)
    assert type(layer) is torch.nn.Linear and set(vars(layer)) == before
    gc.disable()
    try:
        accelerate(layer)
        weight = weakref.ref(layer.weight)
        del layer
        assert weight() is None
    finally:
        gc.enable()


def test_what_was_not_measured_is_left_to_pytorch(torch, device, numbers, accelerate, model, count, launches):
    accelerate(model)
    assert count(model, numbers(2, 2, 8)) == 3 and count(model, numbers(8, 4).T) == 2
    with torch.autocast(device):
        assert count(model) == 0
    with torch.device(device):
        assert count(model) == 3
    with importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False):
        assert count(model) == 0
    assert count(model, numbers(3, 4, 8), torch.vmap(model)) == 0
    assert count(model, 4, torch.fx.symbolic_trace(model)) == 0
    assert count(model, 4, torch.export.export(model, (numbers(4, 8),)).module()) == 0
    torch.set_float32_matmul_precision("high")
    try:
        assert count(model) == 0
    finally:
        torch.set_float32_matmul_precision("highest")
    model(numbers(4, 8)).sum().backward()
    assert not launches
    for wrong in (numbers(8, 4), numbers(4, 8).double()):
        with torch.no_grad(), pytest.raises(RuntimeError, match=r"mat1|m1"):
            model(wrong)
    with torch.no_grad():
        assert model(torch.nested.nested_tensor([numbers(2, 8), numbers(3, 8)])).is_nested


@pytest.mark.parametrize("is_compiled", [False, True])
def test_training_under_autocast(torch, device, numbers, accelerate, model, launches, is_compiled):
    plain = copy.deepcopy(model)
    with torch.autocast(device, dtype=torch.bfloat16):
        report = accelerate(model, train=True)
    assert "bfloat16" in report.spans[0].shape and not any("differ" in span.reason for span in report.spans)
    run = torch.compile(model, backend="aot_eager", dynamic=True, fullgraph=True) if is_compiled else model
    for tokens, expected in [(5, 8), (12, 0), (20, 8)]:
        x, results = numbers(tokens, 8), []
        launches.clear()
        for each in (run, plain):
            with torch.autocast(device, dtype=torch.bfloat16):
                y = each(x)
            results.append((y, torch.autograd.grad(y.sum(), list(each.parameters()))))
        torch.testing.assert_close(*results, rtol=0.02, atol=0.05)
        assert len(launches) == expected


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_code_runs_the_same_winners(torch, accelerate, model, count, dynamic):
    graphs = []

    def backend(graph, inputs):
        graphs.append("tiletune" in graph.code)
        return graph

    accelerate(model)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)
    assert [count(model, tokens, compiled) for tokens in (3, 12, 20, 40)] == [3, 0, 3, 0]
    assert graphs == ([True] if dynamic else [True, False, True, False])


def test_its_own_tuner_tunes_and_serves(torch, accelerate, model, count, pretend_gpu):
    tuner = tiletune.Tuner(budget_s=0.5)
    model[2].requires_grad_(False)
    accelerate(model, train=True, tuner=tuner)
    tuner._calls.clear()
    assert count(model) == 3 and len(tuner._calls) == 2
    if pretend_gpu:
        assert [tuple(keys[key] for key in ("m", "n", "k", "layout")) for keys in tuner._native.tuned] == [
            ((1, 32), 16, 8, "rcr"),
            ((1, 32), 8, 16, "rrr"),
            (16, 8, 32, "crr"),
            ((1, 32), 8, 16, "rcr"),
            ((1, 32), 16, 8, "rrr"),
        ]


def test_unsupported_layers_are_named(torch, device, accelerate):
    nn = torch.nn
    clamped = type("Clamped", (nn.Linear,), {"forward": lambda self, x: nn.Linear.forward(self, x).clamp(-9, 9)})
    layers = {
        "plain": type("Named", (nn.Linear,), {})(8, 8),
        "clamped": clamped(8, 8),
        "normed": nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        "attention": nn.MultiheadAttention(8, 2),
        "complex": nn.Linear(8, 8, dtype=torch.complex64),
        "lazy": nn.LazyLinear(8),
        "empty": nn.Linear(8, 0),
    }
    model = nn.ModuleDict(layers).to(device)
    model["meta"] = nn.Linear(8, 8, device="meta")
    report = accelerate(model)
    causes = {"clamped": "forward", "normed": "computed", "attention.out_proj": "parent", "complex": "complex64"}
    causes |= {"lazy": "Uninitialized", "empty": "empty", "meta": "meta"}
    assert report.unsupported.keys() == causes.keys() and "runs in 1 of 8" in str(report)
    assert all(cause in report.unsupported[name] and cause in str(report) for name, cause in causes.items())


@pytest.mark.parametrize(("batch_first", "called"), [(True, 0), (False, 2)])
def test_an_encoder_layer_that_bypasses_its_children_is_reported(torch, device, accelerate, batch_first, called):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=batch_first)
    report = accelerate(torch.nn.Sequential(layer, torch.nn.Linear(8, 8)).to(device).eval())
    assert f"runs in {called + 1} of 4" in str(report)
    assert ("0.linear1" in report.unsupported) == batch_first


def test_a_model_on_the_host_is_left_alone_with_a_warning():
    layer = pytest.importorskip("torch").nn.Linear(2, 2)
    with pytest.warns(RuntimeWarning, match="not on a GPU"):
        assert tiletune.torch.accelerate(layer).unsupported == {"Linear": "it is not on a GPU"}


def test_a_failure_costs_one_shape_and_an_interruption_changes_nothing(accelerate, model, count, monkeypatch):
    tune, trouble = tiletune.Tuner.tune, KeyboardInterrupt

    def troubled(self, operation, x, *rest, **options):
        if x.shape[1] == 16:
            raise trouble
        return tune(self, operation, x, *rest, **options)

    monkeypatch.setattr(tiletune.Tuner, "tune", troubled)
    with pytest.raises(KeyboardInterrupt):
        accelerate(model)
    assert count(model) == 0
    trouble = tiletune.Error("no worker")
    with pytest.warns(RuntimeWarning, match="no worker"):
        assert list(accelerate(model).unsupported) == ["2"]
    assert count(model) == 2


def test_mistakes(model):
    for arguments, keywords, cause in [
        ((len,), {}, "model is <built-in"),
        ((model, (8, 1)), {}, r"tokens is \(8, 1\)"),
        ((model, 2**40), {}, "from 1 to 16777216"),
        ((model, (1, 2, 3)), {}, "tokens is"),
        ((model,), {"train": "yes"}, "train is 'yes'"),
        ((model,), {"tuner": "a.db"}, "tuner is 'a.db'"),
    ]:
        with pytest.raises(BadInput, match=cause):
            tiletune.torch.accelerate(*arguments, **keywords)


@pytest.mark.parametrize(("name", "layer_count"), [("Llama", 14), ("Bert", 13), ("ViT", 13), ("GPT2", 8)])
def test_hugging_face_models(torch, device, accelerate, script, launches, name, layer_count):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 40}
    config = getattr(transformers, name + "Config")(**sizes, vocab_size=32, image_size=8, patch_size=4)
    torch.manual_seed(0)
    model = getattr(transformers, name + "Model")(config).to(device).eval()
    x = torch.rand(2, 3, 8, 8, device=device) if name == "ViT" else torch.randint(32, (2, 5), device=device)
    plain = copy.deepcopy(model)
    script(lambda tokens: 5)
    report = accelerate(model, (2, 10), train=True)
    assert str(report).endswith(f"2 of 2 fused blocks\ntiletune runs in {layer_count} of {layer_count} linear layers")

    def results(model):
        y = model(x).last_hidden_state
        y[..., 0].sum().backward()
        return y, [each.grad for each in model.parameters()]

    torch.testing.assert_close(results(model), results(plain), rtol=1e-4, atol=1e-4)
    for run in (model, torch.compile(model, backend="eager", fullgraph=True)):
        launches.clear()
        with torch.no_grad():
            torch.testing.assert_close(run(x).last_hidden_state, plain(x).last_hidden_state)
        assert len(launches) >= layer_count - (2 if name == "Llama" else 1)  # Gate and up; a pooler's strided view
