"""Encodes a table as features, identically at fitting and at prediction."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError

from ..frames import convert_to_frame, has_names, normalize_label
from ..readers.chunk import Chunk
from .adoption import LABEL as ELAPSED_LABEL
from .adoption import Adoption, index_by_unit_key
from .codecs import Codec, InvalidValues, NumberCodec, deserialize_codec, serialize_codec
from .codecs import LevelCodec as LevelCodec


@frozen(eq=False)
class Encoder:
    """Encodes new rows as the fitted ones were."""

    labels: dict[int, Hashable]
    codecs: dict[int, Codec]
    columns: list[Hashable]
    """Every column of the fitted table, in its order."""
    adoption: Adoption | None = None
    """For a panel whose effect varies with the time since adoption, which is derived where a table lacks it."""

    def add_time_since_adoption(
        self,
        node: int,
        fill: float,
        *,
        units: pd.DataFrame,
        unit_label: Hashable,
        unit_node: int | None,
        period_node: int,
        period_times: Array | None,
    ) -> Encoder:
        """Return an encoder with the derived column `node`, which is `fill` in rows that are not treated.

        `units` has the `start_time` and `row_count` of each treated unit. Its index is the unit's value in the table
        or, with `unit_node`, in `Problem.values`. `period_times` has the time of each level of a categorical period.
        """
        adoption = Adoption(
            unit_label,
            None if unit_node is None else self.codecs[unit_node],
            self.labels[period_node],
            self.codecs[period_node],
            period_times,
            index_by_unit_key(units["start_time"].to_dict()),
            index_by_unit_key(units["row_count"].to_dict()),
        )
        codecs = self.codecs | {node: NumberCodec("continuous", (ELAPSED_LABEL,), fill)}
        return evolve(self, labels=self.labels | {node: ELAPSED_LABEL}, codecs=codecs, adoption=adoption)

    def select_columns(self, table: Any, labels: Sequence[Hashable]) -> pd.DataFrame:
        """Return the columns `labels` of any kind of table."""
        frame = convert_to_frame(table)
        if self.adoption and ELAPSED_LABEL in labels and ELAPSED_LABEL not in frame:
            picked = self.select_columns(frame, [label for label in labels if label != ELAPSED_LABEL])
            return picked.assign(**{ELAPSED_LABEL: self._derive_elapsed_times(frame, self.adoption)})[list(labels)]
        positions = {label: position for position, label in enumerate(self._resolve_names(frame, labels))}
        # A similar name may substitute for a column, unless it named another column at fitting.
        new_labels = positions.keys() - set(self.columns)
        required = [
            positions[label] if label in positions else positions[_find_substitute(label, new_labels)]
            for label in labels
        ]
        picked = frame.iloc[:, required]
        if list(picked.columns) == list(labels):
            return picked
        return picked.set_axis(pd.Index(labels, dtype=object, tupleize_cols=False), axis=1)

    def read(self, chunk: Chunk, nodes: Sequence[int]) -> pd.DataFrame:
        """Return the columns of `nodes` in `chunk`. Those with text levels at fitting are not parsed as numbers."""
        labels = [self.labels[node] for node in nodes]
        text_labels = [
            self.labels[node]
            for node in nodes
            if isinstance(codec := self.codecs[node], LevelCodec) and codec.requires_text
        ]
        sources = [self.adoption.unit_label, self.adoption.period_label] if self.adoption else []
        return self.select_columns(
            chunk.parse_columns(None if self._is_positional else labels + sources, text_labels), labels
        )

    def encode(self, table: pd.DataFrame, nodes: Sequence[int]) -> Array:
        """Return the features of `nodes`, laid out as in `problem.matrix`. An invalid value raises InputError."""
        features = self._allocate_features(table, nodes)
        for _, invalid_values in self._write_features(table, nodes, features):
            if not invalid_values.may_have_been_seen:
                raise InputError(invalid_values.message)
            warnings.warn(invalid_values.message, stacklevel=2)
        return features

    def encode_marked(self, table: pd.DataFrame, nodes: Sequence[int]) -> tuple[Array, dict[Hashable, Array]]:
        """Encode with a fallback for each invalid value, and also return the mask of such values by column."""
        features = self._allocate_features(table, nodes)
        return features, {
            label: invalid_values.rows for label, invalid_values in self._write_features(table, nodes, features)
        }

    def to_data(self, nodes: Sequence[int]) -> dict[str, Any]:
        """Serialize the codecs of `nodes` as JSON values and arrays, omitting every value that few rows had."""
        columns = [*self.columns, ELAPSED_LABEL]
        return {
            **({"adoption": self._serialize_adoption(self.adoption)} if self.adoption else {}),
            "columns": [_serialize_label(label) for label in self.columns],
            "nodes": [
                {
                    "node": int(node),
                    "place": columns.index(self.labels[node]),
                    **serialize_codec(self.codecs[node]),
                }
                for node in nodes
            ],
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Encoder:
        columns = list(map(_deserialize_label, data["columns"]))
        labels = {entry["node"]: [*columns, ELAPSED_LABEL][entry["place"]] for entry in data["nodes"]}
        stored = data.get("adoption")
        adoption = stored and Adoption.from_data(stored, *map(_deserialize_label, stored["labels"]))
        return cls(labels, {entry["node"]: deserialize_codec(entry) for entry in data["nodes"]}, columns, adoption)

    @staticmethod
    def _serialize_adoption(adoption: Adoption) -> dict[str, Any]:
        return {
            "labels": list(map(_serialize_label, (adoption.unit_label, adoption.period_label))),
            **adoption.to_data(),
        }

    def _derive_elapsed_times(self, frame: pd.DataFrame, adoption: Adoption) -> Array:
        try:
            sources = self.select_columns(frame, [adoption.unit_label, adoption.period_label])
        except InputError:
            message = f"Without {adoption.unit_label!r} and {adoption.period_label!r}, rows get the effect at the"
            warnings.warn(f"{message} average {ELAPSED_LABEL}.", stacklevel=2)
            return np.full(len(frame), np.nan)
        return adoption.compute_elapsed_times(sources)

    @property
    def _is_positional(self) -> bool:
        return self.columns == list(range(len(self.columns)))

    def _allocate_features(self, table: pd.DataFrame, nodes: Sequence[int]) -> Array:
        return np.empty((len(table), sum(len(self.codecs[node].feature_names) for node in nodes)), order="F")

    def _write_features(
        self, table: pd.DataFrame, nodes: Sequence[int], features: Array
    ) -> Iterator[tuple[Hashable, InvalidValues]]:
        end = 0
        for node in nodes:
            label, codec = self.labels[node], self.codecs[node]
            start, end = end, end + len(codec.feature_names)
            values, invalid_values = codec.read(table[label])
            codec.write(values, features[:, start:end])
            if invalid_values is not None:
                yield label, invalid_values

    def _resolve_names(self, frame: pd.DataFrame, required: Sequence[Hashable]) -> Sequence[Hashable]:
        """Return the fitted names of the columns of `frame`, matching by position if either table has no names."""
        if frame.columns.empty:
            return []
        if has_names(frame) and not (self._is_positional and all(isinstance(label, str) for label in frame.columns)):
            return list(frame.columns)
        for names in (self.columns, required):
            if frame.shape[1] == len(names):
                return names
        raise InputError(
            f"Columns without names are matched by position, so {len(self.columns)} are needed, as at fitting, "
            f"but there are {frame.shape[1]}."
        )


def _find_substitute(label: Hashable, others: Iterable[Hashable]) -> Hashable:
    matches = [other for other in others if normalize_label(other) == normalize_label(label)]
    if len(matches) != 1:
        raise InputError(f"The model needs the column {label!r}, which these rows do not have.")
    return matches[0]


def _deserialize_label(label: Any) -> Hashable:
    return tuple(label) if isinstance(label, list) else label


def _serialize_label(label: Hashable) -> Any:
    if isinstance(label, tuple):
        return [_serialize_label(part) for part in label]
    plain = label.item() if isinstance(label, np.generic) else label
    return plain if isinstance(plain, str | int | float | None) else str(plain)
