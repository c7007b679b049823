"""What `HTEFS` offers only for a dose: the effect between two doses, and the dose-response curve."""

from typing import Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import (
    Array,
    Effects,
    HasDoseResponse,
    InputError,
    Predictor,
    Result,
    Rule,
    Scoring,
    checked_alpha,
    supports,
)
from htefs_plugins.shared.dose.decisions import choose_doses, predict_residualized_effects
from htefs_plugins.shared.dose.protocols import DoseModel, HasDoseContrasts
from htefs_plugins.shared.dose.response import DoseResponse


@frozen(eq=False)
class DoseContrastPredictor:
    """Each row's effect of changing its dose from `low_dose` to `high_dose`."""

    slopes: Predictor
    low_dose: float
    high_dose: float

    def predict(self, features: Array) -> Array:
        if supports(self.slopes.effects, HasDoseContrasts):
            return self.slopes.effects.select_contrast(self.low_dose, self.high_dose).predict(features)
        return (self.high_dose - self.low_dose) * self.slopes.predict(features)

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        """It is widened by as much as any other reading of the columns moves the average effect."""
        effects, doses = self.slopes.effects, np.array([self.low_dose, self.high_dose])
        if not supports(effects, HasDoseContrasts):
            low, high = np.sort(np.diff(doses) * self.slopes.interval(features, alpha), axis=0)
            return low, high
        low, high = effects.select_contrast(*doses).interval(features, checked_alpha(alpha))
        averages = [np.diff(response.predict(doses))[0] for response in _list_responses(self.slopes)]
        return low + min(averages) - averages[0], high + max(averages) - averages[0]


def select_dose_contrast(scoring: Scoring, doses: Any) -> Scoring:
    """`scoring` with each row's effect between the pair `doses` in place of its slope."""
    predictor = scoring.predictors[0]
    response, values = get_dose_response(predictor.effects, "doses="), _convert_doses(doses)
    if len(values) != 2:
        raise InputError(f"doses must be a pair, (from, to), but it has {len(values)} values.")
    response.check_support(values)
    return evolve(scoring, predictors=[cast("Predictor", DoseContrastPredictor(predictor, *values.tolist()))])


def estimate_dose_response(predictor: Predictor, doses: Any, alpha: float) -> pd.DataFrame:
    """The curve at `doses`, with a band that covers every reading of the columns. Unsupported doses get NaN."""
    response = get_dose_response(predictor.effects, "estimate_dose_response")
    values = response.build_grid() if doses is None else _convert_doses(doses)
    is_supported = response.is_supported(values)
    if not is_supported.any():
        response.check_support(values)
    bands = np.array([reading.compute_band(values, checked_alpha(alpha)) for reading in _list_responses(predictor)])
    estimates = {"mean": response.predict(values), "low": bands[:, 0].min(axis=0), "high": bands[:, 1].max(axis=0)}
    return pd.DataFrame(
        {"dose": values} | {name: np.where(is_supported, column, np.nan) for name, column in estimates.items()}
    )


def estimate_average_effect(
    predictor: Predictor, low_dose: float, high_dose: float, alpha: float
) -> tuple[float, float, float]:
    """The curve's change between two doses, and the ends of an interval that covers every reading of the columns."""
    means = [response.estimate_difference(low_dose, high_dose) for response in _list_responses(predictor)]
    ends = [end for mean in means for end in mean.interval(alpha)]
    return means[0].value, min(ends), max(ends)


def assign_doses(scoring: Scoring, table: Any, rule: Rule) -> Array:
    """Each row's best supported dose. The rule's cost is per unit of dose."""
    return recommend_doses(scoring, rule, encode_features(scoring, table), scoring.pick_rule_columns(table, rule))


def recommend_doses(scoring: Scoring, rule: Rule, features: Array, rows: pd.DataFrame) -> Array:
    """As `assign_doses`, for encoded rows. `rows` has any cost column."""
    return choose_doses(get_dose_model(scoring), features, rule.read_costs(rows)[:, 0], rule.lower_is_better)


def compute_dose_loss(scoring: Scoring, reference: Result) -> float:
    """The R-loss of a model's curves on the rows of `reference`, whose fit supplies the nuisances."""
    from htefs_plugins.shared.dose.nuisances import fit_dose_nuisances  # a saved model predicts without it

    nuisances = fit_dose_nuisances(reference.problem, reference.selection.kept)
    features = encode_features(scoring, reference.prepared.table)[reference.prepared.rows]
    fitted = predict_residualized_effects(get_dose_model(scoring), features, nuisances)
    return float(np.average((nuisances.outcome_residuals - fitted) ** 2, weights=nuisances.weights))


def encode_features(scoring: Scoring, table: Any) -> Array:
    return scoring.encoder.encode(scoring.encoder.select_columns(table, scoring.labels), scoring.kept)


def get_dose_model(scoring: Scoring) -> DoseModel:
    return cast("DoseModel", scoring.predictors[0].effects)


def get_dose_response(effects: Effects, feature: str = "This") -> DoseResponse:
    if not supports(effects, HasDoseResponse):
        raise InputError(
            f"{feature} needs a continuous treatment, but this model's was read as arms. If it is a dose, fit with "
            'treatment_type="dose" or --treatment-type dose.'
        )
    return effects.response


def _list_responses(predictor: Predictor) -> list[DoseResponse]:
    """The curve under the likeliest reading of the columns, and then under each other."""
    return [get_dose_response(reading.effects) for reading in (predictor, *predictor.others)]


def _convert_doses(doses: Any) -> Array:
    try:
        values = np.atleast_1d(np.asarray(doses, dtype=float))
    except TypeError, ValueError:
        values = np.full(1, np.nan)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"doses must be a sequence of finite numbers, but it is {doses!r}.")
    return values
