"""The checks of the kinds that are given a finished fit."""

import json
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ..data.prepared import Prepared
from ..data.problem import Array, Problem
from ..data.result import Result
from ..data.selection import Selection
from ..errors import NotApplicable
from ..pipeline import estimation
from ..pipeline.assembly import assemble_parts
from ..plugin_api.finding import Analysis
from ..plugin_api.metric import HeldOut, Metric
from ..plugin_api.parts import Recipe
from ..services import prepare
from .case import Case, easy_case
from .contract_checks import Answers, require_true


def _prepare_case(case: Case, post: str) -> Prepared:
    table = case.table
    features = table.drop(columns=["treatment", "outcome"])
    return prepare(features, table["outcome"], table["treatment"], post=[post], seed=case.problem.seed)


@frozen
class _Line:
    """An estimator, and its fitted effects, whose answer is fixed: a line in the modifier."""

    intercept: float
    slope: float
    margin: float
    feature_index: int = 0

    def fit(self, problem: Problem, selection: Selection) -> _Line:
        modifier = [node for node in selection.kept if problem.label(node) == "modifier"]
        return evolve(self, feature_index=problem.positions_within(modifier, selection.kept)[0])

    def predict(self, features: Array) -> Array:
        return self.intercept + self.slope * features[:, self.feature_index]

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        return self.predict(features) - self.margin, self.predict(features) + self.margin

    def average_interval(self, alpha: float) -> tuple[float, float]:
        return self.intercept - self.margin, self.intercept + self.margin


def check_metric(plugin: Metric, case: Case) -> Answers:
    unseen = easy_case(seed=case.problem.seed + 1)
    rows, problem = unseen.table.drop(columns=["treatment", "outcome"]), _prepare_case(unseen, "mediator").problem
    values = []
    for line, dropped in ((_Line(3, 2, 0.2), "mediator"), (_Line(-1, -2, 0.4), "confounder")):
        result = estimation.fit_prepared(_prepare_case(case, dropped), assemble_parts(Recipe([], {"estimator": line})))
        test = HeldOut(rows, result.predict(rows), lambda: problem)
        truth: dict[str, Any] = {
            "effects": unseen.effects,
            "average_effect": case.effects.mean(),
            "post": frozenset({"mediator"}),
        }
        values.append(plugin.measure(result, evolve(test, **truth)))
        require_true(values[-1] is not None, "It gave None, although the whole truth is known.")
        try:
            plugin.measure(result, test)
        except (TypeError, AttributeError) as error:
            raise AssertionError(f"It must return None where the truth is None, but it raised {error!r}.") from error
    right, wrong = np.array(values)
    higher = getattr(plugin, "higher_is_better", False)
    require_true(
        isinstance(higher, bool | None), f"`higher_is_better` must be True, False or None, but it is {higher!r}."
    )
    require_true(
        higher is None or (right >= wrong if higher else right <= wrong),
        f"The true effects get {right:.3g} and wrong ones {wrong:.3g}. Set `higher_is_better` to {not higher}, or to "
        "None for a figure that ranks nothing.",
    )
    return {"values": np.array(values)}


def check_analysis(plugin: Analysis, case: Case) -> Answers:
    return _check_finding(plugin, estimation.fit_prepared(_prepare_case(case, "mediator"), assemble_parts("auto")))


def check_analysis_without_columns(plugin: Analysis, case: Case) -> None:
    prepared = _prepare_case(case, "mediator")
    problem = evolve(prepared.problem, post=frozenset(prepared.problem.columns))
    _check_finding(plugin, estimation.fit_prepared(evolve(prepared, problem=problem), assemble_parts("auto")))


def _check_finding(plugin: Analysis, result: Result) -> Answers:
    from matplotlib.figure import Figure

    problem = result.problem
    shared = [problem.features, problem.treatment, problem.outcome, result.fitted_effects]
    before = [array.copy() for array in shared]
    try:
        finding = plugin.analyse(result)
    except NotApplicable as reason:
        require_true(str(reason), "It raised NotApplicable with no reason for the reader.")
        return {"reasons": str(reason)}
    words = [finding.question, finding.verdict, *finding.sentences]
    for picture in finding.pictures:
        picture.draw(Figure().add_subplot())
    require_true(
        all(map(np.array_equal, shared, before, strict=False)),
        "It wrote to the result's arrays, which other analyses read.",
    )
    table = None if finding.table is None else finding.table.to_csv(float_format="%.6g")
    return {"words": words, "tables": table, "numbers": json.dumps(dict(finding.numbers), default=_convert_to_json)}


def _convert_to_json(value: Any) -> Any:
    require_true(
        isinstance(value, np.ndarray | np.generic), f"result.json cannot hold {value!r}, which is in `numbers`."
    )
    return value.tolist()
