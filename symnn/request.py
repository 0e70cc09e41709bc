"""A compiled problem as plain data, which the numerical half can hold without importing sympy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from symnn.diagnostics import InputError, error, in_backticks

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    """What to compile. With `text` and `files` given, nothing is read from disk."""

    path: str
    set: Options = field(default_factory=dict)
    train: Options = field(default_factory=dict)
    text: str | None = None
    files: Mapping[str, Any] | None = None  # CSV texts and, among them, the functions from Python

    @property
    def functions(self) -> dict[str, Any]:
        """By the name of the `let` that each replaces."""
        return {each.name: each for each in (self.files or {}).values() if not isinstance(each, str)}

    def saved_files(self) -> dict[str, Any]:
        texts = {name: each for name, each in (self.files or {}).items() if isinstance(each, str)}
        functions = {name: each.saved() for name, each in (self.files or {}).items() if name not in texts}
        return {"files": texts} | ({"functions": functions} if functions else {})

    def supply(self, functions: Options) -> None:
        """Gives a saved request its functions back."""
        for name, function in functions.items():
            if name not in self.functions or not callable(function):
                wanted = in_backticks(self.functions) if self.functions else "none"
                raise refusal(f"`set` gives a saved solution back its Python functions, and this one had {wanted}")
            self.functions[name].supply(function)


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
