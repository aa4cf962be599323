"""The shim's marker functions, where it is preloaded."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_process = ctypes.CDLL(None)
_set_model = getattr(_process, "cudnntrace_model", None)
_count_step = getattr(_process, "cudnntrace_step", None)
_open_models: list[bytes] = []


def is_tracing() -> bool:
    """Whether the shim is loaded into this process."""
    return _set_model is not None


@contextmanager
def model(name: str) -> Iterator[None]:
    """Gives the process's cuDNN calls to the model `name`. Blocks nest; it also decorates."""
    encoded = name.encode(errors="backslashreplace")
    _open_models.append(encoded)
    _announce()
    try:
        yield
    finally:
        # Blocks in threads or generators need not end in order.
        del _open_models[~_open_models[::-1].index(encoded)]
        _announce()


def step() -> None:
    """Counts one step of the current model. Call it once in each step."""
    if _count_step is not None:
        _count_step()


def _announce() -> None:
    if _set_model is not None:
        _set_model(_open_models[-1] if _open_models else None)
