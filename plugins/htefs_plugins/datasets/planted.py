"""A real table's columns and noise, with a new treatment whose effect is known."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from attrs import define, field, validators
from scipy.special import expit

from htefs_core import OUTCOME, Array, InputError, Problem, Sample, hookimpl, prepare
from htefs_plugins.shared.codebook import TableSource
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.moments import Standardiser

MAX_Z_SCORE = 3.0
"""Features are capped at this many standard deviations, or one row could hold all of an effect's variance."""
RISK_MARGIN = 0.01


def _standardize_features(values: Array) -> Array:
    return Standardiser.from_features(values)(values)


def _draw_threshold_mask(rng: np.random.Generator, values: Array) -> Array:
    """Return the rows on one side of a threshold near the median. Neither side is empty."""
    threshold = np.quantile(values, rng.uniform(0.3, 0.7), method="lower")
    above = values > threshold if threshold < values.max() else values >= threshold
    return above ^ (rng.random() < 0.5)


# Each takes the features in a random order, and the outcome that they predict without treatment.
SHAPES: dict[str, Callable[[np.random.Generator, Array, Array], Array]] = {
    "constant": lambda rng, features, prognosis: np.zeros(len(features)),
    "linear": lambda rng, features, prognosis: features[:, 0],
    "step": lambda rng, features, prognosis: _draw_threshold_mask(rng, features[:, 0]),
    "subgroup": lambda rng, features, prognosis: np.all(
        [_draw_threshold_mask(rng, values) for values in features.T[:2]], axis=0
    ),
    "curved": lambda rng, features, prognosis: np.sin(1.5 * features[:, :2] + rng.uniform(0, 2 * np.pi)).sum(axis=1),
    "diffuse": lambda rng, features, prognosis: features @ rng.normal(size=features.shape[1]),
    "prognostic": lambda rng, features, prognosis: prognosis,
}


@define(eq=False)
class Planted(TableSource):
    """A real table's pre-treatment columns and outcome, with a new treatment whose effect on each row is known.

    The real outcome stands for the outcome without treatment, so its noise and its links to the columns are real. A
    0/1 outcome is drawn anew, from a logistic regression's risk plus the effect. Sizes are in standard errors of the
    average effect, as a trial of all the rows would have it, so that one setting is about as hard on any table.

    Args:
        path: A file that `htefs fit` can read, or a directory of such files, each with a codebook of its name.
        treatment: The table's own treatment, if it has one. It is left out.
        outcome: The outcome's column.
        post: The columns that come after that treatment. They are left out.
        ignore: Other columns to leave out.
        shape: How the effect varies: "constant", "linear" or "step" in one column, "subgroup" or "curved" in two,
            "diffuse" over all, or "prognostic", with the expected outcome. Each draw picks the columns anew.
        spread: The standard deviation of the rows' effects.
        average: The average effect.
        confounding: The log-odds of treatment for each standard deviation of expected outcome; 0 is a trial.
        rows: Of a longer table, each draw takes this many rows.
        sheet: The sheet of a workbook that has several.
        pre: The only columns to keep.
        descriptions: What each column means, by its name.
        codebook: A JSON or TOML file with any of treatment, outcome, pre, post, ignore and labels.
    """

    shape: str = field(default="linear", validator=validators.in_(tuple(SHAPES)))
    spread: float = field(default=6.0, converter=float, validator=validators.ge(0))
    average: float = field(default=4.0, converter=float)
    confounding: float = field(default=0.0, converter=float, validator=[validators.ge(-3), validators.le(3)])
    rows: int = field(default=5000, validator=require_integer(50))
    _table: pd.DataFrame = field(init=False, repr=False)
    _problem: Problem | None = field(default=None, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.members:
            return
        table = self.read()
        baseline = table.features.drop(columns=list(table.post or ()))
        # `prepare` requires a treatment, whose values do not matter here.
        placeholder_treatment = pd.Series(np.random.default_rng(0).integers(2, size=len(baseline)), baseline.index)
        prepared = prepare(baseline, table.outcome, placeholder_treatment)
        self._table = baseline.drop(columns=list(prepared.unusable)).iloc[prepared.rows]
        # A pooled column's features are averages of the outcome, on which no treatment may depend.
        self._problem = prepared.problem.restrict(
            node for node, column in prepared.problem.columns.items() if not column.pooled
        )
        if not self._problem.columns:
            raise InputError(f"{self.path} has no usable column from before the treatment to plant an effect in.")

    def draw(self, seed: int) -> Sample:
        rng, problem = np.random.default_rng(seed), self._problem
        if problem is None:
            raise self.build_directory_error()
        rows = np.sort(rng.permutation(problem.n_rows)[: self.rows])
        features = np.clip(_standardize_features(problem.matrix(problem.columns)[rows]), -MAX_Z_SCORE, MAX_Z_SCORE)
        untreated, is_binary = problem.outcome[rows], problem.kind(OUTCOME) == "binary"
        prognosis = _predict_outcome(features, untreated, is_binary)

        standard_error = 2 * np.std(untreated - prognosis) / np.sqrt(len(rows))
        pattern = SHAPES[self.shape](rng, _shuffle_features(rng, features), prognosis).astype(float)
        effects = standard_error * (self.average + self.spread * rng.choice([-1, 1]) * _standardize_features(pattern))
        propensity = expit(self.confounding * np.clip(_standardize_features(prognosis), -MAX_Z_SCORE, MAX_Z_SCORE))
        treatment = (rng.random(len(rows)) < propensity).astype(int)
        if is_binary:
            effects = np.clip(prognosis + effects, RISK_MARGIN, 1 - RISK_MARGIN) - prognosis
            outcome = (rng.random(len(rows)) < prognosis + treatment * effects).astype(float)
        else:
            outcome = untreated + treatment * effects
        return Sample(
            self._table.iloc[rows].reset_index(drop=True),
            pd.Series(treatment, name="planted_treatment"),
            pd.Series(outcome, name=problem.outcome_label),
            effects,
            post=frozenset(),
            settings={"shape": self.shape, "confounding": self.confounding},
        )


def _predict_outcome(features: Array, outcome: Array, is_binary: bool) -> Array:
    """Fit a regularized linear model, whose predictions contain little of each row's own noise."""
    from sklearn.linear_model import LogisticRegression, Ridge

    penalty = float(features.shape[1])
    if is_binary:
        risk = LogisticRegression(C=4 / penalty).fit(features, outcome).predict_proba(features)[:, 1]
        return np.clip(risk, RISK_MARGIN, 1 - RISK_MARGIN)
    return Ridge(penalty).fit(features, outcome).predict(features)


def _shuffle_features(rng: np.random.Generator, features: Array) -> Array:
    """Return the features in a random order, with those that are nearly constant last."""
    order = rng.permutation(features.shape[1])
    is_rare = np.mean(features == np.median(features, axis=0), axis=0) > 0.9
    return features[:, order[np.argsort(is_rare[order], kind="stable")]]


@hookimpl
def htefs_dataset() -> type[Planted]:
    return Planted
