"""How accelerate weighs a model's layers together. Times are scripted for each shape."""

import importlib

import pytest

import tiletune

nn = pytest.importorskip("torch.nn")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def decide(torch, launches, monkeypatch):
    """Takes our GPU and host time for each width of a product. PyTorch's are `torch_us` and 10 us."""
    contest, timing = (importlib.import_module(f"tiletune.torch.{name}") for name in ("_contest", "_timing"))

    def run(model, times_us, torch_us=50, tokens=4):
        times = lambda self, *_: [timing.Time(*times_us[self._shape.n]), timing.Time(torch_us, 10)]  # noqa: E731
        monkeypatch.setattr(contest.Contest, "_race", times)
        return tiletune.torch.accelerate(model, tokens)

    return run


@pytest.fixture
def model(device):
    """Three layers of one shape, and one of another."""
    return nn.Sequential(*(nn.Linear(8, width) for width in (8, 8, 8, 16))).to(device)


@pytest.mark.parametrize(
    ("three_us", "one_us", "launched"),
    [
        pytest.param((45, 10), (55, 10), 4, id="a narrow loser follows the winners"),
        pytest.param((49, 10), (55, 10), 3, id="unless that costs all the gain"),
        pytest.param((45, 10), (50, 12), 3, id="or host time"),
        pytest.param((10, 10), (90, 10), 3, id="a clear loser does not"),
        pytest.param((51, 10), (40, 10), 4, id="one winner can carry the rest"),
        pytest.param((55, 10), (40, 10), 0, id="or else follows them"),
        pytest.param((90, 10), (10, 10), 1, id="a clear winner does not"),
        pytest.param((45, 12), (45, 12), 0, id="narrow winners must not cost host time"),
    ],
)
def test_short_calls_go_to_one_side_together(decide, model, count, three_us, one_us, launched):
    report = decide(model, {8: three_us, 16: one_us})
    assert count(model) == launched
    assert sum(len(span.layers) for span in report.spans if span.runs == "tiletune") == launched


def test_long_calls_keep_their_own_verdicts(decide, model, count):
    decide(model, {8: (455, 10), 16: (440, 10)}, torch_us=450)
    assert count(model) == 1


def test_the_report_says_which_layers_followed(decide, model):
    assert "0.91 x  tiletune (with the other layers)" in str(decide(model, {8: (45, 10), 16: (55, 10)}))
    assert "1.25 x  torch (with the other layers)" in str(decide(model, {8: (55, 10), 16: (40, 10)}))
    assert type(model[3]) is nn.Linear


def test_a_layer_that_may_follow_is_checked_at_the_sizes_that_were_not_timed(decide, model, count, monkeypatch):
    layers = importlib.import_module("tiletune.torch._layers")
    routed = layers.routed

    def faulty(*arguments):
        y = routed(*arguments)
        return y + 1 if y is not None and y.shape == (25, 16) else y

    monkeypatch.setattr(layers, "routed", faulty)
    report = decide(model, {8: (45, 10), 16: (52, 10)}, tokens=(17, 32))
    assert report.spans[1].reason == "results differ" and count(model, 25) == 3


def test_the_losses_of_layers_that_a_block_replaces_do_not_count(device, decide, count):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.up, self.down = nn.Linear(8, 12), nn.Linear(8, 12), nn.Linear(12, 8)

        def forward(self, x):
            return self.down(nn.functional.silu(self.gate(x)) * self.up(x))

    model = Gated().to(device)
    decide(model, {12: (60, 10), 24: (40, 10), 8: (55, 10)})
    assert count(model) == 2 and type(model.gate) is nn.Linear


def test_a_size_that_is_pytorchs_runs_the_modules_own_forward(device, decide, count):
    heard = []

    class Activated(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 8)

        def forward(self, x):
            heard.append(x)
            return self.layer(x).relu()

    model = Activated().to(device)
    decide(model, {8: (40, 10)})
    for tokens, launched, forwards in [(4, 1, 1), (5, 0, 2)]:  # `count` calls a plain copy too.
        heard.clear()
        assert (count(model, tokens), len(heard)) == (launched, forwards)
