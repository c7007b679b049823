"""Lets the effect of an adoption vary with the time since adoption."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy.special import fdtrc

from htefs_core import Array, Column, Identifiers, Problem
from htefs_plugins.shared.regression.moments import get_row_weights
from htefs_plugins.shared.variance import solve_scores

from .fixed_effects import TwoWayModel, build_contrast_score
from .layout import Layout, find_first_treated_periods, is_absorbing

LABEL = "time since adoption"
# Without such evidence no column is added, so that new rows need no unit or period.
ALPHA = 0.05


@frozen(eq=False)
class Dynamics:
    """The time since adoption, in the units of the period's column or, if that is categorical, in periods."""

    elapsed: Array
    """NaN in the untreated rows."""
    extend_encoder: Callable[..., Any]
    node: int

    @classmethod
    def from_layout(cls, problem: Problem, layout: Layout, period_values: Array) -> Dynamics | None:
        """None if the time since adoption is not defined, or is the same in all treated rows."""
        units, periods, is_treated = layout.units, layout.periods, problem.treatment == 1
        times, level_times = period_values, None
        if len(times) == 2 or not is_absorbing(units, periods, problem.treatment):
            return None
        if problem.kind(layout.period_node) == "categorical":
            shares = np.bincount(periods, problem.treatment) / np.bincount(periods)
            # Periods are ordered by their treated share. Only the order of their labels can confirm that of ties.
            if (np.diff(shares[shares > 0]) == 0).any() and (np.diff(period_values) <= 0).any():
                return None
            times, level_times = np.arange(len(times), dtype=float), np.full(int(period_values.max()) + 1, np.nan)
            level_times[period_values.astype(np.intp)] = times
        start_times = np.append(times, np.nan)[find_first_treated_periods(units, periods, problem.treatment)]
        elapsed = np.where(is_treated, times[periods] - start_times[units], np.nan)
        if not np.ptp(elapsed[is_treated]) or any(column.label == LABEL for column in problem.columns.values()):
            return None

        first_rows, identifiers = np.unique(units, return_index=True)[1], problem.get_state(Identifiers)
        if identifiers and layout.unit_label in identifiers.columns:
            codes, values = identifiers.columns[layout.unit_label]
            unit_node, unit_values = None, values[codes[first_rows]]
        elif layout.unit_node is not None:
            unit_node, unit_values = layout.unit_node, problem.values(layout.unit_node)[first_rows]
        else:
            return None
        node = max(problem.columns) + 1
        extend_encoder = methodcaller(
            "add_time_since_adoption",
            node,
            float(np.average(elapsed[is_treated], weights=get_row_weights(problem)[is_treated])),
            units=pd.DataFrame({"start_time": start_times, "row_count": np.bincount(units)}, unit_values).dropna(),
            unit_label=layout.unit_label,
            unit_node=unit_node,
            period_node=layout.period_node,
            period_times=level_times,
        )
        return cls(elapsed, extend_encoder, node)

    def is_significant(self, problem: Problem, model: TwoWayModel, residuals: Array) -> bool:
        """A Wald test of a linear and a quadratic trend of the treated rows' effects in the rank of `elapsed`."""
        is_treated, weights = problem.treatment == 1, get_row_weights(problem) * problem.treatment
        ranks = np.zeros(problem.n_rows)
        ranks[is_treated] = np.unique(self.elapsed[is_treated], return_inverse=True)[1]
        terms = np.vander(ranks / ranks.max(), min(3, int(ranks.max()) + 1), increasing=True)
        projection = np.linalg.solve((terms.T * weights) @ terms, terms.T * weights)
        coefficients = projection @ residuals
        errors = residuals - is_treated * (terms @ coefficients)
        solution = solve_scores(
            [
                build_contrast_score(problem, value, model.compute_contrast(shares), errors)
                for value, shares in zip(coefficients[1:], projection[1:], strict=True)
            ]
        )
        if not np.isfinite(solution.covariance).all():
            return False
        statistic = solution.estimates @ np.linalg.pinv(solution.covariance) @ solution.estimates
        term_count, degrees_of_freedom = len(solution.means), min(mean.freedom for mean in solution.means)
        return bool(fdtrc(term_count, degrees_of_freedom, statistic / term_count) < ALPHA)

    def add_column(self, problem: Problem) -> Problem:
        is_treated = problem.treatment == 1
        # An untreated row's residual has mean 0 at every time, so it serves as a control for a random one.
        random_times = np.random.default_rng(problem.seed).choice(self.elapsed[is_treated], problem.n_rows)
        features = np.column_stack([problem.features, np.where(is_treated, self.elapsed, random_times)])
        column = Column(LABEL, "continuous", (features.shape[1] - 1,), (LABEL,), place=self.node)
        return evolve(
            problem,
            features=np.asfortranarray(features),
            columns={**problem.columns, self.node: column},
            pre=problem.pre | {self.node},
        )
