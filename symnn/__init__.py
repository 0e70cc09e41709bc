"""symnn compiles equations into a trained torch model, with an estimate of its error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symnn.api import compile, explain, load, solve
    from symnn.diagnostics import InputError

__all__ = ["InputError", "compile", "explain", "load", "solve"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """Imports on first use, so that each stage can be loaded without the others."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'symnn' has no attribute {name!r}")
    return getattr(import_module("symnn.diagnostics" if name == "InputError" else "symnn.api"), name)


def __dir__() -> list[str]:
    return __all__
