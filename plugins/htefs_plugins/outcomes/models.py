"""`fit_outcomes`: the scorecard in Python."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from sklearn.base import clone

from htefs_core import HTEFS, InputError, Result, Section, analyse_all
from htefs_core.errors import suggest_choices
from htefs_plugins import reports
from htefs_plugins.tables.encoding.declarations import match_columns
from htefs_plugins.tables.frames import convert_to_frame

from .metrics import list_outcome_labels, parse_metrics
from .scorecard import SINGLE_OUTCOME_ARGUMENTS, Scorecard, fit_scorecard


class OutcomeFits(Mapping[Hashable, HTEFS]):
    """The fitted model of each outcome column, by its name. A ratio has none: its two columns do.

    Attributes:
        table: A row for each outcome, or for each outcome and arm if there are several treated arms: `control_mean`,
            `effect`, `low`, `high`, `lift`, `lift_low`, `lift_high`, `p`, `p_adjusted` (Holm-Šidák over all rows) and,
            in a trial, `variance_reduction_share`.
    """

    def __init__(self, scorecard: Scorecard, models: Mapping[Hashable, HTEFS], allocation: Any) -> None:
        self._scorecard, self._models, self._allocation = scorecard, models, allocation
        table = scorecard.table.set_index(["outcome", "arm"])
        self.table: pd.DataFrame = table if scorecard.table.arm.nunique() > 1 else table.droplevel("arm")

    def __getitem__(self, outcome: Hashable) -> HTEFS:
        if outcome not in self._models:
            raise KeyError(f"There is no model of {outcome!r}. {suggest_choices(outcome, self._models)}")
        return self._models[outcome]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The scorecard and its checks in a screen of plain text."""
        return reports.format_scorecard(self._scorecard, self._sections)

    @cached_property
    def _sections(self) -> dict[Hashable, list[Section]]:
        requests = {} if self._allocation is None else {"allocation": {"shares": self._allocation}}
        return {label: analyse_all(result, requests) for label, result in self._scorecard.results.items()}


def fit_outcomes(
    model: HTEFS, table: Any, outcomes: Iterable[Hashable], *, treatment: Any, allocation: Any = None, **arguments: Any
) -> OutcomeFits:
    """Fit a clone of `model` for each outcome. No outcome is a covariate of another.

    Args:
        model: An unfitted model, whose parameters every fit takes.
        table: The covariates and the outcomes.
        outcomes: Names of columns, or ratios of two such as "spend/visits": the sum of one over the sum of the other.
        treatment: Each row's arm or dose, or the name of a column.
        allocation: The planned shares of a trial's arms, for the sample ratio check: "90/10" with the control first, or
            a dict by arm.
        arguments: The further arguments of `HTEFS.fit`, such as `groups`.
    """
    for name in SINGLE_OUTCOME_ARGUMENTS:
        if arguments.get(name) is not None:
            raise InputError(f"{name}= describes a single outcome. Fit that outcome on its own.")
    frame = convert_to_frame(table)
    if isinstance(table, pd.DataFrame):
        frame = frame.set_axis(table.index)  # so that a Series among the arguments is paired as in `fit`
    metrics = parse_metrics([outcomes] if isinstance(outcomes, str) else outcomes, frame.columns, " (in outcomes)")
    labels, models = list_outcome_labels(metrics), {}
    language_model = model.language_model

    def fit_outcome(label: Hashable, post: Sequence[Hashable]) -> Result:
        nonlocal language_model
        others = [other for other in labels if other != label]
        parameters = _remove_columns(model, list(frame.columns), others)
        parameters |= {"post": [*parameters["post"], *post], "language_model": language_model}
        fitted = models[label] = clone(model).set_params(**parameters)
        result = fitted.fit(frame.drop(columns=others), frame[label], treatment=treatment, **arguments).result_
        assert result is not None
        language_model = result.options["language_model"]  # It now holds the reply, so the model is asked once.
        return result

    return OutcomeFits(fit_scorecard(metrics, fit_outcome), models, allocation)


def _remove_columns(model: HTEFS, labels: Sequence[Hashable], removed: Sequence[Hashable]) -> dict[str, Any]:
    """The parameters of `model` that name columns, without the names and patterns that match only `removed`."""

    def filter_names(names: Any, option: str) -> list[Hashable]:
        names = [names] if isinstance(names, str) else [] if names is None else names
        return [name for name in names if match_columns([name], labels, f" (in {option})").keys() - removed]

    parameters: dict[str, Any] = {name: filter_names(getattr(model, name), name) for name in ("pre", "post", "adjust")}
    if isinstance(model.missing, Mapping):
        parameters["missing"] = {name: model.missing[name] for name in filter_names(model.missing, "missing")}
    return parameters
