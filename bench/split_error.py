"""The error of `math = "split"` beside SGEMM's, both against an f64 product. Needs a Hopper GPU and PyTorch."""

from collections.abc import Callable

import torch

import tiletune

SIDE = 2048


def normal(rows: int, columns: int) -> torch.Tensor:
    return torch.randn(rows, columns, device="cuda")


def positive(rows: int, columns: int) -> torch.Tensor:
    return torch.rand(rows, columns, device="cuda")


def wide_range(rows: int, columns: int) -> torch.Tensor:
    """Magnitudes from 2^-40 to 2^40."""
    return normal(rows, columns) * torch.exp2(80 * positive(rows, columns) - 40)


def print_errors(draw: Callable[[int, int], torch.Tensor], depth: int) -> None:
    a, b = draw(SIDE, depth), draw(depth, SIDE)
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    for name, product in ("split", tiletune.matmul(a, b, math="split")), ("SGEMM", a @ b):
        error = product - exact
        in_norm, worst = error.norm() / exact.norm(), (error.abs() / scale).max()
        print(f"{draw.__name__:10} k = {depth:4} {name}: {in_norm:.1e} in norm; at worst {worst:.1e} of |A||B|")


def print_edges() -> None:
    """What becomes of one value of A that is multiplied by 1."""
    for value in float("nan"), float("inf"), 3.4e38, 1.2345678 * 2.0**-110, 1.2345678 * 2.0**-120, 2.0**-135:
        a = torch.zeros(SIDE, SIDE, device="cuda")
        a[0, 0] = value
        product = tiletune.matmul(a, torch.eye(SIDE, device="cuda"), math="split")
        print(f"{a[0, 0].item():.8g} becomes {product[0, 0].item():.8g}")


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    for draw in normal, positive, wide_range:
        for depth in 256, 4096:
            print_errors(draw, depth)
    print_edges()


if __name__ == "__main__":
    main()
