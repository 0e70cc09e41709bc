"""Places in a user's file, and the messages that point at them."""

from __future__ import annotations

import difflib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

MOST_SHOWN = 20
QUOTE_WIDTH = 100
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, eq=False)
class Source:
    """A named text: a file, or the value of a command-line option."""

    name: str
    text: str = field(repr=False)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def line_text(self, line: int) -> str:
        start = self.line_starts[line - 1]
        end = self.line_starts[line] if line < len(self.line_starts) else len(self.text)
        return self.text[start:end].rstrip("\r\n")

    def at(self, line: int, column: int = 1, length: int | None = None) -> Span:
        """The span from a line and column, both counted from 1, by default to the end of that line."""
        line = max(1, min(line, len(self.line_starts)))
        start = self.line_starts[line - 1] + column - 1
        return Span(self, start, start + (len(self.line_text(line)) - column + 1 if length is None else length))


class Span(NamedTuple):
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def brief(self) -> str:
        """The text on one short line, to quote inside a message."""
        return shortened(" ".join(self.text.split()), 60)

    def to(self, other: Span) -> Span:
        return Span(self.source, self.start, other.end)


@dataclass(frozen=True)
class Diagnostic:
    """What is wrong, where, and the likely repair."""

    span: Span | None
    message: str
    hint: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        span, label = self.span, "warning: " if self.severity == "warning" else ""
        place = f"{span.source.name}:{span.line}:{span.column}: " if span else ""
        lines = [f"{place}{label}{self.message}", *(_quote(span) if span else ())]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(printable(line) for line in lines)


class InputError(Exception):
    """Bad input. `str` of it is the text to show."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))

    def __str__(self) -> str:
        shown = [str(diagnostic) for diagnostic in self.diagnostics[:MOST_SHOWN]]
        if len(self.diagnostics) > MOST_SHOWN:
            shown.append("More errors follow these.")
        return "\n".join(shown)


def error(span: Span | None, message: str, hint: str = "") -> InputError:
    """An exception with one diagnostic, to raise."""
    return InputError(Diagnostic(span, message, hint))


class Collector:
    """Gathers diagnostics, so that one run reports several."""

    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def error(self, span: Span | None, message: str, hint: str = "") -> None:
        self._add([Diagnostic(span, message, hint)])

    def warn(self, span: Span | None, message: str, hint: str = "") -> None:
        if (warning := Diagnostic(span, message, hint, "warning")) not in self.warnings:
            self.warnings.append(warning)

    @contextmanager
    def catching(self, span: Span | None = None) -> Iterator[None]:
        """Records an `InputError` from the block and goes on after it. `span` is blamed for errors with no place."""
        try:
            yield
        except InputError as caught:
            self._add(Diagnostic(each.span or span, each.message, each.hint) for each in caught.diagnostics)
        except RecursionError:
            self.error(span, "this is nested too deeply to work with", "write it with fewer levels")

    def finish(self) -> None:
        """Raises the errors so far, in the order of the file."""
        if self.errors:
            raise InputError(*sorted(self.errors, key=lambda each: each.span.start if each.span else -1))

    def _add(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.errors += [each for each in diagnostics if each not in self.errors]
        if len(self.errors) > MOST_SHOWN:
            self.finish()


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A hint that names the nearest candidate, or nothing."""
    known = sorted(candidates)
    close = [each for each in known if each.lower() == word.lower()] or difflib.get_close_matches(word[:80], known, 1)
    return f"did you mean `{close[0]}`?" if close else ""


def listing(words: Iterable[str], last: str = "and") -> str:
    """`a, b and c`, cut short if there are many."""
    *first, final = list(words) or [""]
    if len(first) > 14:
        first, final = first[:12], f"{len(first) - 11} more"
    return f"{', '.join(first)} {last} {final}" if first else final


def in_backticks(words: Iterable[object]) -> str:
    """A listing of names, each in backticks."""
    return listing(f"`{word}`" for word in words)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def cited(spans: Iterable[Span]) -> str:
    """`line 3`, or `lines 3 and 5`."""
    lines = sorted({span.line for span in spans})
    return f"line{'s' * (len(lines) > 1)} {listing(map(str, lines))}"


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def printable(text: str) -> str:
    """The text with control characters blanked, so that it cannot drive a terminal or end a comment."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def _quote(span: Span) -> list[str]:
    text, column = span.source.line_text(span.line), span.column - 1
    if not text.strip():
        return []
    if column > QUOTE_WIDTH - 20:
        text, column = f"...{text[column - 40 :]}", 43
    text = shortened(text, QUOTE_WIDTH)
    width = max(1, min(span.end - span.start, len(text) - column))
    return [f"    {text}", f"    {' ' * column}{'^' * width}"]
