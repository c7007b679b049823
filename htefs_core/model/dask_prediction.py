"""Effects for a Dask DataFrame, computed lazily, one partition at a time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ..data.scoring import Scoring


def score_lazily(scoring: Scoring, table: Any, alpha: float = 0.05) -> tuple[Any, Any, Any]:
    """Return the effects and the interval bounds. Each is a Series or, with several arms, a DataFrame."""
    arms = scoring.arms[1:]
    meta = pd.DataFrame(np.empty((0, 3 * len(arms))))
    scored = table.map_partitions(_score_partition, scoring.detached(), alpha, meta=meta)

    def select_columns(name: str, start: int) -> Any:
        if len(arms) == 1:
            return scored[start].rename(name)
        return scored[list(range(start, start + len(arms)))].rename(columns=dict(enumerate(arms, start)))

    return (
        select_columns("effect", 0),
        select_columns("effect_low", len(arms)),
        select_columns("effect_high", 2 * len(arms)),
    )


def _score_partition(rows: pd.DataFrame, scoring: Scoring, alpha: float) -> pd.DataFrame:
    """As in `htefs predict`, one new category does not stop the rest: it gets the fallback, with a warning."""
    features, marked = scoring.encoder.encode_marked(scoring.encoder.select_columns(rows, scoring.labels), scoring.kept)
    for label, unseen in marked.items():
        warnings.warn(f"{label!r} has a value that the fit never saw in {unseen.sum():,} rows.", stacklevel=1)
    return pd.DataFrame(np.hstack([scoring.effects(features), *scoring.intervals(features, alpha)]), rows.index)
