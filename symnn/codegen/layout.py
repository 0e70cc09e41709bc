"""Plain data as Python source, wrapped to the width of the page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from symnn.codegen.names import WIDTH

TEST, SUM, PRODUCT, POWER, ATOM = range(5)


class Code(NamedTuple):
    """A Python expression."""

    text: str
    binding: int = ATOM
    rank: int = 0  # 0 for a constant; the later the argument of its function that it uses, the higher

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def flatten(nested: Any) -> Iterator[Any]:
    if isinstance(nested, tuple):
        for each in nested:
            yield from flatten(each)
    else:
        yield nested


def literal(value: Any, used: int = 0, indent: int = 0, single: str = ",") -> str:
    """Source for numbers, strings, `Code`, and tuples, lists and dicts of them. `used` columns come before it."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, str):
        text = repr(value)
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if not isinstance(value, (tuple, list, dict)):
        return repr(float(value) if isinstance(value, float) else value)
    opener, closer = "{}" if isinstance(value, dict) else "[]" if isinstance(value, list) else "()"
    keys = [f"{literal(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    items = list(value.values() if isinstance(value, dict) else value)
    texts = [key + literal(item, indent + 4 + len(key), indent + 4) for key, item in zip(keys, items, strict=True)]
    flat = ", ".join(texts) + (single if opener == "(" and len(items) == 1 else "")
    if "\n" not in flat and used + len(flat) + 3 <= WIDTH:
        return opener + flat + closer
    packed = opener != "{" and all(len(text) < 30 for text in texts)
    lines: list[str] = []
    for text in texts:
        if packed and lines and len(lines[-1]) + len(text) + 2 <= WIDTH:
            lines[-1] += f" {text},"
        else:
            lines.append(f"{' ' * (indent + 4)}{text},")
    return "\n".join([opener, *lines, " " * indent + closer])


def changed_fields(record: Any) -> dict[str, Any]:
    """The fields of a record that differ from their defaults."""
    return {
        field.name: getattr(record, field.name)
        for field in fields(record)
        if field.default is MISSING or getattr(record, field.name) != field.default
    }
