"""The tables of the performance page, from made-up results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


def race(name, speedup, baseline="cuBLAS", **more):
    times = {"time_us": 1000, "baseline_us": 1000 * speedup, "speedup": speedup}
    return {"name": name, "key": "gemm 8x8x8", "baseline": baseline, **times, **more}


@pytest.fixture
def tables(tmp_path):
    def run(page, rows, *flags):
        (tmp_path / "part.json").write_text(json.dumps(rows))
        (tmp_path / "page.md").write_text(page)
        script = Path(__file__).parents[2] / "bench" / "tables.py"
        ran = subprocess.run([sys.executable, script, tmp_path, tmp_path / "page.md", *flags], capture_output=True)
        return ran.stderr.decode() if ran.returncode else (tmp_path / "page.md").read_text()

    return run


def test_a_class_is_judged_between_kernels(tables):
    rows = [
        race("large/a", 1, between_kernels={"time_us": 20, "speedup": 0.5}),
        race("large/b", 4, "cuBLASLt", between_kernels={"time_us": 20, "speedup": 2}),
        race("", 3, between_kernels={"time_us": 20, "speedup": 0.96}),
    ]
    assert tables("<!-- classes part -->\n| old |\n\nText.\n<!-- losses part -->\n", rows).splitlines()[1:] == [
        "| Class | Problems | Against | Speed-up | Least | Back to back |",
        "|---|---|---|---|---|---|",
        "| large | 2 | cuBLAS | **1.00** | 0.50 | 2.00 |",
        "| part | 1 | cuBLAS | **0.96** | 0.96 | 3.00 |",
        "",
        "Text.",
        "<!-- losses part -->",
        "| Name | Problem | Time | Against | Speed-up |",
        "|---|---|---|---|---|",
        "| large/a | 8x8x8 | 20 us | cuBLAS | 0.50 |",
    ]


def test_a_stencil_that_loses_is_named_without_its_update(tables):
    row = race("heat", 0.5, "copy", key="stencil f32 shape=8x8 steps=10 boundary=fixed update: u.next = u[1,0]")
    assert "| heat | f32 shape=8x8 steps=10 | 1 ms | copy | 0.50 |" in tables("<!-- losses part -->\n", [row])


def test_races_and_times(tables):
    rows = [race("a|b", 0.5, "PyTorch"), race("a|b", 8, "PyTorch"), {"name": "wait", "time_us": 2.5e6}]
    page = tables("<!-- races part -->\n<!-- times part -->\n", rows)
    assert "| a\\|b | 1 ms | PyTorch | 2 ms | **2.00** (least of 2: 0.50) |\n<!--" in page
    assert page.endswith("|---|---|\n| wait | 2.5 s |\n")
    assert tables(page, rows, "--check") == page
    assert "out of date" in tables(page, rows[1:], "--check")


def test_a_problem_that_failed_is_not_left_out_in_silence(tables):
    assert "gemm 8x8x8 failed" in tables("<!-- classes part -->\n", [race("a", 1), race("b", 1, error="it hung")])


@pytest.mark.parametrize(
    ("page", "message"),
    [("<!-- clases part -->\n", "must name one of"), ("<!-- races other -->\n", "cannot read"), ("", "has no line")],
)
def test_a_mistake_in_the_page_is_named(tables, page, message):
    assert message in tables(page, [race("a", 1)])
