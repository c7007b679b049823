"""Which timings are worth asking about, and which alternative readings the intervals must cover."""

from collections.abc import Sequence, Set

from attrs import frozen

from htefs_core import Reading

from .combination import CombinedEvidence
from .least_squares import LinearAdjustment

# Probabilities that a timing is wrong: to be examined, and to be covered by the intervals, alone and jointly.
MIN_ERROR_PROBABILITY, MIN_READING_PROBABILITY, MIN_JOINT_READING_PROBABILITY = 0.02, 0.15, 0.25
# In standard errors: the expected shift that is worth a question, and the shift that is worth another fit.
MIN_QUESTION_VALUE, MIN_READING_SHIFT = 0.04, 0.75
MAX_DOUBT_COUNT, MAX_QUESTION_COUNT = 40, 8


@frozen
class Doubt:
    """A column, or those of a family that have one timing, which may be the other."""

    columns: frozenset[int]
    representative: int
    error_probability: float
    shift: float
    """In standard errors, how far the estimate would move if only these columns had the other timing."""
    marginal_shift: float
    """The same without any other doubtful column, since correlated columns mask one another."""

    @property
    def value(self) -> float:
        return self.error_probability * max(abs(self.shift), (abs(self.shift) + abs(self.marginal_shift)) / 2)


def find_doubts(linear: LinearAdjustment, evidence: CombinedEvidence, pre: Set[int], kept: Set[int]) -> list[Doubt]:
    """Those worth a question, the most valuable first. `pre` has the columns taken for pre-treatment."""
    errors = {node: p if node in pre else 1 - p for node, p in evidence.probabilities.items()}
    candidates = {node for node in errors if errors[node] > MIN_ERROR_PROBABILITY and (node in kept or node not in pre)}
    groups = [side for family in evidence.families for side in (kept & {*family}, {*family} - kept)]
    groups += [{node} for node in sorted(candidates.difference(*groups))]
    units = {max(sorted(unit), key=errors.__getitem__): unit for group in groups if (unit := candidates & group)}
    units = {node: units[node] for node in sorted(units, key=errors.__getitem__)[-MAX_DOUBT_COUNT:]}
    if not units:
        return []
    (effect, standard_error), certain = linear.estimate_effect(kept), set(kept).difference(*units.values())
    flipped = linear.estimate_effects_adding(kept, {node: unit for node, unit in units.items() if node not in kept})
    flipped |= {node: linear.estimate_effect(kept - unit)[0] for node, unit in units.items() if node in kept}
    marginal, unadjusted = linear.estimate_effects_adding(certain, units), linear.estimate_effect(certain)[0]
    doubts = [
        Doubt(
            frozenset(unit),
            node,
            sum(errors[member] for member in unit) / len(unit),
            (flipped[node] - effect) / standard_error,
            (marginal[node] - unadjusted) / standard_error,
        )
        for node, unit in units.items()
    ]
    return sorted((doubt for doubt in doubts if doubt.value > MIN_QUESTION_VALUE), key=lambda doubt: -doubt.value)


def select_questions(doubts: Sequence[Doubt], evidence: CombinedEvidence) -> list[int]:
    """One column for each doubt, and no two of a family."""
    families = {node: family for family in evidence.families for node in family}
    questions: dict[tuple[int, ...], int] = {}
    for doubt in doubts:
        questions.setdefault(families.get(doubt.representative, (doubt.representative,)), doubt.representative)
    return list(questions.values())[:MAX_QUESTION_COUNT]


def select_readings(linear: LinearAdjustment, doubts: Sequence[Doubt], kept: Set[int]) -> list[Reading]:
    """The plausible readings with the lowest and the highest effect, so that two fits bracket them all."""
    shifts = {doubt.columns: doubt.shift for doubt in doubts if doubt.error_probability > MIN_READING_PROBABILITY}
    if not shifts:
        return []
    effect, standard_error = linear.estimate_effect(kept)
    joint = frozenset[int]().union(*(d.columns for d in doubts if d.error_probability > MIN_JOINT_READING_PROBABILITY))
    for columns in {joint & kept, joint - kept} - shifts.keys():
        shifts[columns] = (linear.estimate_effect(kept ^ columns)[0] - effect) / standard_error
    lowest, highest = min(shifts, key=shifts.__getitem__), max(shifts, key=shifts.__getitem__)
    extremes = [(-shifts[lowest], lowest), (shifts[highest], highest)]
    extremes.sort(key=lambda extreme: -extreme[0])
    return [Reading(columns, kept ^ columns) for shift, columns in extremes if shift > MIN_READING_SHIFT]
