"""The examples check their own results. Here they run small."""

import re
import runpy
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(device, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--device", device])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_no_script_hides_a_module_that_its_libraries_may_import():
    """A script's folder comes first on the path, so an accelerate.py would be what transformers imports."""
    pytest.importorskip("transformers")
    packages = {re.split(r"[^\w-]", line)[0].replace("-", "_") for line in requires("transformers") + requires("torch")}
    scripts = {path.stem for folder in (EXAMPLES, EXAMPLES.parent / "bench") for path in folder.glob("*.py")}
    assert scripts and not scripts & (packages | sys.stdlib_module_names)


def test_a_seismic_shot(run_example, tmp_path):
    assert "90 traces of 200" in run_example("seismic.py", tmp_path / "a.pgm", "--shape", 50, 90, "--steps", 200)
    header, pixels = (tmp_path / "a.pgm").read_bytes().split(b"\n", 1)
    assert header == b"P5 90 50 255" and len(pixels) == 90 * 50 and {0, 255} <= set(pixels)


def test_conjugate_gradients(run_example):
    assert "after 60 iterations" in run_example("conjugate_gradients.py", "--size", 12)


def test_an_accelerated_llama(torch, device, script, launches, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    main = runpy.run_path(str(EXAMPLES / "accelerate_llama.py"))["main"]
    config = transformers.LlamaConfig(
        hidden_size=32, intermediate_size=64, num_attention_heads=2, num_hidden_layers=1, vocab_size=48
    )
    main.__globals__.update(CONFIG=config, DEVICE=device, LENGTHS=(1, 8))
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    script(lambda tokens: 5)
    torch.manual_seed(0)
    main()
    printed = capsys.readouterr().out
    assert launches and "tiletune runs in 8 of 8 linear layers" in printed and "8 tokens: " in printed
