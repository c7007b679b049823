"""The scorecard of several outcomes: as text, as JSON and as a page."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from htefs_core.data.result import Result
from htefs_core.pipeline.analyses import Section

from . import outline, record, terminal, wording
from .cells import Cells, format_interval, format_number, get_max_magnitude
from .layout import MAX_LINE_COUNT, REQUIRED, Block, Entry, align_cells, format_blocks, format_name_list, wrap_text
from .terminal import Priority

if TYPE_CHECKING:
    from htefs_plugins.outcomes.scorecard import Scorecard

type SectionsByOutcome = Mapping[Hashable, Sequence[Section]]

FORMAT_VERSION = 1
MIN_ROWS_SHOWN = 12
HEADER = ["Outcome", "Arm", "Control", "Effect", "95% interval", "Lift", "Adjusted p", "Variance cut"]


def format_scorecard(
    scorecard: Scorecard, sections: SectionsByOutcome, verbose: bool = False, max_line_count: int = MAX_LINE_COUNT
) -> str:
    """The table, what no fit adjusts for, and the fits' open questions, notes and warnings."""
    header, *rows = align_cells(tabulate_scorecard(scorecard))
    table = [Entry([(REQUIRED, f"{wrap_text(describe_scorecard(scorecard))}\n{header}")])]
    table += [
        Entry([(REQUIRED if index < MIN_ROWS_SHOWN else Priority.REQUESTED, row)]) for index, row in enumerate(rows)
    ]
    checks = [
        entry
        for result, by_arm, prefix in _list_distinct_checks(scorecard, sections)
        for entry in terminal.build_analysis_entries(result, by_arm, False, Priority.CHECK, prefix)
    ]
    blocks = [
        Block(table, format_omitted=lambda omitted: [f"  {wording.count(len(omitted), 'more row')} under --verbose."]),
        Block([Entry([(Priority.COLUMN_LIST, line)]) for line in _describe_columns(scorecard)]),
        terminal.build_note_block(list_scorecard_notes(scorecard)),
        Block(checks, "Checks:", terminal.format_omitted_warnings),
    ]
    if not verbose:
        return format_blocks([*blocks, Block([Entry([(REQUIRED, terminal.FOOTER)])])], max_line_count)
    summaries = (terminal.format_summary(result, sections[label], True) for label, result in scorecard.results.items())
    return f"\n\n{'-' * 40}\n\n".join([format_blocks(blocks, None), *summaries])


def describe_scorecard(scorecard: Scorecard) -> str:
    first = next(iter(scorecard.results.values()))
    populations = wording.names(dict.fromkeys(result.population for result in scorecard.results.values()))
    text = f"{outline.describe_contrast(first)} The averages describe {populations}."
    if len(scorecard.table) > 1:
        text += f" The p-values are adjusted for {len(scorecard.table)} tests (Holm-Sidak); the intervals are not."
    return text


def tabulate_scorecard(scorecard: Scorecard, with_lift_interval: bool = False) -> Cells:
    rows, has_arms = [], scorecard.table.arm.nunique() > 1
    for _, by_arm in scorecard.table.groupby("outcome", sort=False):
        scale = get_max_magnitude(by_arm[["effect", "low", "high"]].to_numpy().ravel())
        for row in by_arm.itertuples():
            lift = "" if pd.isna(row.lift) else wording.percent(row.lift, signed=True)
            if lift and with_lift_interval:
                lift += " ({} to {})".format(*(wording.percent(end, True) for end in (row.lift_low, row.lift_high)))
            reduction = row.variance_reduction_share
            rows.append(
                [
                    str(row.outcome),
                    str(row.arm) * has_arms,
                    format_number(row.control_mean, scale),
                    format_number(row.effect, scale, signed=True),
                    format_interval(row.low, row.high, scale),
                    lift,
                    wording.p_value(row.p_adjusted),
                    "" if pd.isna(reduction) else f"{max(reduction, 0):.0%}",
                ]
            )
    indices = [index for index in range(len(HEADER)) if any(row[index] for row in rows)]
    header, *rows = ([row[index] for index in indices] for row in (HEADER, *rows))
    return Cells(header, rows, [index > 1 for index in indices])


