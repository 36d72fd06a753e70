"""Results go to standard output and everything else to standard error. Text is never read as markup."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TypeVar

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn, track
from rich.table import Table
from rich.text import Text

_T = TypeVar("_T")
_LINE_SECONDS = 10


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which file names can hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_message(message: str, style: str = "") -> None:
    Console(stderr=True).print(Text(printable(message), style), soft_wrap=True)


def show(result: RenderableType) -> None:
    if isinstance(result, str):
        Console().print(Text(printable(result)), soft_wrap=True)
        return
    # Wide enough for any table: to fit a narrow terminal or a pipe, Rich would cut digits off.
    Console(width=1000).print(result)


def show_fields(fields: dict[str, str]) -> None:
    """Names and values in two columns. A value may have several lines."""
    width = max(map(len, fields))
    for name, value in fields.items():
        for number, line in enumerate(value.strip().split("\n")):
            show(f"  {'' if number else name:<{width}}  {line}")


def show_json(result: dict[str, object]) -> None:
    sys.stdout.write(json.dumps(result, indent=2, allow_nan=False) + "\n")


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], *, labels: int = 1) -> Table:
    """Make a table whose first `labels` columns are text, and the rest numbers."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for position, header in enumerate(headers):
        result.add_column(Text(header), justify="left" if position < labels else "right")
    for row in rows:
        result.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    return result


@contextmanager
def counting(description: str, unit: str = "crops") -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows (done, total): as a bar on a terminal, and elsewhere as a line now and then.

    A count that has been shown is shown to its end.
    """
    console = Console(stderr=True)
    due = 0.0
    is_under_way = False
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TextColumn(unit), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    with bar:
        task = bar.add_task(printable(description), total=None)

        def update(done: int, total: int) -> None:
            nonlocal due, is_under_way
            if bar.tasks[0].total is None:  # What was done before this run says nothing of its speed.
                bar.reset(task, completed=done, total=total)
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and (time.monotonic() >= due or (is_under_way and done == total)):
                left = bar.tasks[0].time_remaining if done < total else None
                remaining = f", {timedelta(seconds=left)} left" if left else ""
                print_message(f"{description}: {done} of {total} {unit}{remaining}")
                due = time.monotonic() + _LINE_SECONDS
                is_under_way = done < total

        yield update


@contextmanager
def counting_stages(unit: str) -> Iterator[Callable[[str, int, int], None]]:
    """Give a function that shows (stage, done, total) as `counting` does, one stage after another."""
    updates: dict[str, Callable[[int, int], None]] = {}
    with ExitStack() as current:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in updates:
                current.close()
                updates[stage] = current.enter_context(counting(stage, unit))
            updates[stage](done, total)

        yield update


def progress(items: Sequence[_T], description: str) -> Iterable[_T]:
    """Show a bar that redraws only between items, so that it takes no time from what is being measured."""
    console = Console(stderr=True)
    is_hidden = not console.is_terminal
    return track(items, description, console=console, transient=True, auto_refresh=False, disable=is_hidden)
