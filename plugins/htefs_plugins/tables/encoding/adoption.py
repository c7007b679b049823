"""Derives a panel's time since adoption from the unit and the period of new rows."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core.data.problem import Array

from ..limits import MIN_NAMED_ROWS
from ..values import factorize_texts, format_value, normalize_spelling
from .codecs import Codec, deserialize_codec, serialize_codec

LABEL = "time since adoption"


@frozen(eq=False)
class Adoption:
    """The time at which each treated unit adopted the treatment."""

    unit_label: Hashable
    unit_codec: Codec | None
    """None if units are matched by their text."""
    period_label: Hashable
    period_codec: Codec
    period_times: Array | None
    """For a categorical period, the time of each level."""
    start_times: Mapping[str, float]
    """By the unit's key."""
    row_counts: Mapping[str, int]
    has_hidden: bool = False
    """True if a saved model omits the units that had few rows."""

    def compute_elapsed_times(self, table: pd.DataFrame) -> Array:
        """NaN in the rows that are not treated, or whose unit is unknown."""
        if self.unit_codec is None:
            codes, texts = factorize_texts(table[self.unit_label])
        else:
            codes, texts = factorize_texts(pd.Series(_read_values(self.unit_codec, table[self.unit_label])))
        starts = np.array([*(self.start_times.get(normalize_spelling(text), np.nan) for text in texts), np.nan])[codes]
        times = _read_values(self.period_codec, table[self.period_label])
        if self.period_times is not None:
            times = pd.Series(self.period_times).reindex(times).to_numpy()
        if self.has_hidden and np.isnan(starts).any():
            warnings.warn(
                f"A saved model does not keep the adoption times of values of {self.unit_label!r} with fewer than "
                f"{MIN_NAMED_ROWS} rows, so they get the effect at the average {LABEL}. To set it, add the column "
                f"{LABEL!r}.",
                stacklevel=2,
            )
        return np.where(times >= starts, times - starts, np.nan)

    def to_data(self) -> dict[str, Any]:
        """Without the labels, and without the units that few rows shared."""
        public = {key: float(time) for key, time in self.start_times.items() if self.row_counts[key] >= MIN_NAMED_ROWS}
        return {
            "unit_codec": self.unit_codec and serialize_codec(self.unit_codec),
            "period_codec": serialize_codec(self.period_codec),
            "period_times": self.period_times,
            "start_times": list(map(list, public.items())),
            "has_hidden": self.has_hidden or len(public) < len(self.start_times),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any], unit_label: Hashable, period_label: Hashable) -> Adoption:
        start_times = dict(data["start_times"])
        return cls(
            unit_label,
            data["unit_codec"] and deserialize_codec(data["unit_codec"]),
            period_label,
            deserialize_codec(data["period_codec"]),
            data["period_times"],
            start_times,
            dict.fromkeys(start_times, MIN_NAMED_ROWS),
            data["has_hidden"],
        )


def index_by_unit_key[T](values: Mapping[Any, T]) -> dict[str, T]:
    return {normalize_spelling(format_value(unit)): value for unit, value in values.items()}


def _read_values(codec: Codec, series: pd.Series) -> Array:
    """What `Problem.values` would be for these rows, with NaN for a number that is missing or does not fit."""
    values = codec.read(series)[0]
    if codec.kind == "categorical":
        return values
    features = np.empty((len(series), len(codec.feature_names)))
    codec.write(values, features)
    return np.where(np.isnan(values), np.nan, features[:, 0])
