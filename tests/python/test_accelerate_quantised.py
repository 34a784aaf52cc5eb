"""accelerate(quantize=...), against the same model with the weights that `pack` dequantises to."""

import copy
import pickle
import weakref

import pytest

import tiletune
from tiletune import BadInput

nn = pytest.importorskip("torch.nn")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
WIDTH = 192


class Gated(nn.Module):
    def __init__(self, inner=32, bias=False, function=nn.SiLU):
        super().__init__()
        self.gate, self.up, self.down = (
            nn.Linear(WIDTH, inner, bias),
            nn.Linear(WIDTH, inner, bias),
            nn.Linear(inner, 8),
        )
        self.function = function()

    def forward(self, x):
        return self.down(self.function(self.gate(x)) * self.up(x))


@pytest.fixture(autouse=True)
def has_fp8(torch):
    if torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("fp8 needs sm_89")
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def quantise(torch, device, accelerate, monkeypatch):
    """Gives the model, its copy with rounded weights, and the report. Kernels are predicted, which is quicker."""
    find_kernel = tiletune._fused.find_kernel
    monkeypatch.setattr(tiletune._fused, "find_kernel", lambda tuner, _, *rest: find_kernel(tuner, False, *rest))

    def run(model, format="int4", dtype=torch.bfloat16):
        plain = copy.deepcopy(model.to(device, dtype))
        report = accelerate(model, 4, quantize=format)
        for name in report.quantised:
            layer = plain.get_submodule(name)
            if hasattr(layer, "gate_up_proj"):
                for weight in layer.parameters():
                    weight.copy_(tiletune.pack(format, weight=weight).dequantize())
                continue
            weight = layer.weight if isinstance(layer, nn.Linear) else layer.weight.T
            rounded = tiletune.pack(format, weight=weight).dequantize().to(dtype)
            layer.weight = nn.Parameter(rounded if isinstance(layer, nn.Linear) else rounded.T.contiguous())
        return model, plain, report

    return run


@pytest.fixture
def x(torch, device):
    return torch.randn(2, 2, WIDTH, device=device).bfloat16()


@pytest.fixture
def count(launches, x):
    """Of the products of a call, whose result must be that of the `plain` model."""

    def launched(model, plain, x=x):
        launches.clear()
        result, expected = (getattr(each, "logits", each) for each in (model(x), plain(x)))
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        assert (result - expected).float().norm() <= 0.02 * expected.float().norm()
        return len(launches)

    return launched


@pytest.mark.parametrize(("format", "least", "most"), [("fp8", 0.01, 0.03), ("int4", 0.05, 0.09)])
def test_weights_are_rounded_and_freed_and_a_gated_mlp_stays_fused(torch, quantise, count, x, format, least, most):
    model = Gated().to(x)
    original, alive = model.gate.weight.clone(), weakref.ref(model.gate.weight)
    model, plain, report = quantise(model, format)
    assert count(model, plain) == count(model, plain) == 2
    assert count(model, plain, x.repeat(3, 1, 1).transpose(0, 1)) == 2 and model(x[:0]).shape == (0, 2, 8)

    record = report.quantised["gate"]
    assert record.error == pytest.approx(((plain.gate.weight - original).float().norm() / original.norm()).item(), 0.01)
    assert least < record.error < most and f"{record.error:.2%}" in str(report)
    assert record.original_bytes == original.nbytes > 1.9 * record.packed_bytes
    assert alive() is None and not any(each.kept for each in report.quantised.values())
    assert [name for name, _ in model.named_parameters()] == ["down.bias"]
    assert torch.equal(model.gate.weight, plain.gate.weight)
    assert {span.runs for span in report.spans} == {"tiletune"} and "3 of 3 layers are quantised" in str(report)

    with model.up.register_forward_hook(lambda *_: None):
        assert count(model, plain) == 3


def test_what_is_tuned_is_what_runs(pretend_gpu, accelerate, x, monkeypatch):
    if not pretend_gpu:
        pytest.skip("only the stand-in records its problems")
    asked, gemm = {True: [], False: []}, pretend_gpu.Tuner.gemm

    def recording(tuner, problem, stream, tune):
        asked[tune].append(problem.keys)
        return gemm(tuner, problem, stream, tune)

    monkeypatch.setattr(pretend_gpu.Tuner, "gemm", recording)
    accelerate(Gated(bias=True).to(x), (1, 4), quantize="int4")
    assert len(asked[True]) == 2 < len(asked[False]) and all(
        keys | {"m": (1, 4)} in asked[True] for keys in asked[False]
    )


def test_other_blocks(quantise, count, pretend_gpu, monkeypatch):
    if pretend_gpu:  # A real kernel checks the names of a launch's operands and params.
        monkeypatch.setattr(pretend_gpu.Tuner, "compiles", True)
    model, plain, _ = quantise(Gated(bias=True, function=lambda: nn.GELU("tanh")))
    assert count(model, plain) == 2
    model, plain, _ = quantise(nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU(), nn.Linear(32, 8)))
    assert count(model, plain) == 2
    model, plain, report = quantise(Gated(24))
    assert count(model, plain) == 3 and "a multiple of 16 rows" in report.unfused["gate+up+swiglu"]


