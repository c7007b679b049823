"""The result of one fit as plain text: by default, what matters most in one screen."""

from collections.abc import Hashable, Iterator, Sequence
from enum import IntEnum, auto
from typing import get_args

from htefs_core.data.result import Result
from htefs_core.data.selection import UNNEEDED_ROLES, Role
from htefs_core.pipeline.analyses import Section
from htefs_core.plugin_api.registry import find_entry

from . import outline, wording
from .cells import format_cells
from .layout import (
    MAX_LINE_COUNT,
    REQUIRED,
    Block,
    Entry,
    align_cells,
    end_sentence,
    format_blocks,
    format_name_list,
    shorten_name,
    wrap_text,
)

MIN_EXPLAINED_COLUMNS, MAX_EXPLAINED_COLUMNS = 3, 8
MAX_REASON_INDENT = 44
MAX_QUESTIONS = 3
MAIN_ARM_COUNT = 10
FOOTER = "The rest is in the report (--out) and under --verbose."


class Priority(IntEnum):
    """The order in which statements get the lines that are left."""

    ARM = auto()
    WARNING = auto()
    REQUESTED = auto()
    FIRST_QUESTION = auto()
    MODIFIERS = auto()
    REQUESTED_DETAIL = auto()
    NOTE = auto()
    FIRST_REASON = auto()
    REQUESTED_TABLE = auto()
    MEANS = auto()
    COLUMN_LIST = auto()
    MAIN_REASON = auto()
    MODIFIERS_DETAIL = auto()
    FURTHER_NOTE = auto()
    WARNING_DETAIL = auto()
    QUESTION = auto()
    CHECK = auto()
    REASON = auto()
    CHECK_DETAIL = auto()


def format_summary(
    result: Result, sections: Sequence[Section], verbose: bool = False, max_line_count: int = MAX_LINE_COUNT
) -> str:
    """The ATE, what was dropped and why, the open questions, the checks, and who benefits. `verbose` has no limit."""
    blocks = [
        _build_answer_block(result, sections, verbose),
        _build_column_block(result, sections) if not verbose else Block([Entry([(REQUIRED, _format_roles(result))])]),
        _build_question_block(result, verbose),
        build_note_block(result.notes),
        Block(_build_check_entries(result, sections, verbose), "Checks:", format_omitted_warnings),
        Block(list(_build_heterogeneity_entries(result, sections, verbose)), "For whom?", format_omitted_warnings),
        Block([] if verbose else [Entry([(REQUIRED, FOOTER)])]),
    ]
    return format_blocks(blocks, None if verbose else max_line_count)


def _build_answer_block(result: Result, sections: Sequence[Section], verbose: bool) -> Block:
    if len(result.comparisons) > 1:
        entries = _build_arm_entries(result, sections)
    else:
        (answer,) = outline.list_answers(result)
        text = f"Average effect on {wording.quantity(result)}: {answer.effect} (95% interval {answer.interval})"
        lines = [wrap_text(text, indent="  "), wrap_text(answer.widening, "  ", "  ")]
        lines.append(wrap_text(f"{outline.describe_contrast(result)} {wording.sample(result)}"))
        entries = [Entry([(REQUIRED, "\n".join(filter(None, lines)))])]
    for by_arm in outline.group_by_analysis(sections, "effect"):
        for arm, section in outline.label_by_arm(result, by_arm):
            finding = section.finding
            verdict = finding.verdict if section.status == "ok" else f"{finding.question}: {finding.verdict}"
            # The lines above have given the verdict of the section that opens the part.
            sentences = [*([] if section.opens_part else [end_sentence(verdict)]), *finding.brief]
            if sentences and (verbose or arm is None or finding.is_warning or not section.opens_part):
                text = wrap_text(" ".join(sentences if arm is None else [f"{arm}:", *sentences]), indent="  ")
                priority = Priority.WARNING if finding.is_warning else Priority.CHECK if arm else Priority.MEANS
                entries.append(Entry([(priority, text)]))
    return Block(entries, format_omitted=_format_omitted_arms)


