"""Weights the rows that have an outcome so that they stand for those that have none."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import OUTCOME, Array, Dropouts, Parts, Problem, Recast, Selection, hookimpl
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.sampling import subsample_rows

from ..utilities import add_artefacts
from .response import MIN_DROPOUTS, ResponseModel
from .state import get_dropouts

NEGLIGIBLE_SHARE = 0.02
Z_THRESHOLD = 2.5


@frozen
class Dropout:
    """Allows for missing outcomes, by inverse response probabilities that are calibrated to a model of the outcome.

    The average is right if either model is, provided that the arm and the columns explain who has no outcome.
    """

    order: ClassVar = 30
    offers: ClassVar = ("dose",)
    citation: ClassVar = "Robins, Rotnitzky and Zhao (1994); Deville and Särndal (1992)"

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        return Recast(_add_dropout_artefacts(problem), then=_reweight_rows) if problem.get_state(Dropouts) else None


def _add_dropout_artefacts(problem: Problem) -> Problem:
    """Marks the imbalance between the arms that dropout alone has made, which would look like a treatment effect."""
    dropouts, arms, dropout_arms = get_dropouts(problem), get_arm_codes(problem), get_arm_codes(get_dropouts(problem))
    sizes = np.bincount(arms)
    totals = sizes + np.bincount(dropout_arms, minlength=len(sizes))
    shifts = {}
    for node in problem.columns:
        if problem.kind(node) == "continuous" and _was_recorded_for_all(problem, node):
            values = problem.values(node)
            sums = np.bincount(arms, values)
            shift = sums / sizes - (sums + np.bincount(dropout_arms, dropouts.values(node), len(sizes))) / totals
            if np.ptp(shift) > Z_THRESHOLD * values.std() * np.sqrt(np.sum(1 / sizes - 1 / totals)):
                shifts[node] = shift
    if not shifts:
        return problem
    rows = subsample_rows(np.arange(problem.n_rows))
    terms = np.column_stack([*(problem.values(node)[rows] for node in shifts), np.eye(len(sizes))[arms[rows]]])
    shifts[OUTCOME] = np.linalg.lstsq(terms, problem.outcome[rows])[0][: len(shifts)] @ np.array([*shifts.values()])
    return add_artefacts(problem, lambda node: shifts[node][arms] if node in shifts else None)


def _reweight_rows(problem: Problem, selection: Selection) -> Recast:
    if get_dropouts(problem).n_rows < MIN_DROPOUTS:
        return Recast(problem)
    pre_treatment_columns = [node for node in selection.kept if _compute_excess_missing_share(problem, node) < 0.5]
    post_treatment_columns = [node for node in selection.dropped_as_later if _was_recorded_for_all(problem, node)]
    model = ResponseModel.from_problem(problem, pre_treatment_columns)
    if post_treatment_columns:
        # A post-treatment column that almost determines dropout, such as the weeks in the study, is a result of it.
        extended_model = ResponseModel.from_problem(problem, pre_treatment_columns + post_treatment_columns)
        if extended_model.no_overlap_share <= model.no_overlap_share + NEGLIGIBLE_SHARE / 2:
            model = extended_model
    model = model.exclude_dropouts(_mask_unseen_levels(problem, problem.columns.keys() - selection.dropped_as_later))
    weights = model.compute_calibrated_weights()
    share = 1 - model.no_overlap_share
    note = (
        "The other rows were weighted to stand for those without an outcome. That is right if the arm and the columns "
        "explain who has none."
    )
    return Recast(
        evolve(problem, weights=weights / weights.mean()),
        (note,),
        population=None
        if share > 1 - NEGLIGIBLE_SHARE
        else f"rows like those with an outcome, about {share:.0%} of all",
        facts={"dropout": {"unweighted": problem, "columns": model.columns}},
    )


def _mask_unseen_levels(problem: Problem, columns: Iterable[int]) -> Array:
    """True for the dropouts of a level, such as a site, in which no row has an outcome."""
    unseen = np.zeros(get_dropouts(problem).n_rows, bool)
    for column in (get_dropouts(problem).columns[node] for node in columns):
        if column.codes is not None and not column.pooled:
            unseen |= (column.codes < 0) & ~np.asarray(column.gaps)
    return unseen


def _compute_excess_missing_share(problem: Problem, node: int) -> float:
    """How much more often a column is missing among the dropouts than among the other rows."""
    return float(get_dropouts(problem).gaps(node).mean() - problem.gaps(node).mean())


def _was_recorded_for_all(problem: Problem, node: int) -> bool:
    """False also for a column with one value, such as 0, filled in for every dropout."""
    return _compute_excess_missing_share(problem, node) < 0.05 and bool(
        np.ptp(get_dropouts(problem).matrix([node]), axis=0).any()
    )


@hookimpl
def htefs_design() -> type[Dropout]:
    return Dropout
