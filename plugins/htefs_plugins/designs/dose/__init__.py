"""A continuous treatment. `Problem.treatment` is a 0/1 coarsening of it; graphs and estimates use the dose itself."""

from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import InputError, Parts, Problem, Recast, Selection, hookimpl
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.nuisance.known_propensities import KnownPropensities

from .columns import find_assignment_clusters, find_dose_components


@frozen
class Dose:
    """Drops the columns that recode a continuous treatment, and finds clusters whose rows all received one dose."""

    order: ClassVar = 35
    offers: ClassVar = ("dose",)
    citation: ClassVar = "Robinson (1988); Chernozhukov, Newey and Singh (2022)"

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        if not has_dose(problem):
            return None
        if problem.get_state(KnownPropensities) or problem.options.get("propensity_model") is not None:
            raise InputError(
                f"The treatment {problem.treatment_label!r} is a dose, which has no propensity score. Omit propensity= "
                "and propensity_model=."
            )
        unusable, notes = find_dose_components(problem), []
        if clusters := find_assignment_clusters(problem):
            node, codes = clusters
            label = problem.label(node)
            values = problem.values(node)
            # Consecutive integers are identifiers; other numbers are measurements of the clusters.
            if problem.kind(node) == "categorical" or (not (values % 1).any() and np.ptp(values) < 2 * codes.max()):
                unusable[node] = "identifies clusters whose rows all received one dose"
            if problem.groups is None or codes.max() < problem.groups.max():
                problem = evolve(problem, groups=codes, groups_label=label)
                notes.append(
                    f"The dose is constant within each of the {codes.max() + 1:,} values of {label!r}, so they were "
                    "taken as clusters. The intervals count each cluster once."
                )
        return Recast(problem, tuple(notes), _complete_selection, unusable=unusable)


def _complete_selection(problem: Problem, selection: Selection) -> Recast:
    from .screening import restore_relevant_columns  # every fit builds this design, and most have no dose

    return Recast(problem, selection=restore_relevant_columns(problem, selection))


@hookimpl
def htefs_design() -> type[Dose]:
    return Dose
