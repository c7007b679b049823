"""Scores and predicted effects on all rows, with a column for each arm."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, Effects, Estimand, LinearScore, Result
from htefs_plugins.shared.nuisance import ArmScores as ArmScores
from htefs_plugins.shared.nuisance import compute_aipw_scores, doubly_robust
from htefs_plugins.shared.regression.moments import split_row_chunks, take_features
from htefs_plugins.shared.sampling import sample_rows_by_arm

# Features and terms per row, at a guess, of a model that predicts a chunk of rows.
MODEL_WIDTH = 40


def compute_arm_scores(result: Result) -> ArmScores:
    """The scores of all arms on all rows of `result.problem`."""
    problem, adjusters = result.problem, result.selection.kept
    scores = doubly_robust(problem, adjusters) if problem.arms is None else compute_aipw_scores(problem, adjusters)
    return evolve(scores, population=result.population)


def build_effect_scores(result: Result) -> dict[Estimand, LinearScore]:
    """The score of each contrast between two arms: first those with the control."""
    scores, labels = compute_arm_scores(result), result.prepared.arms
    return {
        Estimand(result.problem.outcome_label, (labels[arm], labels[reference]), scores.population): (
            scores.build_effect_score(arm, reference)
        )
        for reference, arm in combinations(range(len(labels)), 2)
    }


def predict_arm_effects(result: Result, rows: Array, models: Sequence[Effects] = ()) -> Array:
    """Each arm's effect on some rows of `result.problem`: as fitted, or by other `models` of the same columns."""
    models = models or [estimate.effects for estimate in result.estimates]
    effects = np.empty((len(rows), len(models)))
    for chunk in split_row_chunks(len(rows), MODEL_WIDTH):
        features = take_features(result.problem, result.selection.kept, rows[chunk])
        effects[chunk] = np.column_stack([model.predict(features) for model in models])
    return effects


@frozen(eq=False, slots=False)
class Refits:
    """The estimator fitted again without each fold of `result.problem`, on the same columns."""

    result: Result
    folds: Array
    models: Sequence[Sequence[Effects]]
    """For each fold, a model for each arm but the control."""

    @classmethod
    def from_result(cls, result: Result, folds: int = 5, most_rows: int = 500_000) -> Refits:
        def refit() -> Refits:
            # The scores' groups also keep a row's exact copies together.
            row_folds, models = evolve(result.problem, groups=compute_arm_scores(result).groups).folds(folds), []
            for arm, one in enumerate(result.comparisons, 1):
                sample = sample_rows_by_arm(one.problem, most_rows)
                sample_folds = row_folds[result.problem.rows_of(arm)[sample]]
                trainings = (one.problem.take(sample[sample_folds != fold]) for fold in range(row_folds.max() + 1))
                models.append([one.parts.estimator.fit(training, one.selection) for training in trainings])
            return cls(result, row_folds, list(zip(*models, strict=True)))

        # The entry keeps the result alive, so that no other can take its id.
        return result.problem.memo(("refits", id(result), folds, most_rows), refit)

    @cached_property
    def held_out(self) -> Array:
        """Each row's effects, by the models that did not see it."""
        effects = np.empty((len(self.folds), len(self.result.estimates)))
        for fold, models in enumerate(self.models):
            rows = np.flatnonzero(self.folds == fold)
            effects[rows] = predict_arm_effects(self.result, rows, models)
        return effects
