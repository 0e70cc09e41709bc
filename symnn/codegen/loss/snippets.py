"""Picks the definitions that some generated code needs from those that it might."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from importlib.resources import files

DEFINED = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
WORD = re.compile(r"\w+")


def by_name(sources: Iterable[str]) -> dict[str, str]:
    return {found[1]: source.strip() for source in sources if (found := DEFINED.search(source))}


@cache
def prelude(package: str) -> dict[str, str]:
    """The definitions in a package's prelude.py. It is cut at blank lines, since parsing it would slow each solve."""
    return by_name((files(package) / "prelude.py").read_text(encoding="utf-8").split("\n\n\n")[1:])


def needed(code: str, definitions: Mapping[str, str]) -> list[str]:
    """The definitions that the code uses, at any remove, in their order."""
    used, pending = set[str](), [code]
    while pending:
        new = (definitions.keys() & _words(pending.pop())) - used
        used |= new
        pending += [definitions[name] for name in new]
    return [source for name, source in definitions.items() if name in used]


@lru_cache(maxsize=128)
def _words(code: str) -> frozenset[str]:
    return frozenset(WORD.findall(re.sub(r"#.*", "", code)))
