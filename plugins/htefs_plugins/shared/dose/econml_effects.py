"""EconML's estimators on a dose. Each row's effect is linear in it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import evolve

from htefs_core import Effects, PluginError, Problem, Selection
from htefs_plugins.shared.adapters.econml_effects import EconmlAipwEffects, fit_econml
from htefs_plugins.shared.row_removal import Deferred
from htefs_plugins.shared.sklearn_models import PrecomputedPredictions
from htefs_plugins.shared.variance import Mean

from . import get_doses
from .nuisances import fit_dose_nuisances
from .scores import fit_dose_surface
from .simple_effects import LinearDoseEffects, wrap_slopes


def fit_slopes(fit: Callable[[Problem], Effects], problem: Problem, selection: Selection) -> LinearDoseEffects:
    """`fit` gets the problem with the dose as its treatment."""
    surface = fit_dose_surface(problem, selection)
    # A slope on a probability is not bounded by 1.
    slopes = fit(evolve(problem, treatment=get_doses(problem), recorded_kind="continuous"))
    if isinstance(slopes, EconmlAipwEffects):
        # Its deferred average is that of two arms, and pickling would compute it.
        slopes = evolve(slopes, mean=Deferred(lambda: Mean(np.nan, np.nan, 1)), population_label=None)
    return wrap_slopes(slopes, surface)


def fit_on_dose_residuals(
    build_model: Callable[..., Any], problem: Problem, selection: Selection, *, in_table_order: bool
) -> LinearDoseEffects:
    """Fit the final stage of the DML estimator that `build_model` returns, on the nuisances of the dose."""
    nuisances = fit_dose_nuisances(problem, selection.kept)
    first_stage = {
        "model_y": PrecomputedPredictions(problem.outcome - nuisances.outcome_residuals),
        "model_t": PrecomputedPredictions(nuisances.doses - nuisances.dose_residuals),
    }
    model = build_model(**first_stage, discrete_treatment=False, cv=1, random_state=problem.seed)
    row_indices = np.arange(problem.n_rows, dtype=float)[:, None]
    effects = fit_slopes(
        lambda continuous: fit_econml(model, continuous, selection, in_table_order=in_table_order, W=row_indices),
        problem,
        selection,
    )
    vars(model).update(dict.fromkeys(first_stage))  # they hold a value for each row
    return effects


def check_continuous_treatment(model: Any) -> None:
    """Raise PluginError unless the EconML estimator `model` takes a continuous treatment as it is."""
    name = type(model).__name__
    if hasattr(model, "effect") and getattr(model, "discrete_treatment", True):
        raise PluginError(
            f"This {name} takes a discrete treatment, and the treatment is a dose. Use LinearDML, SparseLinearDML, "
            "NonParamDML or CausalForestDML, with discrete_treatment=False."
        )
    if getattr(model, "treatment_featurizer", None) is not None:
        raise PluginError(
            f"The treatment_featurizer of {name} is not supported. The default estimator, 'adaptive', fits curves."
        )
