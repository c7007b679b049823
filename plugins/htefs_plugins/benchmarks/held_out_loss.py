"""The loss behind `HTEFS.score`, by which scikit-learn's searches compare models."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from htefs_core import HasDoseResponse, Scoring, supports
from htefs_core.pipeline.fitting import fit_table
from htefs_core.plugin_api.hookspecs import SLOTS
from htefs_plugins.designs.dose.prediction import compute_dose_loss

from .decoupling import decouple_predictions


def compute_held_out_loss(
    scoring: Scoring, table: Any, outcome: Any, treatment: Any, options: Mapping[str, Any], **vectors: Any
) -> float:
    """The default scorer's loss of a model on other rows.

    The default recipe applies the designs and selects the adjustment set, so the losses of two models are comparable.
    """
    options = {**options, **dict.fromkeys(SLOTS), "recipe": "auto", "control": scoring.arms[0]}
    if supports(scoring.predictors[0].effects, HasDoseResponse):
        options |= {"control": None, "treatment_type": "dose"}
        return compute_dose_loss(scoring, fit_table(table, outcome, treatment, options, **vectors))
    reference, effects, losses = fit_table(table, outcome, treatment, options, **vectors), scoring.predict(table), []
    assert reference.parts.scorer
    post_nodes = frozenset(reference.selection.dropped_as_later)
    uses_post_column = any(reference.problem.label(node) in scoring.labels for node in post_nodes)
    for comparison in reference.comparisons:
        predictions = effects[comparison.prepared.rows, scoring.arms.index(comparison.prepared.treated) - 1]
        if uses_post_column:
            predictions = decouple_predictions(evolve(comparison.problem, post=post_nodes), predictions)
        losses.append(reference.parts.scorer.prepare(comparison.problem, comparison.selection.adjusters)(predictions))
    return sum(losses) / len(losses)
