"""Each row's best supported dose, and its gain over the doses that the rows received."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import (
    TREATMENT,
    Array,
    Finding,
    InputError,
    Picture,
    Result,
    Rule,
    Scoring,
    checked_alpha,
    drawing,
    wording,
)
from htefs_plugins.shared.dose import get_doses
from htefs_plugins.shared.dose.decisions import choose_doses
from htefs_plugins.shared.dose.nuisances import fit_dose_nuisances
from htefs_plugins.shared.dose.policy_scores import PolicyScores
from htefs_plugins.shared.dose.protocols import DoseModel
from htefs_plugins.shared.dose.scores import fit_dose_surface
from htefs_plugins.shared.nuisance.folds import checked_folds
from htefs_plugins.shared.variance import Mean, solve_score

from .prediction import assign_doses, get_dose_model
from .response_analysis import format_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FOLD_COUNT, BIN_COUNT = 3, 20
MAX_UNSUPPORTED_SHARE = 0.05
HEADINGS = {"policy": "Policy", "mean_dose": "Mean dose", "gain": "Gain per row", "low": "low", "high": "high"}


@frozen(eq=False, repr=False)
class DosePolicy:
    """A dose for each row, and what that gains."""

    rule: Rule
    """Its cost is per unit of dose."""
    _gain: Mean
    _scoring: Scoring

    @property
    def gain(self) -> float:
        """Per row and net of costs, over the doses that the rows received. Positive is good either way."""
        return self._gain.value

    def gain_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        return self._gain.interval(checked_alpha(alpha))

    def assign(self, table: Any) -> Array:
        """The dose for each row of a table."""
        return assign_doses(self._scoring, table, self.rule)

    def __repr__(self) -> str:
        return f"<Dose policy: gains {_format_mean(self._gain)} per row over the doses received>"

    def __reduce__(self) -> tuple[type[DosePolicy], tuple[Any, ...]]:
        """A pickle holds none of the fitted rows."""
        return DosePolicy, (self.rule, self._gain, self._scoring.detached())


def analyse_dose_policy(result: Result, rule: Rule, has_budget: bool) -> Finding:
    """The analysis `policy` for a dose. The costs of `rule` are per unit of dose."""
    if has_budget:
        raise InputError(
            "budget and spend are not supported with a dose. Give a cost per unit of dose, with --cost or cost=; a "
            "higher cost lowers the doses."
        )
    problem, prepared = result.problem, result.prepared
    nuisances, features = fit_dose_nuisances(problem, result.selection.kept), problem.matrix(result.selection.kept)
    costs = rule.read_costs(prepared.table.iloc[prepared.rows])[:, 0]
    doses = choose_doses(get_dose_model(result.scoring), features, costs, rule.lower_is_better)
    single_dose = _choose_single_dose(get_dose_model(result.scoring), float(costs.mean()), rule)
    gain, single_gain, advantage = _estimate_held_out_gains(result, rule, features, costs)
    name, mean_dose = wording.column(result, TREATMENT), float(np.average(doses, weights=nuisances.weights))
    table = pd.DataFrame(
        [
            (policy, dose, mean.value, *mean.interval())
            for policy, dose, mean in (
                ("Each row's best dose", mean_dose, gain),
                ("One dose for all", single_dose, single_gain),
            )
        ],
        columns=list(HEADINGS),
    )
    low, high = np.quantile(doses, [0.05, 0.95], method="inverted_cdf")
    advice = f"Set `{name}` to {low:,g}" if low == high else f"Set `{name}` between {low:,g} and {high:,g}, by row"
    gain_text = _format_mean(gain)
    verdict = f"{advice}: a gain of {gain_text} per row over the doses received"
    if gain.interval()[0] <= 0:
        verdict = f"No policy clearly beats the doses received: the best gains {gain_text} per row"
    sentences = [
        f"Against {single_dose:,g} for every row, a dose by row gains {_format_mean(advantage)}.",
        "Gains are net of costs, and are measured on rows that the policy was not fitted to. A row is offered only the "
        "doses that rows like it received.",
    ]

    def draw(axes: Axes) -> None:
        support, weights = get_dose_model(result.scoring).response.support, nuisances.weights
        for values, colour, label in (
            (nuisances.doses, drawing.GREY, "Received"),
            (doses, drawing.BLUE, "Recommended"),
        ):
            counts, edges = np.histogram(values, BIN_COUNT, support, weights=weights)
            axes.stairs(counts / weights.sum(), edges, fill=True, color=colour, alpha=0.5, label=label)
        axes.set(xlabel=drawing.column_label(result, TREATMENT, 40), ylabel="Share of rows")
        drawing.plain_numbers(axes.xaxis)
        drawing.percentages(axes.yaxis)
        drawing.legend_above(axes)

    return Finding(
        "Which dose should each row get?",
        verdict,
        sentences,
        table,
        {"gain": gain.value, "gain_interval": gain.interval(), "mean_dose": mean_dose, "single_dose": single_dose},
        [Picture(draw, "The doses that the rows received, and those that the policy gives them.", name="doses")],
        value=DosePolicy(rule, gain, result.scoring),
        headings=HEADINGS,
    )


def _format_mean(mean: Mean) -> str:
    return format_interval((mean.value, *mean.interval()))


def estimate_policy_gain(result: Result, doses: Array, costs: Array, rule: Rule) -> Mean:
    """The gain from giving the rows of `result` these `doses`, which a model of other rows chose.

    It is NaN if many of them lie outside the range of the doses that the rows received.
    """
    problem, selection = result.problem, result.selection
    if np.mean((doses < get_doses(problem).min()) | (doses > get_doses(problem).max())) > MAX_UNSUPPORTED_SHARE:
        return Mean(np.nan, np.nan, 1)
    nuisances, surfaces = fit_dose_nuisances(problem, selection.kept), [fit_dose_surface(problem, selection)]
    folds = np.zeros(problem.n_rows, np.intp)
    scores = PolicyScores(nuisances, problem.matrix(selection.kept), surfaces, folds, costs, rule.lower_is_better)
    return solve_score(scores.build_score(scores.compute_gains(doses)))


def _choose_single_dose(model: DoseModel, cost: float, rule: Rule) -> float:
    grid = model.response.build_grid()
    return float(grid[((-1 if rule.lower_is_better else 1) * model.response.predict(grid) - cost * grid).argmax()])


def _estimate_held_out_gains(result: Result, rule: Rule, features: Array, costs: Array) -> list[Mean]:
    """Of the policy by row, of one dose for all, and their difference. Each fold's policy is fitted without it."""
    problem, selection = result.problem, result.selection
    nuisances, folds = fit_dose_nuisances(problem, selection.kept), checked_folds(problem, FOLD_COUNT)
    models, surfaces = [], []
    for training in (problem.take(folds != fold) for fold in range(folds.max() + 1)):
        models.append(cast("DoseModel", result.parts.estimator.fit(training, selection)))
        surfaces.append(fit_dose_surface(training, selection))
    scores = PolicyScores(nuisances, features, surfaces, folds, costs, rule.lower_is_better)

    def compute_values(offset: int) -> Array:
        """The scores if each fold follows the policies of the fold `offset` before it."""
        by_row, single = np.empty((2, problem.n_rows))
        for fold in range(len(models)):
            model, rows = models[fold - offset], folds == fold
            by_row[rows] = choose_doses(model, features[rows], costs[rows], rule.lower_is_better)
            single[rows] = _choose_single_dose(model, float(costs.mean()), rule)
        by_row, single = scores.compute_gains(by_row), scores.compute_gains(single)
        return np.array([by_row, single, by_row - single])

    means = []
    for values, others in zip(compute_values(0), compute_values(1), strict=True):
        # Each fold's outcomes shape the other folds' policies, which adds about the error of their disagreement.
        mean, disagreement = (
            solve_score(scores.build_score(row_values)) for row_values in (values, (values - others) / np.sqrt(2))
        )
        means.append(evolve(mean, standard_error=float(np.hypot(mean.standard_error, disagreement.standard_error))))
    return means
