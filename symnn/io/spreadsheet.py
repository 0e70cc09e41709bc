"""Writes CSV at full precision, in a form that no spreadsheet takes for a formula."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from symnn.output.display import Columns

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(columns: Columns) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    if all(map(_is_numeric, columns.values())):
        rows = zip(*(map(repr, cells.tolist()) for cells in columns.values()), strict=True)
        text.writelines(f"{line}\n" for line in map(",".join, rows))  # numbers need no quoting, and this is faster
    else:
        safe = (cells.tolist() if _is_numeric(cells) else map(_cell, cells) for cells in columns.values())
        writer.writerows(zip(*safe, strict=True))
    return text.getvalue().encode()


def by_column(rows: Sequence[Mapping[str, Any]], only: Iterable[str] | None = None) -> dict[str, list[Any]]:
    """Rows turned into columns, with None where a row lacks one."""
    present = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in only or present if name in present}


def _is_numeric(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fi"


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) and not _is_number(value) else value
    return value.item() if isinstance(value, np.generic) else value


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
