"""From a table of new rows to their effects, for every arm."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from ..errors import InputError, PluginError
from .capabilities import HasContributions, supports
from .predictor import Predictor
from .problem import CHUNK_ROWS, Array, iterate_row_chunks
from .rule import Rule

if TYPE_CHECKING:
    from ..services import Encoder


@frozen(eq=False)
class Scoring:
    """Each result has a row for each row, and a column for each arm but the control."""

    encoder: Encoder
    kept: tuple[int, ...]
    arms: tuple[Any, ...]
    """The treatment's values, the control first."""
    predictors: Sequence[Predictor]

    @property
    def labels(self) -> list[Hashable]:
        return [self.encoder.labels[node] for node in self.kept]

    def effects(self, features: Array) -> Array:
        return np.column_stack([predictor.predict(features) for predictor in self.predictors])

    def intervals(self, features: Array, alpha: float) -> Array:
        """The low ends, and the high."""
        return np.stack([predictor.interval(features, alpha) for predictor in self.predictors], axis=-1)

    def predict(self, table: Any) -> Array:
        return self._predict_picked(self._pick_columns(table, self.labels))

    def predict_interval(self, table: Any, alpha: float) -> Array:
        chunks = self._encode_chunks(self._pick_columns(table, self.labels))
        ends = (self.intervals(features, alpha) for features in chunks)
        return np.concatenate([np.empty((2, 0, len(self.predictors))), *ends], axis=1)

    def assign(self, table: Any, rule: Rule) -> Array:
        """Each row's arm, as a value of the treatment."""
        rows = self.pick_rule_columns(table, rule, self.labels)
        return pd.Index(self.arms).to_numpy()[rule.assign(self._predict_picked(rows), rows=rows)]

    def pick_rule_columns(self, table: Any, rule: Rule, labels: Sequence[Hashable] = ()) -> pd.DataFrame:
        """The columns `labels` and the rule's cost columns, with its tie columns if `table` has them."""
        required = dict.fromkeys([*labels, *(label for label in rule.cost_columns if label is not None)])
        try:
            return self._pick_columns(table, list(required | {label: None for label, *_ in rule.tie_columns}))
        except InputError:
            return self._pick_columns(table, list(required))

    def contributions(self, table: Any, arm: int) -> pd.DataFrame:
        """How far each modifier moves each row's effect of one treated arm, counted from 0."""
        effects = self.predictors[arm].effects
        if not supports(effects, HasContributions):
            raise PluginError("This estimator cannot say which columns move an effect. The default, 'adaptive', can.")
        picked = self._pick_columns(table, self.labels)
        parts = [pd.DataFrame(effects.contributions(rows), range(len(rows))) for rows in self._encode_chunks(picked)]
        return pd.concat(parts or [pd.DataFrame()]).rename(columns=self.encoder.labels).set_axis(picked.index)

    def detached(self) -> Scoring:
        """With nothing of the fitted rows, nor of the columns that were dropped."""
        encoder = self.encoder.from_data(self.encoder.to_data(self.kept))
        return evolve(self, encoder=encoder, predictors=[predictor.detached() for predictor in self.predictors])

    def _pick_columns(self, table: Any, labels: Sequence[Hashable]) -> pd.DataFrame:
        """A DataFrame that has `labels`, and maybe other columns: selecting takes longer than scoring a row."""
        is_frame = isinstance(table, pd.DataFrame) and table.columns.is_unique and table.columns.nlevels == 1
        has_labels = is_frame and all(isinstance(label, str) and label in table.columns for label in labels)
        return table if has_labels else self.encoder.select_columns(table, labels)

    def _predict_picked(self, picked: pd.DataFrame) -> Array:
        return np.concatenate([np.empty((0, len(self.predictors))), *map(self.effects, self._encode_chunks(picked))])

    def _encode_chunks(self, picked: pd.DataFrame) -> Iterator[Array]:
        for rows in iterate_row_chunks(len(picked)):
            yield self.encoder.encode(picked if len(picked) <= CHUNK_ROWS else picked.iloc[rows], self.kept)