@pytest.mark.parametrize("format", ["fp8", "int4"])
def test_it_survives_its_state_dict_and_restore(torch, quantise, count, x, format, monkeypatch):
    monkeypatch.setattr(tiletune.torch._packed_linear, "_WEIGHTS_AT_ONCE", 1)
    (model, plain, _), (other, _, _) = quantise(Gated(), format), quantise(Gated(), format)
    state, result = model.state_dict(), model(x)
    assert list(state) == list(plain.state_dict())
    assert all(torch.equal(state[name].cpu(), each.cpu()) for name, each in plain.state_dict().items())
    other.load_state_dict(state)
    assert torch.equal(other(x), result) and count(other, plain) == 2

    for change, message in [(x[0], "of shape"), (state["up.weight"] / 0, "not all finite")]:
        with pytest.raises(RuntimeError, match=f"up.weight cannot be quantised: .*{message}"):
            other.load_state_dict(state | {"up.weight": change})
    del state["up.weight"]
    assert other.load_state_dict(state, strict=False) == (["up.weight"], [])

    tiletune.torch.restore(model)
    assert (type(model), type(model.up), list(model.buffers())) == (Gated, nn.Linear, [])
    assert all(torch.equal(*pair) for pair in zip(model.parameters(), plain.parameters(), strict=True))
    assert model.up.weight.requires_grad and count(model, plain) == 0


def test_it_survives_copies_and_conversions(torch, quantise, count, x):
    model, plain, _ = quantise(Gated(), "fp8")
    result = model(x)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)._apply(torch.clone)):
        assert torch.equal(twin(x), result) and count(twin, plain) == 2
    assert count(model.half(), plain.half(), x.half()) == 2 and model.state_dict()["up.weight"].dtype == torch.half
    if x.is_cuda:
        assert count(model.cpu().float(), plain.cpu().float(), x.cpu().float()) == 0


def test_float32_needs_autocast(torch, device, quantise, count, x):
    with pytest.warns(RuntimeWarning, match="go with float16 or bfloat16"):
        assert not quantise(Gated(), dtype=torch.float32)[2].quantised
    with torch.autocast(device, torch.bfloat16):
        model, plain, _ = quantise(Gated(), dtype=torch.float32)
        assert count(model, plain, x.float()) == 2
    with pytest.raises(BadInput, match="convert it to float16 or bfloat16"):
        model(x.float())


def test_a_weight_that_is_still_in_use_is_reported(quantise, count, x):
    model = nn.Sequential(nn.Embedding(8, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 8)).to(x)
    model[2].weight, held = model[0].weight, model[1].weight
    model, plain, report = quantise(model)
    assert report.unsupported == {"2": "its weight is also 0.weight"} and "refers to" in report.quantised["1"].kept
    assert "not freed" in str(report) and count(model, plain, x.abs().long()[..., 0]) == 1
    tiletune.torch.restore(model)
    assert model[2].weight is model[0].weight and model[1].weight is not held


def test_a_wrong_kernel_or_a_bad_weight_leaves_the_layer_alone(torch, quantise, monkeypatch):
    model = Gated()
    model.up.weight[0, 0] = torch.nan
    with pytest.warns(RuntimeWarning, match="not all finite"):
        _, _, report = quantise(model)
    assert (list(report.quantised), list(report.unsupported), type(model.up)) == (["down"], ["gate", "up"], nn.Linear)

    module = tiletune.torch._packed_linear
    multiply = module._multiply
    monkeypatch.setattr(module, "_multiply", lambda *given: multiply(*given) * 1.1)
    with pytest.warns(RuntimeWarning, match="differs from that of the dequantised"):
        assert not quantise(Gated())[2].quantised


def test_mistakes_are_named(torch, quantise, accelerate, x):
    with pytest.raises(BadInput, match="'fp8', 'int4' or None"):
        accelerate(Gated(), quantize="int8")
    with pytest.raises(BadInput, match="cannot be trained"):
        accelerate(Gated(), train=True, quantize="fp8")
    model, _, _ = quantise(Gated())
    with pytest.raises(BadInput, match="restore it first"):
        accelerate(model)
    with torch.enable_grad(), pytest.raises(BadInput, match=r"torch\.no_grad"):
        model(x)
    with pytest.raises(BadInput, match="cannot be assigned"):
        model.up.weight = nn.Parameter(x)
    with pytest.raises(BadInput, match="cannot be assigned"):
        torch.func.functional_call(model, {"up.weight": 2 * model.up.weight}, x)
    with pytest.raises(BadInput, match="has shape"):
        model(x[..., :64])


def test_a_llama_compiles_with_no_graph_break(torch, device, quantise, count):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "vocab_size": 64}
    config = transformers.LlamaConfig(num_hidden_layers=1, use_cache=False, **sizes)
    model, plain, report = quantise(transformers.LlamaForCausalLM(config).eval())
    ids = torch.arange(4, device=device)[None]
    assert len(report.quantised) == 8 and count(model, plain, ids) == 7

    def backend(graph, inputs):
        """A CUDA graph would copy any input that is not static, in each replay."""
        tensors = [node.meta["tensor_dict"] for node in graph.graph.find_nodes(op="placeholder")]
        assert sum("_dynamo_static_input_type" not in each for each in tensors) == 1
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    assert count(torch.compile(model, fullgraph=True, backend=backend), plain, ids) == 7


