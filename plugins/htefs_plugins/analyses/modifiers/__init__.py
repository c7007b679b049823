"""What the effect varies with, and by how much."""

from collections.abc import Hashable
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Finding, Picture, Result, drawing, hookimpl, wording
from htefs_plugins.shared.diagnostics.bins import bin_column, find_kept_nodes

from .curves import Curve, RowEffects
from .pictures import draw_distribution, draw_levels, draw_line

QUESTION = "What does the effect vary with?"
MAX_CURVE_COUNT = 5
MAX_BRIEF_SENTENCES = 2
COARSE_BINS = 5
# A standard deviation times this is the reach of the middle 80% of a normal distribution.
Z_90 = 1.2816


@frozen
class Modifiers:
    """The effect along each modifier: as the model predicts it, and as measured without the model.

    Args:
        column: A kept column to draw the effect against, in place of the modifiers.
    """

    order: ClassVar = 30

    column: Hashable | None = None

    def analyse(self, result: Result) -> Finding:
        nodes = result.modifier_nodes if self.column is None else find_kept_nodes(result, [self.column])
        if not nodes:
            return _describe_constant_effect(result)
        effects = RowEffects.from_result(result)
        curves = [Curve(effects, bin_column(result, node, COARSE_BINS)) for node in nodes]
        curves.sort(key=lambda curve: -curve.variance)
        nodes = [curve.bins.node for curve in curves]
        drawn = [curve for curve in curves if curve.shown.sum() > 1][:MAX_CURVE_COUNT]

        low, high = np.quantile(effects.predicted, [0.1, 0.9], weights=effects.weights, method="inverted_cdf")
        spread = f"The middle 80% of the rows' effects run from {wording.interval(result, low, high)}."
        ranges = [_describe_range(result, curve) for curve in drawn]
        sentences, pictures = [spread], list(map(_build_picture, drawn, ranges, strict=False))
        if drawn:
            sentences.append(
                "In blue is the model's mean prediction for rows that are alike in one column, with the 95% interval "
                "of a single such row. In black is their mean effect, measured without the model. The overall average "
                "is dashed."
            )
        if len(nodes) > MAX_CURVE_COUNT:
            sentences.append(f"The {len(drawn)} strongest of {len(nodes):,} are drawn.")
        if np.ptp(effects.predicted) > 1e-9 * np.abs(effects.predicted).max():
            caption = "The effects predicted for the rows. The end bars also hold the most extreme ones."
            pictures.append(Picture(partial(draw_distribution, effects), caption, name="effect_distribution"))
        rows = [
            (result.problem.label(curve.bins.node), *level)
            for curve in drawn
            for level in zip(curve.names, curve.shares, curve.compute_means(effects.predicted), strict=True)
        ]
        numbers = {"by_strength": [result.problem.label(node) for node in nodes], "middle_80_percent": [low, high]}
        return Finding(
            QUESTION,
            f"It varies with {wording.columns(result, nodes, 5)}",
            sentences,
            pd.DataFrame(rows, columns=["column", "level", "share", "predicted_effect"]),
            numbers | _get_variation(result),
            pictures,
            headings={},
            brief=ranges[:MAX_BRIEF_SENTENCES] or [spread],
        )


def _get_variation(result: Result) -> dict[str, float]:
    """What the estimator says of the spread of the true effects, if it says anything."""
    variation = getattr(result.effects, "variation", None)
    if variation is None:
        return {}
    return {"probability_of_variation": variation.probability, "sd": variation.sd, "sd_high": variation.sd_high}


def _describe_constant_effect(result: Result) -> Finding:
    numbers = _get_variation(result)
    if not result.selection.modifiers:
        bound = "No column was kept for it to vary with."
    elif (largest := numbers.get("sd_high", np.inf)) < result.problem.outcome.std():
        effect_range = wording.interval(result, result.ate - Z_90 * largest, result.ate + Z_90 * largest)
        bound = (
            "The effects may still differ, but the data rule out a standard deviation over "
            f"{wording.effect(result, largest)}, which would spread the middle 80% from {effect_range}."
        )
    else:
        bound = "The effects may still differ, and these data cannot say by how much."
    sentence = f"Expect about {wording.effect(result, result.ate, signed=True)} for everyone. {bound}"
    verdict = "No column was found that the effect varies with"
    return Finding(QUESTION, verdict, [sentence], numbers=numbers, brief=[sentence])


def _describe_range(result: Result, curve: Curve) -> str:
    means = curve.compute_means(curve.effects.predicted)
    highest, lowest = means.argmax(), means.argmin()
    high, low = (wording.effect(result, means[index], signed=True) for index in (highest, lowest))
    column = wording.columns(result, [curve.bins.node])
    return f"Expect {high} where {column} is {curve.names[highest]}, and {low} where it is {curve.names[lowest]}."


def _build_picture(curve: Curve, sentence: str) -> Picture:
    if curve.bins.cuts is not None and len(curve.bins.cuts) > 1:
        caption = f"{sentence} Grey bars count the rows."
        return Picture(partial(draw_line, curve), caption, name="effect_by")
    caption = f"{sentence} In brackets is each value's share of the rows."
    height = drawing.rows_height(len(curve.names) + 1, 0.4)
    return Picture(partial(draw_levels, curve), caption, height, name="effect_by")


@hookimpl
def htefs_analysis() -> type[Modifiers]:
    return Modifiers
