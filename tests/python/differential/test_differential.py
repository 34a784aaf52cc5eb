"""Random calls of the public API on untuned problems, whose predicted kernels no tuning has checked.

A feature joins in with a `@generator`, in a module that is imported here. TILETUNE_FUZZ_CASES is the number of cases
for each generator and array library, and TILETUNE_FUZZ_SEED the seed of the first; the rest count up from it.
"""

import os
import traceback
from concurrent.futures import ThreadPoolExecutor

import epilogues  # noqa: F401
import products  # noqa: F401
import pytest
import quantisation  # noqa: F401
import solvers
import stencils
from cases import GENERATORS, Case

import tiletune

CASES = int(os.environ.get("TILETUNE_FUZZ_CASES", "64"))
FIRST_SEED = int(os.environ.get("TILETUNE_FUZZ_SEED", "0"))
MOST_SHOWN = 8


def check(generate, arrays, count):
    count = -(-count // getattr(generate, "cost", 1))
    tuner = tiletune.Tuner(os.environ["TILETUNE_DB"] + ".untuned", read_only=True)

    def failure(seed):
        case = Case([seed, len(arrays.types)], arrays, tuner)
        try:
            generate(case)
        except Exception:
            return "\n  ".join(
                [f"TILETUNE_FUZZ_SEED={seed} TILETUNE_FUZZ_CASES=1", *case.notes, traceback.format_exc(-3)]
            )
        return None

    # Most of a case is its compilation, which releases the GIL.
    with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as threads:
        failures = list(filter(None, threads.map(failure, range(FIRST_SEED, FIRST_SEED + count))))
    if failures:
        pytest.fail(f"{len(failures)} of {count} cases failed:\n" + "\n".join(failures[:MOST_SHOWN]), pytrace=False)


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("arrays", ["torch", "cupy"], indirect=True)
def test_random_calls(generate, arrays):
    check(generate, arrays, CASES)


@pytest.mark.parametrize("generate", [stencils.stencil, solvers.solver])
def test_random_stencils_on_the_host(generate, host_arrays):
    check(generate, host_arrays, 4 * CASES)


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("arrays", ["torch"], indirect=True)
def test_random_calls_reach_the_stub_driver(generate, arrays, pretend_gpu, monkeypatch):
    if not pretend_gpu:
        pytest.skip("test_random_calls launches real kernels")
    monkeypatch.setattr(pretend_gpu.Tuner, "compiles", True)
    check(generate, arrays, -(-CASES // 16))
