"""Splits a sample into training, validation and test rows, and caches what the methods on it share."""

import math
from collections.abc import Hashable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import define, evolve, field

from htefs_core.data.prepared import Prepared
from htefs_core.data.problem import Array, Problem
from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.plugin_api.metric import HeldOut
from htefs_core.plugin_api.protocols import Dataset, Sample
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.tables.encoding.preparation import prepare

from .decoupling import decouple_predictions
from .metering import MeteredProblem
from .plan import Method, SplitShares


@define(eq=False, slots=False)
class SplitSample:
    sample: Sample
    train: Array
    validation: Array
    test: Array
    seed: int
    inferred_post: list[Hashable] | None = field(default=None, init=False)
    """The columns that the default recipe added to the dataset's `post`; None unless a metric needed them."""
    _prepared: dict[str, Prepared] = field(factory=dict, init=False)
    _held_out_problems: dict[bool, Problem] = field(factory=dict, init=False)

    @classmethod
    def from_dataset(cls, dataset: Dataset, seed: int, shares: SplitShares) -> SplitSample:
        sample = dataset.draw(seed)
        rows = np.arange(len(sample.features))
        if sample.test_rows is None:
            rows = np.random.default_rng([seed, 1]).permutation(rows)
        test_count = sample.test_rows or math.ceil(shares.test * len(rows))
        remaining, test = np.sort(rows[:-test_count]), np.sort(rows[-test_count:])
        unit_codes = _get_source_rows(sample)[remaining]
        units = np.random.default_rng([seed, 2]).permutation(np.unique(unit_codes))
        is_validation = np.isin(unit_codes, units[: math.ceil(shares.validation * len(units))])
        return cls(sample, remaining[~is_validation], remaining[is_validation], test, seed)

    def prepare_training_rows(self, method: Method) -> Prepared:
        if method.preparation_key not in self._prepared:
            prepared = self._prepare_rows(self.train, featurizer=method.parts.featurizer, **dict(method.knowledge))
            problem = MeteredProblem.from_problem(prepared.problem)
            self._prepared[method.preparation_key] = evolve(prepared, problem=problem)
        return self._prepared[method.preparation_key]

    def take_features(self, rows: Array, training_problem: Problem) -> pd.DataFrame:
        """Return held-out rows, with each level that the training rows lack replaced by a missing value."""
        features = self.sample.features
        table = features.iloc[rows].copy(deep=False)
        for label in (column.label for column in training_problem.columns.values() if column.kind != "continuous"):
            is_known = table[label].isin(features[label].iloc[self.train])
            if not is_known.all():
                table[label] = table[label].where(is_known)
        return table

    def build_held_out(
        self, is_validation: bool, training_problem: Problem, predictions: Array, kept_labels: list[Hashable]
    ) -> HeldOut:
        rows = self.validation if is_validation else self.test
        get_problem = partial(self._get_held_out_problem, is_validation)

        @cache
        def get_decoupled_predictions() -> Array:
            if self._post_labels.isdisjoint(kept_labels):
                return predictions
            return decouple_predictions(get_problem(), predictions)

        effects = None if self.sample.effects is None else np.asarray(self.sample.effects)
        return HeldOut(
            self.take_features(rows, training_problem),
            predictions,
            get_problem,
            effects=None if effects is None else effects[rows],
            average_effect=None if effects is None else float(effects[self.train].mean()),
            post=self.sample.post,
            decouple=get_decoupled_predictions,
        )

    @cached_property
    def _post_labels(self) -> frozenset[Hashable]:
        """The columns that nuisance models must not adjust for: those declared, and those inferred from all rows."""
        declared = frozenset(self.sample.post or ())
        if self.sample.post is not None and self.sample.is_post_complete:
            return declared
        parts = assemble_parts("auto")
        distinct_rows = np.unique(_get_source_rows(self.sample), return_index=True)[1]
        problem = self._prepare_rows(distinct_rows, post=declared, **self._get_treatment_options()).problem
        labels = [problem.label(node) for node in parts.select(problem).dropped_as_later]
        self.inferred_post = [label for label in labels if label not in declared]
        return declared.union(labels)

    def _get_held_out_problem(self, is_validation: bool) -> Problem:
        if is_validation not in self._held_out_problems:
            rows = self.validation if is_validation else self.test
            prepared = self._prepare_rows(rows, post=self._post_labels, **self._get_treatment_options())
            self._held_out_problems[is_validation] = prepared.problem
        return self._held_out_problems[is_validation]

    def _get_treatment_options(self) -> dict[str, Any]:
        prepared = next(iter(self._prepared.values()))  # all have the same arms
        if has_dose(prepared.problem):
            return {"options": {"treatment_type": "dose"}}
        return {"control": prepared.control, "treated": prepared.treated}

    def _prepare_rows(self, rows: Array, **options: Any) -> Prepared:
        features, outcome, treatment = (
            part.iloc[rows] for part in (self.sample.features, self.sample.outcome, self.sample.treatment)
        )
        return prepare(features, outcome, treatment, seed=self.seed, **options)


def _get_source_rows(sample: Sample) -> Array:
    return np.arange(len(sample.features)) if sample.source_rows is None else np.asarray(sample.source_rows)
