"""Tuned GEMM and stencil kernels for NVIDIA GPUs, on PyTorch and CuPy arrays."""

import importlib
from typing import TYPE_CHECKING

from tiletune import _wheels
from tiletune._custom_kernel import CustomKernel
from tiletune._matmul import Matmul, matmul
from tiletune._native import BadInput, Error, Kernel
from tiletune._native import version as __version__
from tiletune._pack import pack
from tiletune._packed import Packed
from tiletune._quantize import quantize
from tiletune._stencil import BoundStencil, Stencil
from tiletune._tuner import Tuner, set_default_tuner

_wheels.announce()

__all__ = [
    "BadInput",
    "BoundStencil",
    "CustomKernel",
    "Error",
    "Kernel",
    "Matmul",
    "Packed",
    "Stencil",
    "Tuner",
    "__version__",
    "matmul",
    "pack",
    "quantize",
    "set_default_tuner",
]

if TYPE_CHECKING:
    from tiletune import torch as torch
else:

    def __getattr__(name: str) -> object:
        """`tiletune.torch` imports PyTorch, so it is imported on first use."""
        if name == "torch":
            return importlib.import_module("tiletune.torch")
        raise AttributeError(f"module 'tiletune' has no attribute {name!r}")
