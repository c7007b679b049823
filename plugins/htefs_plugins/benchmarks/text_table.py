"""A table of formatted cells, and its rendering as Markdown and LaTeX."""

from collections.abc import Callable, Iterator

import pandas as pd
from attrs import frozen

from htefs_plugins.reports.markup import escape_latex, escape_markdown


@frozen
class TextTable:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The number of leading columns that hold text and not numbers."""
    bold_cells: frozenset[tuple[int, int]] = frozenset()
    """Row and column indices."""

    @classmethod
    def from_frame(
        cls, title: str, note: str, cells: pd.DataFrame, text_columns: int = 1, is_bold: pd.DataFrame | None = None
    ) -> TextTable:
        """The index of `cells` becomes the first column."""
        rows = [[str(cell) for cell in row] for row in cells.itertuples(name=None)]
        indices = () if is_bold is None else zip(*is_bold.to_numpy().nonzero(), strict=True)
        bold_cells = frozenset((int(row), int(column) + 1) for row, column in indices)
        return cls(title, note, [str(cells.index.name), *map(str, cells.columns)], rows, text_columns, bold_cells)

    def to_markdown(self) -> str:
        alignments = [":--" if index < self.text_columns else "--:" for index in range(len(self.header))]
        header, *rows = self._render_cells(escape_markdown, "**{}**")
        lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *rows))
        return f"## {escape_markdown(self.title)}\n\n{escape_markdown(self.note)}\n\n{lines}\n"

    def to_latex(self) -> str:
        header, *rows = (
            " & ".join(row) + r" \\" for row in self._render_cells(escape_latex, r"{{\bfseries\boldmath {}}}")
        )
        alignments = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        caption = rf"\caption{{{escape_latex(self.title)}. {escape_latex(self.note)}}}"
        body = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([r"\begin{table}[htbp]", r"\centering", caption, *body, r"\end{tabular}", r"\end{table}", ""])

    def _render_cells(self, escape: Callable[[str], str], bold_template: str) -> Iterator[list[str]]:
        for row_index, row in enumerate([self.header, *self.rows], -1):
            yield [
                bold_template.format(escape(cell)) if (row_index, index) in self.bold_cells else escape(cell)
                for index, cell in enumerate(row)
            ]
