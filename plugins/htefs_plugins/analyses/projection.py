"""The best linear projection of the effect."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import Array, Finding, LinearScore, NotApplicable, Result, find_columns, hookimpl, wording
from htefs_plugins.shared.decisions import compute_effect_scores, find_baseline_node
from htefs_plugins.shared.regression.moments import split_row_chunks
from htefs_plugins.shared.variance import Mean, solve_score

COLLINEARITY_TOLERANCE = 1e-6
HEADINGS = {"column": "Column", "change": "Change", "slope": "Moves the effect by", "low": "", "high": "", "p": "p"}
NO_CLEAR_SLOPE = "No linear trend is clear, which leaves open steps, curves and interactions"


@frozen
class Projection:
    """The regression of the doubly robust scores on a few columns, with HC3 or clustered standard errors.

    Args:
        on: The columns. By default the modifiers.
    """

    order: ClassVar = 40
    citation: ClassVar = "Semenova and Chernozhukov (2021), The Econometrics Journal 24(2)"

    on: Any = None

    def analyse(self, result: Result) -> Finding:
        named = [find_baseline_node(result, label) for label in find_columns(self.on, result.prepared.labels)]
        nodes = result.modifier_nodes if self.on is None else named
        if not (terms := list(_build_terms(result, nodes))):
            raise NotApplicable("There is no column to project the effect on.")
        slopes = _estimate_slopes(compute_effect_scores(result)[0], [values for *_, values in terms])
        table = pd.DataFrame(
            [(*terms[index][:2], slope.value, *slope.interval(), slope.p_value) for index, slope in slopes.items()],
            columns=["column", "change", "slope", "low", "high", "p"],
        )
        clear = list(dict.fromkeys(table.column[table.p < 0.05]))
        sentences = [
            "Each slope is how much larger the effect is after that change, with the other columns held fixed. "
            "It is the best straight-line summary, and does not assume that the effect follows a line."
        ]
        if self.on is None:
            sentences.append("The columns were picked on these same rows, so the p-values are too small.")
        return Finding(
            "How much does each column move the effect?",
            f"The effect has a clear slope in {wording.names(clear, quote='`')}" if clear else NO_CLEAR_SLOPE,
            sentences,
            table,
            headings=HEADINGS,
        )


def _build_terms(result: Result, nodes: Sequence[int]) -> Iterator[tuple[str, str, Array]]:
    """Each term's column, the change that its slope is for, and its values. Rare levels stay with the commonest."""
    problem = result.problem
    for node in nodes:
        name, values, missing_mask = wording.column(result, node), problem.values(node), problem.gaps(node)
        if problem.kind(node) == "continuous":
            step = 10 ** np.floor(np.log10(3 * values.std() or 1))
            is_date = getattr(result.prepared.encoder.codecs[node], "is_date", False)
            yield name, f"{step:,.10g} {'days later' if is_date else 'more'}", values / step
        elif not problem.columns[node].pooled:
            sizes = np.bincount(values[~missing_mask].astype(int), minlength=1)
            base = 0 if problem.kind(node) == "binary" else int(sizes.argmax())
            for code in np.flatnonzero(sizes >= wording.MIN_DISPLAYED_ROWS).tolist():
                if code != base and sizes[base] >= wording.MIN_DISPLAYED_ROWS:
                    change = f"{wording.level(result, node, code)}, not {wording.level(result, node, base)}"
                    yield name, change, (values == code) & ~missing_mask
        if missing_mask.sum() >= wording.MIN_DISPLAYED_ROWS:
            yield name, "missing", missing_mask


def _estimate_slopes(score: LinearScore, terms: Sequence[Array]) -> dict[int, Mean]:
    """By each term's index. A term that is collinear with the earlier ones has none.

    They solve E[weights * terms * (numerator - terms @ slopes * denominator)] = 0, with an intercept.
    """
    weights = score.weights * score.denominator
    total = weights.sum()
    means = np.array([weights @ term for term in terms]) / total
    residuals = score.numerator - (score.weights @ score.numerator / total) * score.denominator

    def iterate_chunks() -> Iterator[tuple[slice, Array]]:
        for rows in split_row_chunks(len(weights), 8 * len(terms)):
            yield rows, np.column_stack([term[rows] for term in terms]) - means

    gram, moments = np.zeros((len(terms), len(terms))), np.zeros(len(terms))
    for rows, centred in iterate_chunks():
        gram += (centred.T * weights[rows]) @ centred / total
        moments += (score.weights[rows] * residuals[rows]) @ centred / total
    used: list[int] = []
    for index in range(len(terms)):
        explained = gram[index, used] @ np.linalg.solve(gram[np.ix_(used, used)], gram[used, index])
        if explained < (1 - COLLINEARITY_TOLERANCE) * gram[index, index]:
            used.append(index)
    inverse = np.linalg.inv(gram[np.ix_(used, used)])
    slopes, influences = inverse @ moments[used], np.empty((len(used), len(weights)))
    for rows, centred in iterate_chunks():
        duals = centred[:, used] @ inverse
        leverage = weights[rows] / total * (1 + np.einsum("ij,ij->i", duals, centred[:, used]))
        errors = residuals[rows] - centred[:, used] @ slopes * score.denominator[rows]
        influences[:, rows] = duals.T * (errors / np.maximum(1 - leverage, COLLINEARITY_TOLERANCE))
    return {
        index: evolve(solve_score(evolve(score, numerator=influence)), value=float(slope))
        for index, slope, influence in zip(used, slopes, influences, strict=True)
    }


@hookimpl
def htefs_analysis() -> type[Projection]:
    return Projection
