"""Tables and text as Markdown and LaTeX. Every cell is escaped, so a label cannot become markup or a command."""

import re

from . import wording
from .cells import Cells

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#!@^{}]|(?<=\w):(?=//)|(?<=www)\.")
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's `\\` or a rule, these would start an optional argument.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "τ": r"$\tau$",
    "−": "$-$",
    "–": "--",
}


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", wording.printable(text))


def escape_latex(text: str) -> str:
    return wording.printable(text).translate(str.maketrans(_LATEX_ESCAPES))


def format_markdown_table(cells: Cells, caption: str) -> str:
    header, *rows = (list(map(escape_markdown, row)) for row in (cells.header, *cells.rows))
    alignments = ["--:" if is_number else "---" for is_number in cells.is_number]
    lines = [f"| {' | '.join(row)} |" for row in (header, alignments, *rows)]
    return "\n".join([*lines, "", escape_markdown(caption), ""])


def format_latex_table(cells: Cells, caption: str) -> str:
    """A `longtable` with the rules of `booktabs`."""
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (cells.header, *cells.rows))
    alignments = "".join("r" if is_number else "l" for is_number in cells.is_number)
    lines = [r"% Needs \usepackage{booktabs,longtable}", rf"\begin{{longtable}}{{{alignments}}}"]
    lines += [rf"\caption{{{escape_latex(caption)}}} \\", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}", ""])
