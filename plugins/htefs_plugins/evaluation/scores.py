"""Runs the new rows through the designs and the timing of a fit, to get their scores. No effect model is fitted."""

import fnmatch
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import (
    HTEFS,
    Array,
    HasDoseResponse,
    InputError,
    Problem,
    Result,
    Scoring,
    Selection,
    find_columns,
    supports,
    wording,
)
from htefs_core.pipeline.fitting import fit_table
from htefs_plugins.shared.nuisance import doubly_robust
from htefs_plugins.shared.variance import Mean, solve_score
from htefs_plugins.tables.encoding.codecs import LevelCodec
from htefs_plugins.tables.frames import convert_to_frame, is_outcome_label

# Without these arguments the same outcome and treatment would give another estimand.
REQUIRED_ARGUMENTS = ("outcome", "treatment", "event", "entry", "assigned")
# The parameters of `HTEFS` that say how the outcome is read.
OUTCOME_OPTIONS = ("event_value", "blank_outcome", "after")


@frozen
class _ConstantEffects:
    mean: Mean
    population: str

    @property
    def average(self) -> float:
        return self.mean.value

    def average_interval(self, alpha: float) -> tuple[float, float]:
        return self.mean.interval(alpha)

    def predict(self, features: Array) -> Array:
        return np.full(len(features), self.average)


class AipwAverage:
    """An estimator of the AIPW average alone."""

    offers: ClassVar = ("weights", "groups", "population", "propensity")

    def fit(self, problem: Problem, selection: Selection) -> _ConstantEffects:
        scores = doubly_robust(problem, selection.kept)
        return _ConstantEffects(solve_score(scores.build_score()), scores.population)


def score_new_rows(
    scoring: Scoring,
    facts: Mapping[str, Any],
    table: Any,
    arguments: Mapping[str, Any],
    pre: Iterable[Hashable],
    **options: Any,
) -> Result:
    """A result whose scores adjust for the model's kept columns and `pre`, and for no other column.

    `facts` are those of a saved model. `arguments` are the per-row arguments of a fit; those that are None default
    to the columns that the fit used. `options` are parameters of `HTEFS`.
    """
    if derived := [label for label in scoring.labels if label not in scoring.encoder.columns]:
        raise InputError(
            f"The model predicts from {derived[0]!r}, which was derived from the treatment of the fitted rows, so it "
            "cannot be evaluated on others. Fit the new rows, and compare the two fits' subgroups."
        )
    frame = convert_to_frame(table)
    arguments = {**arguments, "event": facts.get("event_label")} if arguments.get("event") is None else arguments
    arguments = _complete_arguments(arguments, facts.get("arguments", {}), frame)
    pre = find_columns(pre, frame.columns, " (pre)")
    kept = scoring.encoder.select_columns(table, scoring.labels)
    is_categorical = [isinstance(scoring.encoder.codecs[node], LevelCodec) for node in scoring.kept]
    kept = kept.astype({label: "category" for label, flag in zip(scoring.labels, is_categorical, strict=True) if flag})

    # The fit's other columns stay for the designs to read, such as a panel's period, but none is adjusted for.
    roles = pd.DataFrame(facts["roles"], pd.Index(facts["columns"], dtype=object, tupleize_cols=False))
    others = [label for label in dict.fromkeys([*roles.index, *pre]) if label in frame and label not in kept]
    excluded = [label for label in others if label not in pre and roles.role[label] != "unusable"]
    declared_pre = [label for label in scoring.labels if roles.p_post[label] == 0]
    columns = pd.concat([kept, frame[others]], axis=1)
    columns.attrs = frame.attrs
    if options.get("horizon") is None:
        options["horizon"] = facts.get("horizon")
    options |= {name: facts["options"][name] for name in OUTCOME_OPTIONS if name in facts["options"]}
    if missing := facts["options"].get("missing"):
        names = {*columns, *(values.name for values in arguments.values() if isinstance(values, pd.Series))}
        options["missing"] = {
            pattern: codes
            for pattern, codes in missing.items()
            if pattern in names or fnmatch.filter(map(str, names), str(pattern))
        }
    if is_dose := supports(scoring.predictors[0].effects, HasDoseResponse):
        # The default estimator is the outcome model of a dose's scores.
        options |= {"treatment_type": "dose"}
    else:
        options |= {"estimator": AipwAverage(), "treatment_type": "arms", "control": scoring.arms[0]}
        options["treated"] = scoring.arms[1] if len(scoring.arms) == 2 else None
    model = HTEFS(pre=[*declared_pre, *pre], post=excluded, **options)
    result = fit_table(columns, options=model.get_params(deep=False), **arguments)

    if "event" in result.problem.states and options["horizon"] is None:
        raise InputError("The model does not record a horizon. Give the one of its fit with --horizon or horizon=.")
    if not is_dose and sorted(map(str, result.prepared.arms)) != sorted(map(str, scoring.arms)):
        expected, actual = (wording.names(map(repr, arms), 20) for arms in (scoring.arms, result.prepared.arms))
        raise InputError(f"The model has the arms {expected}, but the new rows have {actual}.")
    if affected := [label for label in scoring.labels if result.roles.role[label] == "post-treatment"]:
        raise InputError(
            f"The model predicts from {wording.names(map(repr, affected))}, which in the new rows seems to follow the "
            "treatment. If it does, supply its values from before the treatment. If it was measured before, and the "
            "treatment was targeted by it, declare it with --pre or pre=."
        )
    return result


def _complete_arguments(given: Mapping[str, Any], fitted: Mapping[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
    """`fitted` has a key for each per-row argument of the fit: its column's name, or None if it had none."""
    arguments = {name: value for name, value in given.items() if value is not None}
    if isinstance(arguments.get("propensity"), Mapping | pd.DataFrame):
        arguments |= {f"propensity of {arm}": values for arm, values in arguments.pop("propensity").items()}
    for name in dict.fromkeys(["outcome", "treatment", *fitted]):
        if name in arguments:
            continue
        if fitted.get(name) in frame.columns:
            arguments[name] = frame[fitted[name]]
        elif name in REQUIRED_ARGUMENTS:
            source = f"have no column {fitted[name]!r}" if fitted.get(name) else "need a column"
            keyword = "y" if name == "outcome" else name
            raise InputError(f"The new rows {source} for the fit's {name}. Name it with --{name} or {keyword}=.")
    for name, value in arguments.items():
        if isinstance(value, str) and not (name == "event" and is_outcome_label(value, frame.columns)):
            arguments[name] = frame[find_columns(value, frame.columns, f" for the {name}")[0]]
    return arguments