def _build_arm_entries(result: Result, sections: Sequence[Section]) -> list[Entry]:
    header, *rows = align_cells(outline.tabulate_arms(result, sections))
    title = f"Average effect of each arm on {wording.quantity(result)}, against {wording.arm(result, 0)}."
    title += f" From {result.problem.n_rows:,} rows. The averages describe {result.population}."
    if any(answer.widening for answer in outline.list_answers(result)):
        title += " The intervals are widened for the open questions."
    priorities = [Priority.ARM] * MAIN_ARM_COUNT + [Priority.MEANS] * len(rows)
    entries = [Entry([variant], "arm") for variant in zip(priorities, rows, strict=False)]
    return [Entry([(REQUIRED, f"{wrap_text(title)}\n{header}")]), *entries]


def _format_omitted_arms(omitted: Sequence[Entry]) -> list[str]:
    count = sum(entry.key == "arm" for entry in omitted)
    return [f"  {wording.count(count, 'more arm')} under --verbose."] if count else []


def _build_column_block(result: Result, sections: Sequence[Section]) -> Block:
    """The dropped columns in the order of the harm that they would do, each with its reason, and the kept ones."""
    kept = format_name_list(f"Kept {len(result.features):,}", result.features) if result.features else "Kept no column."
    dropped, shifts = result.roles[~result.roles.kept], outline.collect_shifts(result, sections)
    if dropped.empty:
        return Block([Entry([(Priority.COLUMN_LIST, kept)])])
    roles, reasons = dropped.role.to_dict(), dropped.reason.to_dict()
    labels = list(dict.fromkeys([*shifts, *dropped.index]))
    low, high = result.comparisons[0].ate_interval()
    relevant = [
        label for label in labels if roles[label] not in UNNEEDED_ROLES or abs(shifts.get(label, 0)) > (high - low) / 10
    ]
    explained = labels if len(labels) <= MIN_EXPLAINED_COLUMNS + 1 else relevant[:MAX_EXPLAINED_COLUMNS] or labels[:1]
    rows = [
        (
            shorten_name(label),
            wording.format_role(roles[label]),
            wording.effect(result, shifts[label], signed=True) if label in shifts else "",
        )
        for label in explained
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    priorities = [Priority.FIRST_REASON, *[Priority.MAIN_REASON] * (MIN_EXPLAINED_COLUMNS - 1)]
    entries = []
    for index, (label, (name, role, shift)) in enumerate(zip(explained, rows, strict=True)):
        start = f"  {name:<{widths[0]}}  {role:<{widths[1]}}  " + f"{shift:>{widths[2]}}  " * bool(widths[2])
        text = wrap_text(reasons[label], start, " " * min(len(start), MAX_REASON_INDENT)) or start
        entries.append(Entry([(priorities[index] if index < len(priorities) else Priority.REASON, text)], label))
    entries += [Entry([], label) for label in labels if label not in explained]

    def format_omitted(omitted: Sequence[Entry]) -> Iterator[str]:
        by_role: dict[str, list[Hashable]] = {}
        for entry in omitted:
            if entry is not kept_entry:
                by_role.setdefault(wording.format_role(roles[entry.key]), []).append(entry.key)
        if "post-treatment" in by_role or len(by_role) == 1:
            role = "post-treatment" if "post-treatment" in by_role else next(iter(by_role))
            yield format_name_list(f"  Also {role}", by_role.pop(role))
        if by_role:
            yield f"  Also {wording.names(f'{len(members):,} {role}' for role, members in by_role.items())}"
        yield kept

    kept_entry = Entry([])  # It is always omitted, so that `format_omitted` can print the kept columns last.
    title = f"Dropped {len(dropped):,} of {wording.count(len(result.roles), 'column')}"
    title += ", with how far keeping each would move the average:" if shifts else ":"
    return Block([*entries, kept_entry], title, format_omitted)


def _format_roles(result: Result) -> str:
    """Every column under its role, with the reason. Columns that share a reason share a line."""
    lines, role_order = [], get_args(Role.__value__)
    groups = result.roles.groupby(["role", "kept"])
    for (role, is_kept), columns in sorted(groups, key=lambda group: role_order.index(group[0][0])):
        lines.append(f"{'Kept' if is_kept else 'Dropped'}, {wording.format_role(role)} ({len(columns)}):")
        for reason, alike in columns.groupby("reason", sort=False):
            lines.append(wrap_text(f"{', '.join(map(str, alike.index))}: {reason}", "  ", "      "))
    return "\n".join(lines) or "Kept no column."


def _build_question_block(result: Result, verbose: bool) -> Block:
    entries = []
    for index, question in enumerate(outline.list_questions(result)):
        text = wrap_text(f"{question.text} {question.describe_estimates(result)}", "  ", "    ")
        variants = [(Priority.QUESTION if index else Priority.FIRST_QUESTION, text)]
        entries.append(Entry(variants if verbose or index < MAX_QUESTIONS else [], question.label))
    title = "Open questions. Pass --pre or --post, or answer them with --ask:"
    return Block(entries, title, lambda omitted: [format_name_list("  Also in doubt", (one.key for one in omitted))])


def build_note_block(notes: Sequence[str]) -> Block:
    # The last note is the estimator's or the design's, if there is one; the first ones concern the encoding.
    priorities = [Priority.FURTHER_NOTE + 1 / (2 + index) for index in range(len(notes) - 1)] + [Priority.NOTE]
    entries = [Entry([(priorities[index], wrap_text(note, "Note: ", "  "))]) for index, note in enumerate(notes)]
    return Block(entries, "", lambda omitted: [f"{wording.count(len(omitted), 'more note')} under --verbose."])


def _build_check_entries(result: Result, sections: Sequence[Section], verbose: bool) -> list[Entry]:
    return [
        entry
        for by_arm in outline.group_by_analysis(sections, "trust", "more")
        # The later checks concern the identification, and get a line first.
        for entry in build_analysis_entries(result, by_arm, verbose, Priority.CHECK + 1 / (2 + by_arm[0].order))
    ]


def _build_heterogeneity_entries(result: Result, sections: Sequence[Section], verbose: bool) -> Iterator[Entry]:
    """One built-in account of the heterogeneity, since several would seem to disagree; then what was requested."""
    analyses = outline.group_by_analysis(sections, "whom")
    for index, by_arm in enumerate(by_arm for by_arm in analyses if not by_arm[0].was_asked):
        is_built_in = find_entry("analysis", by_arm[0].analysis).distribution == "htefs"
        if verbose or not index or not is_built_in or any(section.finding.is_warning for section in by_arm):
            yield from build_analysis_entries(result, by_arm, verbose, Priority.CHECK if index else Priority.MODIFIERS)
    for by_arm in reversed(analyses):
        if by_arm[0].was_asked:
            yield from build_analysis_entries(result, by_arm, verbose, Priority.REQUESTED)


def build_analysis_entries(
    result: Result, by_arm: Sequence[Section], verbose: bool, priority: float, prefix: str = ""
) -> Iterator[Entry]:
    """An analysis's verdicts. Of those that differ by arm, the default has the requested ones and the first warning."""
    labelled, suffix = outline.label_by_arm(result, by_arm), ""
    if labelled[0][0] is not None and not verbose and not by_arm[0].was_asked:
        labelled = [(arm, section) for arm, section in labelled if section.finding.is_warning]
        suffix = f" Likewise for {wording.names((arm for arm, _ in labelled[1:]), 3)}." * (len(labelled) > 1)
        labelled = labelled[:1]
    for arm, section in labelled:
        finding, is_ok = section.finding, section.status == "ok"
        question = finding.question if finding.question.endswith("?") else f"{finding.question}:"
        verdict = f"{prefix}{question} {'' if arm is None else f'For {arm}: '}{end_sentence(finding.verdict)}{suffix}"
        texts = [verdict, " ".join([verdict, *(finding.brief if is_ok else finding.sentences)])]
        texts = [wrap_text(text, "! " if finding.is_warning else "  ", "    ") for text in texts]
        detail = Priority.MODIFIERS_DETAIL if priority == Priority.MODIFIERS else Priority.CHECK_DETAIL
        priorities: list[float] = [priority, detail]
        if finding.is_warning:
            priorities = [Priority.WARNING, Priority.WARNING_DETAIL]
        if section.was_asked:
            priorities = [min(priorities[0], Priority.REQUESTED), Priority.REQUESTED_DETAIL]
            if is_ok and section.part == "whom" and (cells := format_cells(finding)):
                texts.append("\n".join([texts[-1], *align_cells(cells, "    ")]))
                priorities.append(Priority.REQUESTED_TABLE)
        yield Entry(list(zip(priorities, texts, strict=True)), "warning" if finding.is_warning else None)


def format_omitted_warnings(omitted: Sequence[Entry]) -> list[str]:
    count = sum(entry.key == "warning" for entry in omitted)
    return [f"! {wording.count(count, 'more warning')} under --verbose."] if count else []