def test_gpt2s_transposed_layers(torch, device, quantise, count):
    utilities = pytest.importorskip("transformers.pytorch_utils")
    model, plain, _ = quantise(nn.Sequential(utilities.Conv1D(8, WIDTH)))
    model.load_state_dict(model.state_dict())
    assert count(model, plain) == 1 and torch.equal(model[0].weight, plain[0].weight)


def test_a_graph_replays_it(real_gpu, torch, quantise, count, x):
    model, plain, _ = quantise(Gated())
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    assert [count(compiled, plain, torch.randn_like(x)) for _ in range(4)][-1] == 0


@pytest.fixture
def mixture():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"num_local_experts": 6, "num_experts_per_tok": 2, "vocab_size": 32, "initializer_range": 0.1}

    def block(kind="Qwen3Moe", inner=64):
        config = getattr(transformers, kind + "Config")(**sizes, intermediate_size=inner, moe_intermediate_size=inner)
        return getattr(transformers, kind + "Model")(config).eval().layers[0].mlp

    return block


@pytest.mark.parametrize(("kind", "format", "error"), [("Qwen3Moe", "int4", 0.11), ("Mixtral", "fp8", 0.026)])
def test_experts_are_rounded_and_stay_two_launches(
    torch, quantise, mixture, count, x, pretend_gpu, monkeypatch, kind, format, error
):
    if pretend_gpu:
        monkeypatch.setattr(pretend_gpu.Tuner, "compiles", True)
    model = mixture(kind).to(x)
    original_bytes = sum(each.nbytes for each in model.experts.parameters())
    model, plain, report = quantise(model, format)
    record = report.quantised["experts"]
    assert record.error == pytest.approx(error, 0.1) and not record.kept
    assert record.original_bytes == original_bytes > 1.8 * record.packed_bytes
    assert f"2 of 6 experts, {WIDTH} -> 128, swiglu -> {WIDTH}, bfloat16 with {format} weights" in str(report)
    assert not [*model.experts.parameters()] and torch.equal(model.experts.down_proj, plain.experts.down_proj)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for twin in (model, compiled, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert count(twin, plain) == 2
    assert count(model, plain, x.repeat(1, 5, 1)) == 2


def test_experts_survive_their_state_dict_the_host_and_restore(torch, quantise, mixture, count, x, monkeypatch):
    (model, plain, _), (other, _, _) = quantise(mixture()), quantise(mixture())
    state = model.state_dict()
    assert list(state) == list(plain.state_dict())
    other.load_state_dict(state)
    assert torch.equal(other(x), model(x))

    if not x.is_cuda:  # The stand-in has every tensor on GPU 0.
        monkeypatch.setattr(tiletune.torch._quantised_experts, "HOST", 0)
    assert count(other.cpu().float(), copy.deepcopy(plain).cpu().float(), x.cpu().float()) == 0
    tiletune.torch.restore(model)
    assert type(model.experts) is type(plain.experts) and not [*model.buffers()]
    assert all(torch.equal(*pair) for pair in zip(model.parameters(), plain.parameters(), strict=True))


def test_mistakes_with_experts_are_named(torch, quantise, mixture, x):
    with pytest.warns(RuntimeWarning, match="widths that are multiples of 16"):
        assert not quantise(mixture(inner=24))[2].quantised
    model, _, _ = quantise(mixture())
    with torch.enable_grad(), pytest.raises(BadInput, match=r"torch\.no_grad"):
        model(x)
    with pytest.raises(BadInput, match=f"experts take tokens x {WIDTH}"):
        model.experts(x[0], x[0].long(), x[0, :1])
    with pytest.raises(BadInput, match="down_proj cannot be assigned"):
        torch.func.functional_call(model, {"experts.down_proj": 2 * model.experts.down_proj}, x)
    with pytest.raises(BadInput, match="or restore the model"):
        model.float()(x.float())


def test_experts_call_an_activation_that_is_hooked_or_replaced(quantise, mixture, count):
    model, plain, _ = quantise(mixture())
    for each in (model, plain):
        each.experts.act_fn.register_forward_hook(lambda module, given, result: 2 * result)
    assert count(model, plain) == 0
    model.experts.act_fn = plain.experts.act_fn = nn.Tanh()
    assert count(model, plain) == 0


def test_subnormal_results_pass_the_check(torch, quantise, mixture):
    model = mixture()
    for weight in model.experts.parameters():
        weight.normal_(0, 0.002)
    assert quantise(model, dtype=torch.float16)[2].quantised


def test_an_earlier_hook_on_the_activation_does_not_run_in_the_check(quantise, mixture, count):
    model, heard = mixture(), []
    with model.experts.act_fn.register_forward_hook(lambda *_: heard.append(1)):
        model, plain, report = quantise(model)
        assert report.quantised and not heard
    assert count(model, plain) == 2
