"""Each test runs on the host evaluator and, where there is a GPU, on PyTorch and CuPy arrays."""

from types import SimpleNamespace

import numpy as np
import pytest

import tiletune

random = np.random.default_rng(0)
SHIFT = "u.next = a * u[0,1]"
WAVE = "u.next = u[0,1] - u.prev"


@pytest.fixture(params=["numpy", "torch", "cupy"])
def arrays(request):
    if request.param == "numpy":
        return SimpleNamespace(put=np.array, get=np.asarray)
    library = request.getfixturevalue(request.param)
    if request.param == "torch":
        return SimpleNamespace(put=lambda x: library.tensor(x, device="cuda"), get=lambda x: x.cpu().numpy())
    return SimpleNamespace(put=library.array, get=library.asnumpy)


def grid(shape=(6, 16)):
    return random.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("destination", ["new", "given", "input", "transposed"])
def test_any_step_count_reaches_any_destination(arrays, destination):
    shift = tiletune.Stencil(SHIFT, boundary="periodic")
    for steps in (0, 1, 2, 3, 4):
        start = grid()
        u = arrays.put(start)
        out = {"new": None, "given": arrays.put(grid()), "input": u, "transposed": arrays.put(grid((16, 6))).T}
        result = shift(u=u, a=2, steps=steps, out=out[destination])
        np.testing.assert_array_equal(arrays.get(result), np.roll(start, -steps, 1) * 2**steps)
        assert result is out[destination] if destination != "new" else result is not u
        if destination != "input":
            np.testing.assert_array_equal(arrays.get(u), start)


@pytest.mark.parametrize("destination", ["new", "inputs", "swapped"])
def test_a_field_with_a_past_goes_in_and_out_as_a_pair(arrays, destination):
    wave = tiletune.Stencil(WAVE, boundary="periodic")
    for steps in (0, 1, 2, 3):
        start = expected = (grid(), grid())
        for _ in range(steps):
            expected = (np.roll(expected[0], -1, 1) - expected[1], expected[0])
        pair = tuple(map(arrays.put, start))
        result = wave(u=pair, steps=steps, out={"new": None, "inputs": pair, "swapped": pair[::-1]}[destination])
        np.testing.assert_array_equal([arrays.get(x) for x in result], expected)
        if destination == "new":
            np.testing.assert_array_equal([arrays.get(x) for x in pair], start)


def test_several_results_follow_the_calls_order(arrays):
    mix = tiletune.Stencil("total.next = u + v; u.next = v * w; v.next = u")
    u, v, w = grid(), grid(), grid()
    result = mix(v=arrays.put(v), w=arrays.put(w), u=arrays.put(u), steps=2)
    assert result._fields == ("v", "u", "total")
    np.testing.assert_array_equal([arrays.get(x) for x in result], [v * w, u * w, v * w + u])


def test_views_keep_their_own_strides_and_alignment(arrays):
    u, v, w = grid((8, 21)), grid(), grid((16, 6))
    scale = tiletune.Stencil("u.next = u[0,1] * w + v", boundary="periodic")
    views = {"u": arrays.put(u)[1:7, 3:19], "v": arrays.put(v), "w": arrays.put(w).T}
    for order in ("uvw", "vuw", "wvu"):
        result = scale(**{name: views[name] for name in order})
        np.testing.assert_array_equal(arrays.get(result), np.roll(u[1:7, 3:19], -1, 1) * w.T + v)


def test_a_halo_is_read_from_around_a_view_and_must_be_there(arrays):
    whole = grid((8, 18))
    down = tiletune.Stencil(weights=[[0, 0, 0], [0, 0, 0], [1, 0, 0]], boundary="halo")
    np.testing.assert_array_equal(arrays.get(down(u=arrays.put(whole)[1:-1, 1:-1])), whole[2:, :-2])
    with pytest.raises(tiletune.BadInput, match="halo of u lies outside"):
        down(u=arrays.put(grid((16, 128))))


@pytest.mark.parametrize(
    ("update", "values", "cause"),
    [
        (SHIFT, {"u": grid()}, "'a' has no value"),
        (SHIFT, {"u": grid(), "a": 1, "b": 2}, "'b'"),
        (SHIFT, {"u": grid(), "v": grid(), "a": 1}, "no field 'v'"),
        (SHIFT, {"u": grid().astype(int), "a": 1}, "int64 are not supported"),
        (SHIFT, {"u": grid().astype(">f4"), "a": 1}, "not supported"),
        (SHIFT, {"u": grid()[::-1], "a": 1}, "negative strides"),
        (SHIFT, {"u": grid(), "a": 1, "steps": -1}, "steps is -1"),
        (SHIFT, {"u": grid(), "a": 1, "out": grid((2, 2))}, "out differs"),
        (SHIFT, {"u": grid(), "a": 1, "out": np.broadcast_to(grid(), (6, 16))}, "read-only"),
        (SHIFT, {"a": 1}, "no array"),
        (WAVE, {"u": grid()}, "pass a pair"),
        ("u.next = u + v", {"u": grid(), "v": grid((2, 2))}, "v differs from u"),
        ("u.next = u +* 2", {"u": grid()}, "line 1, column 13"),
    ],
)
def test_refusals(update, values, cause):
    with pytest.raises(tiletune.BadInput, match=cause):
        tiletune.Stencil(update)(**values)
