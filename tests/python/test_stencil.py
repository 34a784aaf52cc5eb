"""Each test runs on the host evaluator and, where there is a GPU, on PyTorch and CuPy arrays."""

import copy
import pickle

import numpy as np
import pytest

import tiletune
from tiletune._arrays import library_of

random = np.random.default_rng(0)
SHIFT = "u.next = a * u[0,1]"
WAVE = "u.next = u[0,1] - u.prev"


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


def test_many_odd_steps_in_place_leave_every_field_where_it_was(arrays):
    start, steps = (grid((96, 256)), grid((96, 256))), 21
    u, v = map(arrays.put, start)
    tiletune.Stencil("u.next = u[0,1]; v.next = v[-1,0] + 1", boundary="periodic")(u=u, v=v, steps=steps, out=(u, v))
    np.testing.assert_array_equal(arrays.get(u), np.roll(start[0], -steps, 1))
    np.testing.assert_array_equal(arrays.get(v), np.roll(start[1], steps, 0) + steps)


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


@pytest.mark.parametrize("in_place", [False, True])
def test_each_call_numbers_its_steps_from_zero(arrays, in_place):
    digits = tiletune.Stencil("u.next = 10*u + step() + index(0)")
    for _ in range(2):
        u = arrays.put(np.ones(2, np.float32))
        np.testing.assert_array_equal(arrays.get(digits(u=u, steps=4, out=u if in_place else None)), [10123, 11234])


def test_a_run_may_go_on_from_a_later_step(arrays):
    digits, later = tiletune.Stencil("u.next = 10*u + step()"), {"step()": 5}
    assert arrays.get(digits(u=arrays.put(np.ones(1)), steps=2, **later)) == 156
    run = digits.bind(u=arrays.put(np.ones(1)), **later)
    run()
    assert arrays.get(run(2)) == 1567
    with pytest.raises(tiletune.BadInput, match="give a whole number"):
        digits(u=arrays.put(np.ones(1)), **{"step()": 0.5})
    with pytest.raises(tiletune.BadInput, match="give it to a call"):
        tiletune.Stencil("u.next = u + step()", params=later)(u=arrays.put(np.ones(1)))


def test_a_workspace_that_does_not_fit_is_no_error():
    library = library_of(grid())
    assert library.scratch_if_free(grid(), 256).nbytes == 256
    assert library.scratch_if_free(grid(), 1 << 60) is None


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
        down(u=arrays.put(grid((16, 128)))[:, 1:])


def test_rows_that_leave_no_room_for_the_halo_are_warned_of(arrays, recwarn):
    whole, across = arrays.put(np.zeros((5, 6), "float32")), "u.next = u[0,-1] + u[0,1]"
    tiletune.Stencil(across, boundary="halo")(u=whole[1:-1, 1:])
    assert not [each for each in recwarn if "no room" in str(each.message)]
    with pytest.warns(RuntimeWarning, match="the rows of u leave no room for its halo"):
        tiletune.Stencil(across, boundary="halo")(u=whole[1:-1])


def test_a_result_needs_no_halo_wherever_it_lies(arrays):
    cross = tiletune.Stencil("u.next = u[-1,0] + u[1,0] + u[0,-1] + u[0,1]", boundary="halo")
    whole = grid((258, 258))
    expected = whole[:-2, 1:-1] + whole[2:, 1:-1] + whole[1:-1, :-2] + whole[1:-1, 2:]
    kept = [(padded := arrays.put(whole), cross(u=padded[1:-1, 1:-1])) for _ in range(20)]
    stacked = arrays.put(np.concatenate([whole, whole[2:]]))
    kept.append((stacked, cross(u=stacked[1:257, 1:-1], out=stacked[258:, 1:-1])))
    kept.append((padded, cross(u=padded[1:-1, 1:-1], out=padded[1:-1, 1:-1])))
    for _, inner in kept:
        np.testing.assert_array_equal(arrays.get(inner), expected)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("steps", "expected"), [(1, [1, 3, 6, 8]), (2, [4 / 3, 10 / 3, 17 / 3, 23 / 3])])
