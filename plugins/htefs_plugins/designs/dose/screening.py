"""A second screen of the dropped covariates, on the dose itself: its coarsening hides some modifiers and predictors."""

import numpy as np
from attrs import evolve

from htefs_core import Array, Problem, Selection, Verdict
from htefs_plugins.shared.dose.index import fit_dose_index, transform_doses
from htefs_plugins.shared.dose.likelihood import build_polynomial_directions
from htefs_plugins.shared.dose.nuisances import DoseNuisances, fit_dose_nuisances
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

DIRECTION_COUNT, MAX_ROW_COUNT = 3, 100_000
# The chi-square that restores a column is this plus twice the log of the number of features that are screened.
BASE_THRESHOLD = 6.0
MAX_POST_TREATMENT_PROBABILITY = 0.5
PREDICTOR = Verdict("predictor", "helps to predict the outcome or the shape of the dose's effect")
# Causes of the dose that explain this share of what the kept columns leave are kept: their effect on the outcome cannot
# be told from the dose's. The test for them runs only if a column passes the second, a chi-square.
MIN_DOMINANT_SHARE, MIN_CAUSE_CHI_SQUARE = 0.6, 25.0
DOMINANT_CAUSE = Verdict("confounder", "explains so much of the dose that an effect on the outcome cannot be ruled out")


def restore_relevant_columns(problem: Problem, selection: Selection) -> Selection:
    """Keep the pre-treatment columns that were dropped as needless but explain the outcome's residuals or the dose."""
    candidates = [
        node
        for node in selection.dropped_as_needless
        if node in problem.pre or selection.p_post.get(node, 1.0) < MAX_POST_TREATMENT_PROBABILITY
    ]
    if not candidates:
        return selection
    nuisances, rows = (
        fit_dose_nuisances(problem, selection.kept),
        slice(None, None, 1 + problem.n_rows // MAX_ROW_COUNT),
    )
    directions = build_polynomial_directions(nuisances, nuisances.compute_gram(nuisances.weights), DIRECTION_COUNT)
    scores = nuisances.weights * (nuisances.outcome_residuals - nuisances.residualize_curve(nuisances.pilot_curve))
    scores = np.array([scores, *(scores * nuisances.residualize_curve(direction) for direction in directions)])[:, rows]
    scores -= scores.mean(axis=1, keepdims=True)
    threshold = BASE_THRESHOLD + 2 * np.log(len(problem.positions(candidates)))
    restored = {
        node: PREDICTOR
        for node in candidates
        if _compute_max_chi_square(problem.matrix([node], rows), scores) > threshold
    }
    restored |= dict.fromkeys(_find_dominant_causes(nuisances, candidates, rows), DOMINANT_CAUSE)
    if not restored:
        return selection
    return evolve(
        selection,
        adjusters={*selection.adjusters, *restored},
        modifiers={*selection.modifiers, *restored},
        readings=tuple(evolve(reading, adjusters={*reading.adjusters, *restored}) for reading in selection.readings),
        verdicts={**selection.verdicts, **restored},
    )


def _find_dominant_causes(nuisances: DoseNuisances, candidates: list[int], rows: slice) -> list[int]:
    problem, weights, kept = nuisances.problem, nuisances.weights, nuisances.table.columns
    scores = np.array([nuisances.dose_residuals[rows], np.abs(nuisances.dose_residuals[rows])])
    scores -= scores.mean(axis=1, keepdims=True)
    if all(_compute_max_chi_square(problem.matrix([node], rows), scores) < MIN_CAUSE_CHI_SQUARE for node in candidates):
        return []
    table = NuisanceDesignMatrix(nuisances.table.problem, sorted({*kept, *candidates}), weights)
    target = transform_doses(nuisances.doses)
    if not (index := fit_dose_index(table, target)):
        return []
    before, after = (
        np.cov(target - fitted, aweights=weights)
        for fitted in (nuisances.index.values if nuisances.index else 0, index.values)
    )
    return [
        node for node in index.list_columns(table) if node not in kept and after < (1 - MIN_DOMINANT_SHARE) * before
    ]


def _compute_max_chi_square(features: Array, scores: Array) -> float:
    """The largest robust score test of a feature, or of its absolute deviation, against a row of `scores`."""
    lines = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-300)).clip(-3, 3)
    terms = np.hstack([lines, np.abs(lines)])
    terms -= terms.mean(axis=0)
    # A rare flag's robust variance is unreliable, so no row's is taken as less than a quarter of the mean.
    variances = np.maximum(scores**2, np.mean(scores**2, axis=1, keepdims=True) / 4) @ terms**2
    return float(((scores @ terms) ** 2 / (variances + 1e-300)).max())
