"""Whole solvers called from Python, against plain CUDA kernels that take a launch for each stage of each step."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import figures
from wall_time import race

import tiletune

STEPS = 100
TOLERANCE = 1e-4

MAXWELL = """
ey.next = ey - 0.5*(hz - hz[-1,0])
ex.next = ex - 0.5*(hz - hz[0,-1])
hz.next = hz - 0.7*(ex.next[0,1] - ex.next + ey.next[1,0] - ey.next)
"""
HEAT = "u.next = u + 0.1*(u[-1,0,0] + u[1,0,0] + u[0,-1,0] + u[0,1,0] + u[0,0,-1] + u[0,0,1] - 6*u)"
PLAIN = """
#define CELL const int x = blockIdx.x * 128 + threadIdx.x, y = blockIdx.y * 2 + threadIdx.y, z = blockIdx.z
#define AT(z, y, x) ((((z) & (N - 1)) * N + ((y) & (N - 1))) * N + ((x) & (N - 1)))
extern "C" __global__ void electric(float* __restrict__ ex, float* __restrict__ ey, const float* __restrict__ hz) {
  CELL, i = AT(z, y, x);
  ey[i] -= 0.5f * (hz[i] - hz[AT(z, y - 1, x)]);
  ex[i] -= 0.5f * (hz[i] - hz[AT(z, y, x - 1)]);
}
extern "C" __global__ void magnetic(const float* __restrict__ ex, const float* __restrict__ ey,
                                    float* __restrict__ hz) {
  CELL, i = AT(z, y, x);
  hz[i] -= 0.7f * (ex[AT(z, y, x + 1)] - ex[i] + ey[AT(z, y + 1, x)] - ey[i]);
}
extern "C" __global__ void heat(const float* __restrict__ u, float* __restrict__ next) {
  CELL, i = AT(z, y, x);
  next[i] = u[i] + 0.1f * (u[AT(z - 1, y, x)] + u[AT(z + 1, y, x)] + u[AT(z, y - 1, x)] + u[AT(z, y + 1, x)] +
                           u[AT(z, y, x - 1)] + u[AT(z, y, x + 1)] - 6 * u[i]);
}
"""


def plain_kernel(name: str, shape: tuple[int, ...]) -> Callable[[tuple[Any, ...]], object]:
    """A thread for each cell of a periodic square or cube, whose side is a power of two."""
    side, block = shape[0], (128, 2)
    grid = side // block[0], side // block[1], side if len(shape) == 3 else 1
    return partial(cupy.RawKernel(PLAIN, name, options=(f"-DN={side}",)), grid, block)


def compare(name: str, update: str, fields: dict[str, Any], plain: Callable[[], object]) -> None:
    """`plain` steps the fields in place."""
    tuner, own = tiletune.Tuner(), {field: array.copy() for field, array in fields.items()}
    stencil = tiletune.Stencil(update, boundary="periodic", tuner=tuner)
    arrays = tuple(own.values())
    ours = partial(stencil, **own, out=arrays if len(arrays) > 1 else arrays[0], steps=STEPS)
    tuner.tune(stencil, **ours.keywords)
    ours()
    plain()
    if not all(abs(own[field] - array).max() < TOLERANCE for field, array in fields.items()):
        raise SystemExit(f"the two programs for {name} give different results")
    race(f"{name}, {STEPS} steps", [ours, plain], 1, "plain CUDA")


def maxwell() -> None:
    shape = 4096, 4096
    fields = {name: cupy.random.rand(*shape, dtype=cupy.float32) for name in ("ex", "ey", "hz")}
    stages = [plain_kernel(name, shape) for name in ("electric", "magnetic")]

    def plain() -> None:
        for stage in stages * STEPS:
            stage(tuple(fields.values()))

    compare("Maxwell's equations, f32 4096 x 4096", MAXWELL, fields, plain)


def heat() -> None:
    shape = 512, 512, 512
    (u, spare), step = cupy.random.rand(2, *shape, dtype=cupy.float32), plain_kernel("heat", shape)

    def plain() -> None:
        for _ in range(STEPS // 2):
            step((u, spare))
            step((spare, u))

    compare("Heat, f32 512 x 512 x 512", HEAT, {"u": u}, plain)


if __name__ == "__main__":
    with figures.recording(argparse.ArgumentParser(description=__doc__)):
        maxwell()
        heat()
