"""The result as one self-contained HTML page, and as a notebook shows it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from htefs_core.data.result import Result
from htefs_core.pipeline.analyses import Section, analyse_all
from htefs_core.plugin_api.finding import Finding, Picture
from htefs_plugins.publication import build_paper_parts

from . import drawing, outline, wording
from .cells import format_cells
from .document import render_picture, render_template, write_page

PART_TITLES = {
    "effect": "The average effect",
    "whom": "For whom?",
    "trust": "How far can it be trusted?",
    "more": "Further analyses",
}
ROLE_MEANINGS = {
    "post-treatment": "follows from the treatment or the outcome; adjusting for it would bias the effect",
    "uncertain": "nothing settles whether it came before or after the treatment",
    "confounder": "goes with both the treatment and the outcome; the comparison must allow for it",
    "predictor": "goes with the outcome but not the treatment; adjusting for it sharpens the estimate",
    "instrument": "predicts the treatment but not the outcome; adjusting for it would only add variance",
    "irrelevant": "was not found to matter to either",
    "unusable": "cannot serve as a measurement, like an identifier or a constant",
}
NOTEBOOK_PICTURE_COUNT = 2

log = logging.getLogger("htefs")


def write_report(result: Result, sections: Sequence[Section], path: str | Path) -> None:
    """Write the page. A failure leaves any earlier file as it was."""
    write_page("report.html", Path(path), paper_parts=build_paper_parts(result), **_build_context(result, sections))


def render_notebook_view(result: Result) -> str:
    """The top of the page, its first pictures and the columns' roles."""
    sections = analyse_all(result)
    pictures = [picture for section in sections for picture in section.finding.pictures][:NOTEBOOK_PICTURE_COUNT]
    return render_template("notebook.html", pictures=pictures, **_build_context(result, sections))


def render_finding(finding: Finding) -> str:
    """One finding, as a notebook shows it."""
    return render_template("finding.html", finding=finding, **FINDING_CONTEXT)


def _build_context(result: Result, sections: Sequence[Section]) -> dict[str, Any]:
    return {
        "result": result,
        "sections": sections,
        "columns": _describe_columns(result, sections),
        "outline": outline,
        "titles": PART_TITLES,
        "meanings": ROLE_MEANINGS,
    } | FINDING_CONTEXT


def _render_svg(picture: Picture) -> Markup | None:
    """None if the drawing fails, which must not cost the reader the page."""
    try:
        return render_picture(
            picture.draw, picture.caption, picture.height or drawing.HEIGHT, picture.width or drawing.WIDTH
        )
    except Exception as error:
        log.warning("A picture could not be drawn: %r", error)
        return None


def _describe_columns(result: Result, sections: Sequence[Section]) -> list[dict[str, Any]]:
    """A row per input column: by role, and within a role the modifiers, the kept ones, then the largest shifts."""
    shifts, order = outline.collect_shifts(result, sections), list(ROLE_MEANINGS)
    descriptions = {column.label: column.description for column in result.problem.columns.values()}
    rows = [
        {"label": label, "description": descriptions.get(label), "shift": shifts.get(label), **row}
        for label, row in result.roles.to_dict("index").items()
    ]
    return sorted(
        rows, key=lambda row: (order.index(row["role"]), -row["modifier"], -row["kept"], -abs(row["shift"] or 0))
    )


FINDING_CONTEXT = {
    "wording": wording,
    "colours": drawing.ROLE_COLOURS,
    "default_width": drawing.WIDTH,
    "format_cells": format_cells,
    "render_svg": _render_svg,
}
