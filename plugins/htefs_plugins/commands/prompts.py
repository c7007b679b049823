"""The checklist that `htefs fit` shows on a terminal: the doubtful columns and families, with the guesses ticked."""

import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Hashable, Sequence

import click
from attrs import define

from htefs_core import wording
from htefs_core.data.result import Result

from .progress import INTERRUPTED

MAX_DISPLAYED_NAMES = 12
MIN_WRAP_WIDTH = 20
INDENT = " " * 10
MARKS = {"pre": "[x]", "post": "[ ]", None: "[?]"}
INSTRUCTIONS = "Type numbers to toggle (1 3), ?1 if you don't know, y to confirm the list, or s to skip"


@define
class ChecklistItem:
    labels: list[Hashable]
    details: list[str]
    guess: str
    timing: str | None
    """The answer: "pre", "post", or None if the user does not know."""


def is_interactive() -> bool:
    """Whether a person can answer. A background job would be suspended when it read from its terminal."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        return False
    try:
        return sys.platform == "win32" or os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


def ask_for_timing(result: Result) -> dict[str, list[Hashable]]:
    """The columns that the user confirms as "pre" and as "post". It is empty if the user confirms none."""
    if not (items := build_checklist(result)):
        _print_lines("No column's timing is in doubt.")
        return {}
    averages = wording.names(wording.effect(result, comparison.ate, signed=True) for comparison in result.comparisons)
    _print_lines("", f"The average effect, {averages} so far, depends on when these columns were measured.")
    _print_checklist(items, with_details=True)
    while (answer := _read_answer()) not in ("y", "yes"):
        if answer in ("s", "skip"):
            return {}
        if _update_checklist(items, answer):
            _print_checklist(items)
        else:
            _print_lines(f"Expected numbers from 1 to {len(items)}, y or s, but got {answer!r}.")
    answers: dict[str, list[Hashable]] = {}
    for item in items:
        if item.timing:
            answers.setdefault(item.timing, []).extend(item.labels)
    if flags := [f"--{timing}={shlex.quote(str(label))}" for timing, labels in answers.items() for label in labels]:
        _print_lines(f"To repeat this result, add: {' '.join(flags)}")
    return answers


def build_checklist(result: Result) -> list[ChecklistItem]:
    """An item for each question. It includes the members of the column's family that have the same guess."""
    problem, selection = result.problem, result.selection
    undeclared = problem.columns.keys() - problem.pre - problem.post
    guesses = {node: "post" if p >= 0.5 else "pre" for node, p in selection.p_post.items() if node in undeclared}
    items: list[ChecklistItem] = []
    for node in [*selection.questions, *(node for reading in selection.readings for node in reading.columns)]:
        if node not in undeclared:
            continue
        guess = guesses.get(node, "pre" if node in selection.kept else "post")
        family = [other for other in selection.get_family(node) if other != node and other in undeclared]
        # An answer must not declare a column that the checklist does not display.
        members = [node, *(other for other in family if guesses.get(other) == guess)][:MAX_DISPLAYED_NAMES]
        undeclared -= set(members)
        details = [problem.description(node), selection.verdicts[node].reason if node in selection.verdicts else ""]
        items.append(ChecklistItem(list(map(problem.label, members)), list(filter(None, details)), guess, guess))
    return items


def _read_answer() -> str:
    """An empty line is no answer, so a key that was pressed during the fit confirms nothing."""
    try:
        return str(click.prompt(INSTRUCTIONS, err=True)).strip().lower()
    except click.Abort:
        _print_lines("", "Stopped.")
        raise SystemExit(INTERRUPTED) from None


def _update_checklist(items: Sequence[ChecklistItem], answer: str) -> bool:
    """Apply an answer such as "1 ?3". Return False, with no item changed, if any part of it is invalid."""
    items_by_number = {str(number): item for number, item in enumerate(items, 1)}
    tokens = re.findall(r"[^\s,]+", answer)
    if not all(token.removeprefix("?") in items_by_number for token in tokens):
        return False
    for token in tokens:
        item = items_by_number[token.removeprefix("?")]
        item.timing = None if token.startswith("?") else {"pre": "post", "post": "pre", None: item.guess}[item.timing]
    return True


def _print_checklist(items: Sequence[ChecklistItem], with_details: bool = False) -> None:
    _print_lines("[x] before the treatment   [ ] after it   [?] unknown", "")
    for number, item in enumerate(items, 1):
        _print_lines(f"{number:>3} {MARKS[item.timing]} {', '.join(map(str, item.labels))}")
        if with_details:
            width = max(shutil.get_terminal_size().columns - len(INDENT), MIN_WRAP_WIDTH)
            _print_lines(*(INDENT + line for detail in item.details for line in textwrap.wrap(detail, width)))
    _print_lines("")


def _print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(wording.printable(line), err=True)
