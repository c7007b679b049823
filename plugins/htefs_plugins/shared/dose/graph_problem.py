"""The problem on which to learn a graph, with the dose itself: a coarsened treatment blocks no path through it."""

import numpy as np
from attrs import evolve
from scipy.special import ndtri

from htefs_core import OUTCOME, TREATMENT, Array, Problem
from htefs_plugins.shared.sampling import sample_row_indices

from . import get_doses, has_dose
from .basis import MIN_POINT_MASS_SHARE

SAMPLE_ROW_COUNT = 5000
# The chi-square that rejects a censored dose is this plus twice the log of the number of features.
BASE_THRESHOLD = 6.0
# Between these shares of the dose's variance within groups, the groups are a hidden common cause that can be removed.
WITHIN_SHARE_RANGE = (0.02, 0.9)


def restore_dose(problem: Problem) -> Problem:
    """`problem` with the dose as its treatment, if it has one that a single equation can describe."""
    if not has_dose(problem) or problem.kind(TREATMENT) != "binary":
        return problem
    return problem.memo("dose restored", lambda: problem if _has_two_parts(problem) else _remove_groups(problem))


def _has_two_parts(problem: Problem) -> bool:
    """Whether being above a point mass has other causes than the amount, unlike in a censored (Tobit) dose.

    A graph would then fit better with the causes of the dose as its effects.
    """
    rows = sample_row_indices(problem, SAMPLE_ROW_COUNT)
    doses = get_doses(problem)[rows]
    _, codes, counts = np.unique(doses, return_inverse=True, return_counts=True)
    if not problem.columns or counts[0] < max(MIN_POINT_MASS_SHARE * len(doses), 3 * np.median(counts)):
        return False
    # Under censoring, a cause's mean follows the mean normal score of each level, and an effect's follows the dose.
    edges = np.append(0, np.cumsum(counts)) / len(doses)
    scores = -np.diff(np.exp(-(ndtri(edges) ** 2) / 2)) / np.diff(edges)
    terms = np.column_stack([np.ones(len(doses)), scores[codes], (doses - doses.mean()) / doses.std()])
    targets = np.column_stack([codes > 0, problem.features[np.ix_(rows, problem.positions(problem.columns))]])
    residuals = targets - terms @ np.linalg.lstsq(terms, targets)[0]
    products = residuals[:, :1] * residuals[:, 1:]
    chi_squares = products.sum(axis=0) ** 2 / (np.square(products).sum(axis=0) + 1e-300)
    return bool(chi_squares.max() > BASE_THRESHOLD + 2 * np.log(len(chi_squares)))


def _remove_groups(problem: Problem) -> Problem:
    """With the dose as the treatment and, if groups differ in it, every continuous node centred within them."""
    doses, groups = get_doses(problem), problem.groups
    if groups is None:
        return evolve(problem, treatment=doses)

    def compute_offsets(values: Array) -> Array:
        return (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups] - values.mean()

    centred = doses - compute_offsets(doses)
    within_share = centred.var() / doses.var() * len(doses) / max(len(doses) - groups.max() - 1, 1)
    if not WITHIN_SHARE_RANGE[0] < within_share < WITHIN_SHARE_RANGE[1]:
        return evolve(problem, treatment=doses)
    nodes = (node for node in (OUTCOME, *problem.columns) if problem.kind(node) == "continuous")
    artefacts = {node: compute_offsets(problem.values(node)) for node in nodes}
    return evolve(problem, treatment=centred, artefacts=artefacts).without_artefacts()
