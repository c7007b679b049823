"""How well each scorer selects among a study's methods (Mahajan, Mitliagkas, Neal and Syrgkanis, ICLR 2024)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .measures import DRAW_COLUMNS, VALIDATION_PREFIX, Measure

STATISTICS = ["test_value", "regret", "relative_regret", "rank_correlation"]
RANDOM_CHOICE = "(random choice)"


def evaluate_scorers(
    runs: pd.DataFrame, scorers: Sequence[Measure], test_metrics: pd.Series, higher_is_better: Mapping[str, bool]
) -> pd.DataFrame:
    """Return a row per draw and scorer. `test_metrics` names, for each run, the metric that judges the selection."""
    rows = []
    for (dataset, repeat), draw_runs in runs.groupby(DRAW_COLUMNS, sort=False) if scorers else ():
        metric = test_metrics[draw_runs.index[0]]
        if pd.isna(metric):
            continue
        candidates = draw_runs.dropna(subset=metric).set_index("method")
        test_sign = -1 if higher_is_better.get(metric) else 1
        losses = {
            scorer.name.removeprefix(VALIDATION_PREFIX): candidates[scorer.name]
            * (-1 if scorer.higher_is_better else 1)
            for scorer in scorers
        }
        for name, loss in (losses | {RANDOM_CHOICE: pd.Series(0.0, candidates.index)}).items():
            row = {"dataset": dataset, "repeat": repeat, "scorer": name, "metric": metric}
            rows.append(row | _evaluate_selection(loss.dropna(), candidates[metric], test_sign))
    table = pd.DataFrame(rows, columns=[*DRAW_COLUMNS, "scorer", "metric", "selected", *STATISTICS])
    return table.astype(dict.fromkeys(STATISTICS, float))


def _evaluate_selection(losses: pd.Series, test_values: pd.Series, test_sign: int) -> dict[str, object]:
    """Methods that tie for the lowest loss are averaged, as if one were chosen at random."""
    if losses.empty:
        return {}
    errors = test_sign * test_values
    selected = losses.index[losses == losses.min()]
    regret, scale = errors[selected].mean() - errors.min(), abs(errors.min())
    scored_errors = errors[losses.index]
    is_correlation_defined = losses.nunique() > 1 and scored_errors.nunique() > 1
    return {
        "selected": selected[0] if len(selected) == 1 else None,
        "test_value": test_values[selected].mean(),
        "regret": regret,
        "relative_regret": regret / scale if scale else np.nan,
        "rank_correlation": losses.rank().corr(scored_errors.rank()) if is_correlation_defined else np.nan,
    }
