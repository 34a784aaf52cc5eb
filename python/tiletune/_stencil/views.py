"""A numbered array as a kernel sees it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tiletune._library import Cells, Sizes, cells_of, has_distinct_cells

Halo: TypeAlias = Sequence[tuple[int, int]]
"""The cells before and after each axis. Empty means none."""


class View(NamedTuple):
    slot: int
    shape: Sizes
    """1 along an axis that a field is not stored along."""
    strides: Sizes
    dtype: Any
    is_reshaped: bool = False
    """Whether the array itself has another shape."""

    def around(self, halo: Halo) -> tuple[int, Sizes]:
        """With a halo: the offset of the first element, which is not positive, and the shape."""
        if not halo:
            return 0, self.shape
        offset = -sum(before * stride for (before, _), stride in zip(halo, self.strides, strict=True))
        return offset, tuple(extent + sum(cells) for extent, cells in zip(self.shape, halo, strict=True))

    def cells(self, address: int, halo: Halo) -> Cells:
        offset, shape = self.around(halo)
        return cells_of(address + offset * self.dtype.itemsize, self.dtype.itemsize, shape, self.strides)

    def hull(self, halo: Halo) -> tuple[int, int]:
        """Its lowest byte and its highest, from its address."""
        lowest, size, shape, strides_bytes = self.cells(0, halo)
        return lowest, lowest + size - 1 + sum((n - 1) * stride for n, stride in zip(shape, strides_bytes, strict=True))

    def has_room_for(self, halo: Halo) -> bool:
        """Whether no cell of the halo is one of its own. The end of a row may share its halo with the next's start."""
        axes = [
            (n + max(cells), stride) for n, cells, stride in zip(self.shape, halo, self.strides, strict=True) if stride
        ]
        return has_distinct_cells(tuple(n for n, _ in axes), tuple(stride for _, stride in axes))

    def can_be_written(self) -> bool:
        return min(self.strides, default=1) > 0 and has_distinct_cells(self.shape, self.strides)
