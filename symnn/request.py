"""A compiled problem as plain data, which the numerical half can hold without importing sympy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from symnn.diagnostics import InputError, error

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """What to compile. With `text` and `files` given, nothing is read from disk."""

    path: str
    set: Options = field(default_factory=dict)
    train: Options = field(default_factory=dict)
    text: str | None = None
    files: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Problem:
    """A request that compiles to the same problem anywhere, and the code and data that it gave."""

    request: Request
    source: str
    data: Any
    warnings: tuple[str, ...]

    @property
    def name(self) -> str:
        return Path(self.request.path).name


def refusal(message: str) -> InputError:
    """An error in the user's input that has no place in a file."""
    return error(None, message)
