"""The counterpart of a linear T-learner for a dose."""

from collections.abc import Sequence

import numpy as np

from htefs_core import Array, Problem, Vector
from htefs_plugins.shared.regression.moments import Standardiser, get_row_weights

from . import get_doses


def residualize_problem(problem: Problem, adjusters: Sequence[int]) -> Problem:
    """The problem with the residuals of the outcome and of the dose given `adjusters`."""
    from .nuisances import fit_dose_nuisances  # the default fit imports this module

    nuisances = fit_dose_nuisances(problem, adjusters)
    doses = Vector(problem.treatment_label, nuisances.dose_residuals)
    return problem.with_outcome(nuisances.outcome_residuals).with_state(doses, "dose")


def predict_linear_slopes(training: Problem, columns: Sequence[int], features: Array) -> Array:
    """The slopes at `features` of a least-squares fit on the columns, the dose and their products."""
    standardize, doses = Standardiser.from_features(matrix := training.matrix(columns)), get_doses(training)
    terms, new_terms = (np.column_stack([np.ones(len(values)), standardize(values)]) for values in (matrix, features))
    design = np.hstack([terms, terms * ((doses - doses.mean()) / doses.std())[:, None]])
    weighted = design.T * get_row_weights(training)
    coefficients = np.linalg.lstsq(weighted @ design, weighted @ training.outcome)[0]
    return new_terms @ coefficients[terms.shape[1] :] / doses.std()
