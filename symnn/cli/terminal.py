"""What a person sees: a progress bar and a short summary. Users' text is never read as markup."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from symnn.diagnostics import printable
from symnn.output.display import Section


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


@contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Callable[[float, str], None] | None]:
    if not (shown and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    texts = [TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("title", "text")]
    columns = texts[0], BarColumn(), TimeElapsedColumn(), texts[1]
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task("", total=1, title=printable(title), text="")
        yield lambda fraction, text: bar.update(task, completed=min(fraction, 0.999), text=text)


def show(headline: str, good: bool, remarks: Iterable[str], sections: Iterable[Section], last: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(printable(headline), style="bold green" if good else "bold red", soft_wrap=True)
    for remark in remarks:
        console.print(printable(remark), soft_wrap=True)
    for section in sections:
        table = Table(*(Column(Text(printable(title), "dim"), overflow="fold") for title in section.header), box=None)
        for row in section.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(f"\n{printable(section.title)}", style="bold")
        console.print(table)
    console.print(f"\n{printable(last)}", style="dim", soft_wrap=True)
