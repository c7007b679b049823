"""Missing values imputed by stochastic regression, for the graph search alone.

A column filled with its median is a poor parent, yet as a child it loses nothing, so the search would move it late.
"""

import numpy as np

from htefs_core import Array, Problem
from htefs_plugins.shared.regression.moments import Standardiser
from htefs_plugins.shared.regression.screening import compute_entry_threshold, select_forward

MAX_TERM_COUNT = 20


def impute_values(problem: Problem, nodes: list[int]) -> dict[int, Array]:
    """The values of each numeric node, with each missing value drawn from its regression on the others."""
    numeric = [node for node in nodes if problem.kind(node) != "categorical"]
    values = {node: problem.values(node) for node in numeric}
    incomplete = [node for node in numeric if node in problem.columns and problem.columns[node].gaps is not None]
    if not incomplete:
        return values
    categorical = [node for node in nodes if node not in values]
    table = np.column_stack([*values.values(), problem.matrix(categorical)])
    rng = np.random.default_rng(problem.seed)
    for node in incomplete:
        missing_mask, target = problem.columns[node].gaps, numeric.index(node)
        assert missing_mask is not None
        if not missing_mask.all():
            table[missing_mask, target] = _draw_imputations(
                table, missing_mask, target, problem.kind(node) == "binary", rng
            )
            values[node] = table[:, target]
    return values


def _draw_imputations(table: Array, gaps: Array, target: int, binary: bool, rng: np.random.Generator) -> Array:
    observed = table[~gaps]
    standardize, count = Standardiser.from_features(observed), len(observed)
    standardized = standardize(observed)
    others = np.delete(np.arange(table.shape[1]), target)
    fit = select_forward(
        standardized.T @ standardized / count,
        target,
        others,
        compute_entry_threshold(np.log(count + 1), count),
        MAX_TERM_COUNT,
    )
    terms, slopes = fit.terms, fit.slopes
    fitted, spread = standardize(table[gaps])[:, terms] @ slopes, observed[:, target].std()
    if binary:
        return 1.0 * (rng.random(len(fitted)) < standardize.means[target] + spread * fitted)
    residuals = standardized[:, target] - standardized[:, terms] @ slopes
    return standardize.means[target] + spread * (fitted + rng.choice(residuals, len(fitted)))
