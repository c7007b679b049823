"""Writes the parts of a paper: tables as CSV, Markdown and LaTeX, the love plot and the methods paragraph."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from htefs_core.data.result import Result
from htefs_core.pipeline.analyses import get_result
from htefs_core.plugin_api.finding import Finding
from htefs_plugins.publication import build_paper_parts
from htefs_plugins.tables.writers.formats import encode_csv, write_csv

from .cells import Cells, format_cells
from .markup import escape_markdown, format_latex_table, format_markdown_table
from .staging import StagedDirectory

TABLE_SUFFIXES = ("csv", "md", "tex")
PAPER_FILES = (
    *("methods.md", "love_plot.pdf"),
    *(f"{stem}.{suffix}" for stem in ("flow", "table1", "estimates") for suffix in TABLE_SUFFIXES),
)


def write_paper(model: Any, directory: str | Path) -> None:
    """Write Table 1, a love plot, the flow of rows, the estimates with E-values and a methods paragraph.

    Args:
        model: A fitted model, or a Result.
        directory: Where to write them. The files are those of `paper/` in the output of `htefs fit`.
    """
    with StagedDirectory(Path(directory).expanduser(), PAPER_FILES) as staged:
        stage_paper_files(get_result(model), staged.stage_file)


def stage_paper_files(result: Result, stage_file: Callable[[str], Path]) -> None:
    from .document import save_picture

    for stem, finding in build_paper_parts(result).items():
        if cells := format_cells(finding, None):
            stage_table_files(stem, finding.table, cells, _format_caption(finding), stage_file)
        else:
            stage_file(f"{stem}.md").write_text(escape_markdown(_join_sentences(finding.sentences)) + "\n", "utf-8")
        for picture in finding.pictures:
            save_picture(picture, stage_file("love_plot.pdf"))


def stage_table_files(
    stem: str, table: pd.DataFrame, cells: Cells, caption: str, stage_file: Callable[[str], Path]
) -> None:
    """The DataFrame `table` as CSV, and its `cells` as Markdown and LaTeX."""
    texts = table.astype({name: "str" for name in table if table[name].dtype == object})
    write_csv([encode_csv(pa.Table.from_pandas(texts, preserve_index=False), True)], stage_file(f"{stem}.csv"))
    stage_file(f"{stem}.md").write_text(format_markdown_table(cells, caption), "utf-8")
    stage_file(f"{stem}.tex").write_text(format_latex_table(cells, caption), "utf-8")


def _format_caption(finding: Finding) -> str:
    return _join_sentences([f"{finding.verdict}.", *finding.sentences])


def _join_sentences(sentences: Iterable[str]) -> str:
    """Without the backticks that findings put around names."""
    return " ".join(sentences).replace("`", "")