def list_scorecard_notes(scorecard: Scorecard) -> list[str]:
    """What a number in the table means, where that is not the outcome's mean; and the notes, each once."""
    notes = [
        f"The effect on `{label}` is that on {wording.quantity(result)}."
        for label, result in scorecard.results.items()
        if result.prepared.event is not None
    ]
    outcomes_by_note: dict[str, list[Hashable]] = {}
    for label, result in scorecard.results.items():
        for note in result.notes:
            outcomes_by_note.setdefault(note, []).append(label)
    shared = [_format_prefix(scorecard, labels) + note for note, labels in outcomes_by_note.items()]
    return [*notes, *scorecard.notes, *shared]


def format_scorecard_json(scorecard: Scorecard, sections: SectionsByOutcome) -> str:
    """The table, and under `fits` what result.json holds for each outcome column."""
    return record.format_json(
        {
            "format_version": FORMAT_VERSION,
            "htefs_version": version("htefs"),
            "scorecard": scorecard.table.to_dict("records"),
            "notes": scorecard.notes,
            "fits": {label: record.build_record(fit, sections[label]) for label, fit in scorecard.results.items()},
        }
    )


def write_scorecard_page(
    scorecard: Scorecard, sections: SectionsByOutcome, directories: Mapping[Hashable, str], path: Path
) -> None:
    """`directories` names the subdirectory that holds each outcome's report."""
    from .document import write_page

    context: dict[str, Any] = {
        "treatment": next(iter(scorecard.results.values())).problem.treatment_label,
        "description": describe_scorecard(scorecard),
        "cells": tabulate_scorecard(scorecard, with_lift_interval=True),
        "lines": [*_describe_columns(scorecard), *list_scorecard_notes(scorecard)],
        "checks": [
            (prefix, outline.label_by_arm(result, by_arm, False))
            for result, by_arm, prefix in _list_distinct_checks(scorecard, sections)
        ],
    }
    write_page("scorecard.html", path, directories=directories, wording=wording, **context)


def _describe_columns(scorecard: Scorecard) -> Iterator[str]:
    results = scorecard.results.values()
    roles = pd.concat([result.roles for result in results])
    questions = [question.label for result in results for question in outline.list_questions(result)]
    for title, labels in (
        ("Adjusted for, in one fit or more", roles.index[roles.kept]),
        ("Dropped as post-treatment", roles.index[roles.role == "post-treatment"]),
        ("Timing in doubt (--pre, --post)", questions),
    ):
        if len(labels):
            yield format_name_list(title, dict.fromkeys(labels))


def _list_distinct_checks(
    scorecard: Scorecard, sections: SectionsByOutcome
) -> Iterator[tuple[Result, Sequence[Section], str]]:
    """The warnings, what was requested, and the checks on which all outcomes agree; each with its outcomes' names."""
    groups: dict[Hashable, tuple[Result, list[Section], list[Hashable]]] = {}
    for label, result in scorecard.results.items():
        for by_arm in outline.group_by_analysis(sections[label], "effect", "whom", "trust", "more"):
            key = tuple((section.analysis, section.arm, section.finding.verdict) for section in by_arm)
            # Requested subgroups have a table for each outcome, even if their verdicts are equal.
            is_specific = by_arm[0].was_asked and by_arm[0].part == "whom"
            groups.setdefault((key, label if is_specific else None), (result, by_arm, []))[2].append(label)
    for result, by_arm, labels in groups.values():
        is_common = len(labels) == len(scorecard.results) and by_arm[0].part == "trust"
        if is_common or any(section.was_asked or section.finding.is_warning for section in by_arm):
            yield result, by_arm, _format_prefix(scorecard, labels)


def _format_prefix(scorecard: Scorecard, labels: Sequence[Hashable]) -> str:
    return "" if len(labels) == len(scorecard.results) else f"{wording.names(labels, 3, '`')}: "