def test_one_array_may_be_two_inputs(arrays, steps, expected, in_place):
    relax = tiletune.Stencil("u.next = (u[-1] + u[1] + f)/3", boundary="nearest")
    f = arrays.put(np.array([0.0, 3, 6, 9]))
    np.testing.assert_array_equal(arrays.get(relax(u=f, f=f, steps=steps, out=f if in_place else None)), expected)


def test_results_may_go_into_each_others_inputs(arrays):
    step = tiletune.Stencil("u.next = u + v + u.prev; v.next = 2*v")
    start = [grid() for _ in range(3)]
    u, before, v = map(arrays.put, start)
    step(u=(u, before), v=v, out=((before, v), u))
    np.testing.assert_array_equal([arrays.get(x) for x in (before, v, u)], [sum(start), start[0], 2 * start[2]])


@pytest.mark.parametrize("order", ["um", "mu"])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel()[:21], 16),
        lambda x: x[::-1],
        lambda x: x[:, ::-1],
        lambda x: x.view(np.matrix),
        lambda x: np.ma.array(x),
    ],
)
def test_any_view_serves_as_any_field_in_any_order(view, order):
    scale = tiletune.Stencil("u.next = u*m")
    for u, m in [(grid(), view(grid())), (view(grid()), grid()), (view(grid()), view(grid()))]:
        result = scale(**{name: {"u": u, "m": m}[name] for name in order}, steps=2)
        np.testing.assert_array_equal(result, np.asarray(u) * np.asarray(m) ** 2)


def test_out_may_be_reversed_or_a_shifted_view_of_the_input():
    double, row = tiletune.Stencil("u.next = 2*u"), np.arange(6.0)
    assert double(u=row[:-1], out=row[1:]).tolist() == [0, 2, 4, 6, 8]
    assert double(u=row, out=row[::-1]).tolist() == [0, 0, 4, 8, 12, 16]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_stencil_and_its_results_can_be_copied_after_a_call(clone, tmp_path):
    swap = tiletune.Stencil("u.next = a*v; v.next = u", params={"a": 2}, tuner=tiletune.Tuner(tmp_path / "own.db"))
    fields = {"u": np.ones(2), "v": np.full(2, 3.0)}
    for result in (clone(swap(**fields)), clone(swap)(**fields)):
        assert (result.u.tolist(), result.v.tolist()) == ([6, 6], [1, 1])


@pytest.mark.parametrize(("name", "start"), [("grid-wrap", [3, 4]), ("grid-mirror", [2, 1]), ("grid-constant", [9, 9])])
def test_scipys_grid_boundaries(name, start):
    shift = tiletune.Stencil("u.next = u[-2]", boundary=name, boundary_value=9)
    assert shift(u=np.array([1.0, 2, 3, 4])).tolist() == [*start, 1, 2]


@pytest.mark.parametrize(
    ("update", "values", "cause"),
    [
        (SHIFT, {"u": grid()}, "'a' has no value"),
        (SHIFT, {"u": grid(), "a": 1, "b": 2}, "'b'"),
        (SHIFT, {"u": grid(), "v": grid(), "a": 1}, "no field 'v'"),
        (SHIFT, {"u": grid().astype(int), "a": 1}, "int64 are not supported"),
        (SHIFT, {"u": grid().astype(">f4"), "a": 1}, "not supported"),
        (SHIFT, {"u": grid(), "a": 1, "steps": -1}, "steps is -1"),
        (SHIFT, {"u": grid(), "a": 1, "out": grid((2, 2))}, "out has shape"),
        (SHIFT, {"u": grid(), "a": 1, "out": np.broadcast_to(grid(), (6, 16))}, "read-only"),
        (SHIFT, {"a": 1}, "no array"),
        (WAVE, {"u": grid()}, "pass a pair"),
        ("u.next = u + v", {"u": grid(), "v": grid((2, 2))}, "v has shape"),
        ("u.next = u +* 2", {"u": grid()}, "line 1, column 13"),
    ],
)
def test_refusals(update, values, cause):
    with pytest.raises(tiletune.BadInput, match=cause):
        tiletune.Stencil(update)(**values)


def test_the_host_warns_of_reading_an_outputs_fixed_border():
    stages = tiletune.Stencil("k.next = u[-1] + u[1]; u.next = k.next[-1] + k.next[1]")
    with pytest.warns(RuntimeWarning, match="local"):
        stages(u=np.ones(8))
