"""The nuisance models of two arms, in order: missing values, the propensity, level effects and the outcome."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.special import expit, logit

from htefs_core import OUTCOME, Array, Problem
from htefs_plugins.shared.duplicate_rows import group_duplicate_rows
from htefs_plugins.shared.regression.moments import get_row_weights

from .custom_models import compute_custom_outcomes, compute_custom_propensities
from .design_matrix import NuisanceDesignMatrix
from .known_propensities import get_known_propensities
from .levels import Levels
from .link import select_received_arm
from .missing_values import find_incomplete_confounders
from .outcome import OutcomeModel
from .propensity import PropensityModel

# Excluding rows with a missing confounder must leave this share of each arm.
MIN_COMPLETE_SHARE = 0.2
# The standard deviation of the log odds of treatment, approximately, from which a study counts as confounded.
CONFOUNDED_LOG_ODDS_SD = 0.1


def pool_treated_arms(problem: Problem) -> Problem:
    """The two-arm problem of any treatment against the control."""
    return problem if problem.arms is None else problem.memo("pooled arms", lambda: evolve(problem, arms=None))


@frozen(eq=False, slots=False)
class CrossFittedNuisances:
    """Each model is fitted on first access. Known propensities and the user's models replace the default ones."""

    problem: Problem
    table: NuisanceDesignMatrix
    """Its problem has duplicate rows grouped, and its weights are 0 in the rows that lack an `incomplete` column."""
    incomplete: tuple[int, ...]
    """The confounders whose missing values exclude rows."""
    unadjusted: tuple[int, ...]
    """The confounders that are missing too often for that."""

    @classmethod
    def from_problem(cls, problem: Problem, adjusters: Iterable[int]) -> CrossFittedNuisances:
        problem, columns = pool_treated_arms(problem), tuple(sorted(adjusters))
        return problem.memo(("nuisances", columns), lambda: cls._exclude_incomplete_rows(problem, columns))

    @classmethod
    def _exclude_incomplete_rows(cls, problem: Problem, columns: tuple[int, ...]) -> CrossFittedNuisances:
        table = NuisanceDesignMatrix(group_duplicate_rows(problem), columns, get_row_weights(problem))
        # Known propensities remove confounding whatever is missing.
        confounders = find_incomplete_confounders(table) if get_known_propensities(problem) is None else []
        incomplete: list[int] = []
        for node in confounders:
            weights = table.weights * ~problem.gaps(node)
            if min((weights[problem.treatment == arm] > 0).mean() for arm in (0, 1)) >= MIN_COMPLETE_SHARE:
                table, incomplete = evolve(table, weights=weights), [*incomplete, node]
        return cls(problem, table, tuple(incomplete), tuple(node for node in confounders if node not in incomplete))

    @cached_property
    def _custom_propensities(self) -> Array | None:
        return compute_custom_propensities(self.problem, tuple(self.table.columns))

    @cached_property
    def _propensity_model(self) -> PropensityModel:
        return PropensityModel.fit(self.table)

    @cached_property
    def _levels_and_log_odds(self) -> tuple[Levels, Array]:
        if self._custom_propensities is not None:
            log_odds = logit(self._custom_propensities[1])
            return Levels.from_log_odds(self.table, log_odds), log_odds
        log_odds = self._propensity_model.predict_out_of_fold()
        levels = Levels.from_log_odds(self.table, log_odds)
        return levels, levels.add_level_intercepts(log_odds)

    @property
    def levels(self) -> Levels:
        return self._levels_and_log_odds[0]

    @cached_property
    def propensity(self) -> Array:
        return expit(self._levels_and_log_odds[1])

    @property
    def groups(self) -> Array | None:
        """The clusters for standard errors."""
        return self.levels.clusters if self.table.problem.groups is None else self.table.problem.groups

    @cached_property
    def _level_intercepts(self) -> Array | float:
        return self.levels.fit_intercepts()

    @cached_property
    def outcome_model(self) -> OutcomeModel:
        """The default model. The prognosis comes from it even if `expected` does not."""
        treatment, outcome = self.problem.treatment, self.problem.outcome
        is_confounded = self.propensity[self.table.sampled].std() > CONFOUNDED_LOG_ODDS_SD * treatment.var()
        target = outcome - self._level_intercepts if self.levels.fixed else outcome
        return OutcomeModel.fit(self.table, target, bool(is_confounded))

    @cached_property
    def expected(self) -> Array:
        """A row of out-of-fold predictions for each arm."""
        if (expected := compute_custom_outcomes(self.problem, tuple(self.table.columns))) is not None:
            return expected
        expected = self.outcome_model.predict_out_of_fold()
        if self.levels.fixed or self.levels.random:
            expected += self._level_intercepts
            expected += self.levels.explain_residuals(
                self.problem.outcome - select_received_arm(expected, self.problem.treatment)
            )
        return self._clip_probabilities(expected)

    def extend_log_odds(self, parent: Problem, rows: Array) -> Array:
        """The default model's log odds on all rows of `parent`, of which this problem has `rows`."""
        model, log_odds = self._propensity_model, self._levels_and_log_odds[1]
        extended = model.predict_log_odds(parent)
        if self.levels.fixed:
            extended += self.levels.extend_offsets(log_odds - model.predict_out_of_fold(), parent)
        extended[rows] = log_odds
        return extended

    def extend_expected(self, parent: Problem, rows: Array) -> Array:
        """The default model's `expected` on all rows of `parent`, of which this problem has `rows`."""
        extended = self.outcome_model.predict_outcomes(parent)
        if self.levels.fixed or self.levels.random:
            extended += self.levels.extend_offsets(
                np.mean(self.expected - self.outcome_model.predict_out_of_fold(), 0), parent
            )
        extended[:, rows] = self.expected
        return self._clip_probabilities(extended)

    def _clip_probabilities(self, expected: Array) -> Array:
        is_bounded = self.problem.kind(OUTCOME) == "binary" and not self.levels.fixed
        return expected.clip(0, 1, out=expected) if is_bounded else expected
