"""The selection where no graph fits: each column is taken to have its more probable timing."""

from collections.abc import Mapping, Set

import numpy as np
from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, AdjustmentRule, Graph, Problem, Selection

from ..evidence.associations import compute_associations
from ..evidence.relevance import find_relevant_columns
from .combination import CombinedEvidence
from .least_squares import LinearAdjustment
from .questions import find_doubts, select_questions, select_readings
from .verdicts import describe_doubtful, describe_post_treatment, describe_pre_treatment

RELEVANCE_CHI_SQUARE = 4.0
# In standard errors: an imbalance that is reported, and one that contradicts a single allocation ratio.
IMBALANCE_Z_THRESHOLD, ALLOCATION_Z_THRESHOLD = 3.0, 5.0
MAX_LISTED_NAME_COUNT = 4


def select_by_probability(
    problem: Problem, selection: Selection, evidence: CombinedEvidence, required: Set[int], rule: AdjustmentRule
) -> Selection:
    """The columns in `required` are kept whatever they predict."""
    linear = LinearAdjustment.from_problem(problem)
    pre = {node for node in selection.kept if node in required or evidence.probabilities.get(node, 0.0) < 0.5}
    relevance = {node: "levels" for node in pre if problem.columns[node].pooled}
    relevance |= find_relevant_columns(problem, pre, RELEVANCE_CHI_SQUARE)
    relevant, causes = {*relevance, *required}, linear.find_treatment_predictors(pre)
    relevance |= dict.fromkeys(linear.complete_adjusters(relevant, pre) - relevant, "shift")
    # These arrows are not learned. They only let the adjustment rule choose.
    arrows = {(node, OUTCOME) for node in (TREATMENT, *relevance, *required)} | {(node, TREATMENT) for node in causes}
    kept = set(rule.select(Graph({TREATMENT, OUTCOME, *pre}, arrows), TREATMENT, OUTCOME).columns)

    doubts = find_doubts(linear, evidence, pre, kept)
    readings, imbalances = select_readings(linear, doubts, kept), compute_imbalances(problem)
    verdicts = {
        node: describe_pre_treatment(
            problem, node in causes or imbalances[node] > IMBALANCE_Z_THRESHOLD, relevance.get(node)
        )
        for node in pre
    }
    verdicts |= {node: describe_post_treatment(evidence, node) for node in {*selection.kept} - pre}
    verdicts |= {node: describe_doubtful(evidence, node) for reading in readings for node in kept & {*reading.columns}}
    return evolve(
        selection,
        adjusters=kept.intersection(selection.adjusters),
        modifiers=kept.intersection(selection.modifiers),
        readings=(*selection.carried_over(kept), *readings),
        verdicts={**selection.verdicts, **verdicts},
        notes=(*selection.notes, *_describe_allocation(problem, {node: imbalances[node] for node in kept})),
        questions=(*selection.questions, *select_questions(doubts, evidence)),
    )


def compute_imbalances(problem: Problem) -> dict[int, float]:
    """Each column's absolute difference between the arms, in standard errors."""
    return dict(zip(problem.columns, np.abs(compute_associations(problem).imbalance).tolist(), strict=True))


def _describe_allocation(problem: Problem, imbalances: Mapping[int, float]) -> list[str]:
    strata = sorted(
        (node for node, z in imbalances.items() if z > ALLOCATION_Z_THRESHOLD), key=lambda n: -imbalances[n]
    )
    if not problem.randomized or not strata:
        return []
    names = ", ".join(f"`{problem.label(node)}`" for node in strata[:MAX_LISTED_NAME_COUNT])
    return [
        "The treatment was declared randomized, but the data disagree with one share of treated rows for all: it"
        f" varies with {names}. That is adjusted for, as a trial's strata would be. If the study was no trial, fit"
        " again without declaring one."
    ]
