"""These need a GPU. Whole-number inputs make every order of summation exact."""

import importlib
import signal
import threading

import pytest

import tiletune


@pytest.fixture
def numbers(torch):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randint(-2, 3, shape, device="cuda").to(dtype)


def test_a_linear_layer_with_leading_axes(torch, numbers):
    x, w, bias = (numbers(*shape, dtype=torch.bfloat16) for shape in [(3, 40, 128), (264, 128), (264,)])
    expected = torch.nn.functional.silu(x.float() @ w.float().T + bias.float()).bfloat16()
    torch.testing.assert_close(tiletune.matmul(x, w.T, bias=bias, activation="silu"), expected)


def test_strided_batches_vectors_and_empty_products(torch, numbers):
    heads = numbers(2, 33, 4, 16).transpose(1, 2)
    for a, b in [
        (heads, heads.mT),
        (numbers(70, 91)[1:, 3:], numbers(88)),
        (numbers(0, 8), numbers(8, 8)),
        (numbers(8, 0), numbers(0, 8)),
    ]:
        assert torch.equal(tiletune.matmul(a, b), a @ b)


def test_out_may_be_c_and_wider_than_the_inputs(torch, numbers):
    a, b, c = numbers(100, 64, dtype=torch.half), numbers(64, 72, dtype=torch.half), numbers(100, 72)
    expected = 2 * a.float() @ b.float() + 3 * c
    assert tiletune.matmul(a, b, c=c, alpha=2, beta=3, out=c) is c
    assert torch.equal(c, expected)


def test_it_runs_on_the_current_stream_and_in_a_graph(torch, numbers):
    a, b = numbers(257, 129, dtype=torch.half), numbers(129, 131, dtype=torch.half)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tiletune.matmul(a, b)
    a.neg_()
    graph.replay()
    assert torch.equal(result, a @ b)


def test_cupy_arrays_on_their_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b = (cupy.arange(60 * 60, dtype="float64").reshape(60, 60) % prime for prime in (5, 7))
        result = tiletune.matmul(a, b.T, out_dtype="float64")
        stream.synchronize()
    assert (result.get() == a.get() @ b.get().T).all()


def test_the_operator_compiles_and_differentiates(torch, numbers):
    operator = importlib.import_module("tiletune.torch").matmul
    inputs = [numbers(*shape).requires_grad_() for shape in [(2, 24, 32), (32, 40), (40,)]]

    def results(layer):
        y = layer(*inputs)
        return y, *torch.autograd.grad(y.sum(), inputs)

    expected = results(lambda x, w, bias: torch.relu(x @ w + bias) * 2)
    compiled = torch.compile(lambda x, w, bias: operator(x, w, bias, "relu") * 2, fullgraph=True)
    torch.testing.assert_close(results(compiled), expected)
    torch.testing.assert_close(results(lambda x, w, b: tiletune.matmul(x, w, bias=b, activation="relu") * 2), expected)


def test_tuning_replaces_a_prediction_and_lets_other_threads_run(torch, numbers):
    a, b = numbers(200, 96), numbers(96, 120)
    tuner = tiletune.Tuner(budget_s=1)
    assert tuner.best(tiletune.matmul, a, b).origin == "predicted"
    tuning = threading.Thread(target=tuner.tune, args=(tiletune.matmul, a, b))
    tuning.start()
    turns = 0
    while tuning.is_alive():
        tuning.join(0.001)
        turns += 1
    assert turns > 20
    assert tuner.best(tiletune.matmul, a, b).origin == "measured"
    assert torch.equal(tiletune.matmul(a, b, tuner=tiletune.Tuner(on_miss="fail")), a @ b)


def test_ctrl_c_ends_tuning(numbers):
    a = numbers(2048, 2048)
    tuner = tiletune.Tuner(budget_s=600)
    threading.Timer(0.7, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tuner.tune(tiletune.matmul, a, a)
