import atexit
import functools
import inspect
import os
import reprlib
from collections.abc import Callable, Hashable
from typing import Any, Literal

from tiletune import _native
from tiletune._arguments import flag, mistake, number, text
from tiletune._native import BadInput, Kernel

_MOST_REMEMBERED = 8192


class Tuner:
    """Finds kernels in a tuning database, and tunes those that it lacks.

    Args:
        database: A file. None means `TILETUNE_DB`, or else the user's cache folder.
        read_only: Create and write nothing.
        on_miss: What a call does about a problem that has not been tuned on this kind of GPU. The default tuner's
            is "", which means `TILETUNE_ON_MISS`, or else "predict".
        budget_s: How long one problem may be tuned. A range may take twice that.
    """

    def __init__(
        self,
        database: str | os.PathLike[str] | None = None,
        *,
        read_only: bool = False,
        on_miss: Literal["predict", "background", "tune", "fail", ""] = "predict",
        budget_s: float = 10.0,
    ) -> None:
        wanted = "a path"
        path = text("database", os.fspath(database) if isinstance(database, os.PathLike) else database or "", wanted)
        if "\0" in path:
            raise mistake("database", path, wanted)
        read_only = flag("read_only", read_only)
        self._native = _native.Tuner(path, read_only, text("on_miss", on_miss), number("budget_s", budget_s))
        self._reopen = functools.partial(
            type(self), path and os.path.abspath(path), read_only=read_only, on_miss=on_miss, budget_s=budget_s
        )
        self._tunes_misses = (on_miss or os.environ.get("TILETUNE_ON_MISS")) == "tune"
        self._calls: dict[Hashable, Any] = {}
        """What operations have worked out about arrays of given forms."""

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def __deepcopy__(self, memo: object) -> "Tuner":
        return self

    def best(self, operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel that `operation(*args, **kwargs)` would launch, of a product, a `Stencil` or a `CustomKernel`.

        For a product, `m=(least, most)` stands for all those counts of rows, in place of the arrays' own.
        """
        return self._kernel(operation, False, args, kwargs)

    def tune(self, operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Kernel:
        """As `best`, tuning first if need be. The arrays are left alone."""
        kernel = self._kernel(operation, True, args, kwargs)
        self._forget_calls()
        return kernel

    def _forget_calls(self) -> None:
        """After tuning, which may have found better kernels for them."""
        global _implicit
        self._calls.clear()
        if self is not _implicit:
            _implicit = None  # It may share the database, and hold a prediction for this problem.

    def _kernel(self, operation: Callable[..., Any], tune: bool, args: Any, kwargs: Any) -> Kernel:
        find: Callable[..., Kernel] | None = getattr(operation, "_find_kernel", None)
        if find is None or isinstance(operation, type):
            wanted = "tiletune's matmul or linear, a Matmul, a Stencil or a CustomKernel"
            raise BadInput(f"{reprlib.repr(operation)} cannot be tuned; pass {wanted}")
        try:
            return find(self, tune, *args, **kwargs)
        except TypeError:
            try:
                inspect.signature(find).bind(self, tune, *args, **kwargs)
            except TypeError as error:
                raise BadInput(f"{error}; pass the arguments of a call, other than its tuner") from None
            raise

    def _is_final(self, kernel: Kernel) -> bool:
        """Not while a better one compiles, nor if a graph is being captured and a later call should tune."""
        return not kernel.provisional and (kernel.origin == "measured" or not self._tunes_misses)

    def _remember(self, key: Hashable, call: object, kernel: Kernel | None) -> None:
        if kernel is not None and not self._is_final(kernel):
            return
        if len(self._calls) >= _MOST_REMEMBERED:
            self._calls.clear()
        self._calls[key] = call


_chosen: Tuner | None = None
_implicit: Tuner | None = None


def set_default_tuner(tuner: Tuner | None) -> None:
    """Sets the tuner of calls that name none. None restores the default one."""
    global _chosen
    _chosen = None if tuner is None else checked_tuner(tuner)


def checked_tuner(tuner: object) -> Tuner:
    if isinstance(tuner, Tuner):
        return tuner
    raise mistake("tuner", tuner, "a tiletune.Tuner, or None")


def default_tuner() -> Tuner:
    global _implicit
    tuner = _chosen or _implicit
    if tuner is None:
        tuner = _implicit = Tuner(on_miss="")
    return tuner


@atexit.register
def _close_default_tuners() -> None:
    """A tuner saves its last misses when it is destroyed."""
    global _chosen, _implicit
    _chosen = _implicit = None
