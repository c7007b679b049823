"""What all three renderings say of a result itself, and how they look its findings up."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core.data.problem import TREATMENT
from htefs_core.data.result import Result
from htefs_core.pipeline.analyses import Part, Section, get_section_arm
from htefs_core.plugin_api.parts import Origin
from htefs_core.plugin_api.registry import list_entries
from htefs_plugins.shared.levels import get_arm_codes

from . import wording
from .cells import Cells


@frozen
class Answer:
    """The average effect of one arm, as text."""

    arm: Any
    """None if there is only one."""
    effect: str
    interval: str
    widening: str
    """A sentence, if the interval is wider than the ordinary one."""


def list_answers(result: Result) -> Iterator[Answer]:
    for comparison in result.comparisons:
        interval = wording.interval(comparison, *comparison.ate_interval())
        ordinary = wording.interval(comparison, *comparison.ordinary_interval())
        widening = f"The interval is widened for the open questions; the ordinary one is {ordinary}."
        effect = wording.effect(comparison, comparison.ate, signed=True)
        yield Answer(get_section_arm(result, comparison), effect, interval, widening * (interval != ordinary))


def tabulate_arms(result: Result, sections: Sequence[Section]) -> Cells:
    """A row for each arm: its size, its ATE and lift, and its effect modifiers."""
    sizes = np.bincount(get_arm_codes(result.problem))
    rows = [[str(result.prepared.control), f"{sizes[0]:,}", "", "(control)", "", "", ""]]
    for comparison, answer, size in zip(result.comparisons, list_answers(result), sizes[1:], strict=True):
        lift, risk_ratio = (find_number(sections, key, result, comparison) for key in ("lift", "risk_ratio"))
        relative = [wording.percent(lift["value"], signed=True) if lift else ""]
        relative.append(f"{risk_ratio['value']:.2f}" if risk_ratio else "")
        modifiers = wording.names(comparison.modifiers, 2)
        rows.append([str(answer.arm), f"{size:,}", answer.effect, answer.interval, *relative, modifiers])
    header = ["Arm", "Rows", "Effect", "95% interval", "Lift", "Risk ratio", "Varies with"]
    return Cells(header, rows, [False, *[True] * 5, False])


def describe_contrast(result: Result) -> str:
    if "dose" in result.problem.states:
        return f"This is the average slope: the effect of one more unit of {wording.column(result, TREATMENT)}."
    treated = wording.arm(result) if len(result.comparisons) == 1 else "each arm"
    return f"This compares {treated} against the control, {wording.arm(result, 0)}."


@frozen
class Question:
    """A column whose timing is open, and the average effect under each answer, where that was estimated."""

    label: Hashable
    description: str
    columns: tuple[Hashable, ...]
    """`label`, and any column that the estimates move to the other timing with it."""
    if_before: float | None = None
    if_after: float | None = None

    @property
    def text(self) -> str:
        described = f" ({self.description})" * bool(self.description)
        return f"Was `{self.label}`{described} measured before the treatment?"

    def describe_estimates(self, result: Result) -> str:
        if self.if_before is None or self.if_after is None:
            return ""
        others = [label for label in self.columns if label != self.label]
        family = f" It goes with {wording.names(others, 3, '`')}." * bool(others)
        arm = f" of {wording.arm_name(result, result.prepared.treated)}" * (len(result.comparisons) > 1)
        before, after = wording.effect(result, self.if_before), wording.effect(result, self.if_after)
        return f"{family} If before, the average effect{arm} is {before}; if after, {after}.".lstrip()


def list_questions(result: Result) -> list[Question]:
    """In the order of `result.questions`; then a column of each reading that widens the interval and is not asked."""
    first, selection = result.comparisons[0], result.selection
    readings = sorted(first.readings, key=lambda reading: len(reading["columns"]))
    labels = list(result.questions)
    for reading in sorted(readings, key=lambda reading: -abs(reading["ate"] - first.ate)):
        labels += reading["columns"][:1] if not set(labels) & set(reading["columns"]) else []
    descriptions = {column.label: " ".join(column.description.split()) for column in result.problem.columns.values()}
    if not selection.p_post:
        # Without probabilities nothing has ranked the uncertain columns, so each is a question.
        uncertain = (node for node, verdict in selection.verdicts.items() if verdict.role == "uncertain")
        labels += [result.problem.label(node) for node in uncertain if node not in result.problem.pre]
    questions = []
    for label in dict.fromkeys(labels):
        question = Question(label, descriptions[label], (label,))
        for reading in [reading for reading in readings if label in reading["columns"]][:1]:
            averages = (reading["ate"], first.ate) if reading["timing"] == "before" else (first.ate, reading["ate"])
            question = Question(label, descriptions[label], tuple(reading["columns"]), *averages)
        questions.append(question)
    return questions


def find_number(sections: Sequence[Section], key: str, result: Result, comparison: Result) -> Any:
    """The entry `key` of the `numbers` of any finding on `comparison`; None if no analysis gives it."""
    arm = get_section_arm(result, comparison)
    candidates = (section.finding.numbers for section in sections if section.arm == arm)
    return next((numbers[key] for numbers in candidates if key in numbers), None)


def collect_shifts(result: Result, sections: Sequence[Section]) -> dict[Hashable, float]:
    """How far keeping each dropped column would move the average, largest first; of several arms, the largest."""
    by_arm = [find_number(sections, "shifts", result, comparison) or {} for comparison in result.comparisons]
    shifts = {
        label: max((arm_shifts[str(label)] for arm_shifts in by_arm if str(label) in arm_shifts), key=abs)
        for label in result.prepared.labels
        if any(str(label) in arm_shifts for arm_shifts in by_arm)
    }
    return dict(sorted(shifts.items(), key=lambda item: -abs(item[1])))


def group_by_analysis(sections: Sequence[Section], *parts: Part) -> list[list[Section]]:
    """The shown sections of `parts`, with the arms of one analysis together."""
    shown = (section for section in sections if section.is_shown and section.part in parts)
    return [list(by_arm) for _, by_arm in groupby(shown, lambda section: section.analysis)]


def label_by_arm(result: Result, by_arm: Sequence[Section], with_brief: bool = True) -> list[tuple[Any, Section]]:
    """Each arm's name with its section, or one section under None if all arms have the same text."""
    texts = {(section.finding.verdict, *(section.finding.brief if with_brief else ())) for section in by_arm}
    if len(texts) == 1 and len(by_arm) == len(result.comparisons):
        return [(None, by_arm[0])]
    return [(None if section.arm is None else wording.arm_name(result, section.arm), section) for section in by_arm]


def list_plugins(result: Result) -> list[Origin]:
    """The recipe's plugins, and third-party ones of the kinds that join every fit."""
    implicit = (entry for kind in ("design", "timing", "analysis") for entry in list_entries(kind))
    return [*result.parts.entries, *(entry for entry in implicit if entry.distribution != "htefs")]
