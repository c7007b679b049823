"""Plain text for a terminal: wrapped paragraphs, aligned tables, and as much detail as a line limit allows."""

import textwrap
from collections.abc import Callable, Hashable, Iterable, Sequence

from attrs import frozen

from . import wording
from .cells import Cells

LINE_WIDTH, MAX_LINE_COUNT = 100, 30
MAX_NAME_LENGTH, MAX_CELL_LENGTH = 28, 44
REQUIRED = 0
"""The priority of what is printed whatever the limit."""


@frozen(eq=False)
class Entry:
    """One statement, at one or more levels of detail."""

    variants: Sequence[tuple[float, str]]
    """From the shortest: the priority, where lower comes first, and the text."""
    key: Hashable = None


@frozen(eq=False)
class Block:
    """Entries under a title. A block with nothing to show is left out."""

    entries: Sequence[Entry]
    title: str = ""
    format_omitted: Callable[[Sequence[Entry]], Iterable[str]] = lambda _: ()
    """Gives lines that stand for the entries that did not fit."""


def format_blocks(blocks: Sequence[Block], max_line_count: int | None) -> str:
    """Add each variant, in order of priority, if the whole text then still has at most `max_line_count` lines."""
    candidates = [(*variant, entry) for block in blocks for entry in block.entries for variant in entry.variants]
    candidates.sort(key=lambda candidate: candidate[0])
    texts = {entry: text for priority, text, entry in candidates if priority == REQUIRED or max_line_count is None}
    for priority, text, entry in candidates:
        if max_line_count is None or priority == REQUIRED:
            continue
        if _join_blocks(blocks, extended := texts | {entry: text}).count("\n") < max_line_count:
            texts = extended
    return _join_blocks(blocks, texts)


def _join_blocks(blocks: Sequence[Block], texts: dict[Entry, str]) -> str:
    paragraphs = []
    for block in blocks:
        omitted = [entry for entry in block.entries if entry not in texts]
        lines = [texts[entry] for entry in block.entries if entry in texts]
        if lines := lines + list(block.format_omitted(omitted) if omitted else ()):
            paragraphs.append("\n".join([block.title, *lines] if block.title else lines))
    return "\n\n".join(paragraphs)


def wrap_text(text: str, first_indent: str = "", indent: str = "") -> str:
    """`text` in lines of at most `LINE_WIDTH` characters, with control characters escaped."""
    printable = wording.printable(text)
    return textwrap.fill(
        printable, LINE_WIDTH, initial_indent=first_indent, subsequent_indent=indent, break_on_hyphens=False
    )


def align_cells(cells: Cells, indent: str = "  ") -> list[str]:
    """The header and each row as one line. Columns that are blank in every row are left out."""
    columns = [
        ([shorten_name(cell, MAX_CELL_LENGTH) for cell in column], is_number)
        for column, is_number in zip(zip(cells.header, *cells.rows, strict=True), cells.is_number, strict=True)
        if any(column[1:])
    ]
    aligned = [
        [f"{cell:{'>' if is_number else '<'}{max(map(len, column))}}" for cell in column]
        for column, is_number in columns
    ]
    return [(indent + "  ".join(row)).rstrip() for row in zip(*aligned, strict=True)]


def shorten_name(label: Hashable, max_length: int = MAX_NAME_LENGTH) -> str:
    name = wording.printable(str(label))
    return name if len(name) <= max_length else f"{name[: max_length - 11]}...{name[-8:]}"


def format_name_list(title: str, labels: Iterable[Hashable]) -> str:
    """`title` and as many of `labels` as fit on its line."""
    names = list(map(shorten_name, labels))
    lines = (f"{title}: {wording.names(names, count)}" for count in range(min(len(names), LINE_WIDTH), 0, -1))
    return next(line for line in lines if len(line) <= LINE_WIDTH)


def end_sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
