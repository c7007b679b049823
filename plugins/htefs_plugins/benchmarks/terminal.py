"""A study on the terminal: its progress and its ranking."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table

from htefs_core.wording import printable

from .text_table import TextTable

_HEADER_WIDTH, _MIN_TEXT_WIDTH, _UNBOUNDED = 10, 14, 1000


@contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and in a log a line for every tenth of the runs."""
    console = Console(stderr=True)
    columns = ("Runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:

        def update_progress(done: int, total: int) -> None:
            if not bar.tasks:
                console.print(f"{total:,} runs: {done:,} stored, {total - done:,} to run.", highlight=False)
                bar.add_task("", total=total, completed=done)
            elif not console.is_terminal and 10 * done // total > 10 * (done - 1) // total:
                console.print(f"{done:,} of {total:,} runs done.", highlight=False)
            bar.update(bar.task_ids[0], completed=done)

        yield update_progress


def print_table(table: TextTable, stderr: bool = False, with_title: bool = False) -> None:
    """Where the terminal is too narrow, words wrap, but numbers are never cut."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def make_printable(text: str) -> str:
        return printable(text).replace("−", "-").encode(console.encoding, "replace").decode(console.encoding)

    console.print(make_printable(f"{table.title}. {table.note}" if with_title else table.note))
    rows = [[make_printable(cell) for cell in row] for row in table.rows]
    columns = [Column(make_printable(title), overflow="fold") for title in table.header[: table.text_columns]]
    for index, title in enumerate(table.header[table.text_columns :], table.text_columns):
        lines = textwrap.wrap(make_printable(title).replace(":", ": "), _HEADER_WIDTH, break_long_words=False)
        width = max(map(len, [*lines, *(row[index] for row in rows)]))
        columns.append(Column("\n".join(lines), justify="right", width=width, no_wrap=True))
    min_width = sum((column.width or _MIN_TEXT_WIDTH) + 2 for column in columns)
    console.width = max(console.width, min_width) if console.is_terminal else _UNBOUNDED
    rich_table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for row in rows:
        rich_table.add_row(*row)
    console.print("", rich_table, "")
