"""The attributes that a module's `forward` reads. What was learnt of it holds only while they stay as they are."""

import inspect
from typing import Any

import torch

from tiletune.torch import _layers

Settings = dict[str, Any]
"""By name, with `...` for one that the module lacks."""

_EVERY_MODULES = frozenset(dir(torch.nn.Module()))
_CONSTANTS = (bool, int, float, str, type(None), type(...))


def listening(module: Any, is_training: bool, heard: Settings) -> Any:
    """A stand-in that notes what is read of it. It raises if it is changed, or asked for what could change unseen."""
    twin = _layers.stand_in(module)
    vars(twin).update(training=is_training, _modules=dict(module._modules), _buffers=dict(module._buffers))
    registered = {*module._modules, *module._parameters, *module._buffers}

    def read(self: Any, name: str) -> Any:
        if not (name in _EVERY_MODULES or name in registered or name.startswith("__")):
            value = getattr(module, name, ...)
            if not (isinstance(value, _CONSTANTS) or callable(value)):
                raise RuntimeError(f"{name} may change")
            if not inspect.ismethod(value):
                heard[name] = value
        return object.__getattribute__(self, name)

    def write(self: Any, name: str, value: Any) -> None:
        raise RuntimeError(f"{name} is set")

    kind = type(twin)
    twin.__class__ = type(kind.__name__, (kind,), {"__getattribute__": read, "__setattr__": write})
    return twin


def are_kept(module: Any, settings: Settings) -> bool:
    return all(getattr(module, name, ...) == value for name, value in settings.items())
