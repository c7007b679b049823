"""Reads Stata, SPSS and SAS files through pyreadstat."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyreadstat
from attrs import frozen

from htefs_core import hookimpl

from ..frames import normalize_label
from ..limits import check_shape
from ..values import format_value
from .chunk import Chunk, Piece
from .value_labels import apply_value_labels

READ_FUNCTIONS: dict[str, Callable[..., Any]] = {
    ".dta": pyreadstat.read_dta,
    ".sav": partial(pyreadstat.read_sav, user_missing=True),
    ".zsav": partial(pyreadstat.read_sav, user_missing=True),
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
# pyreadstat converts these formats to a time of day, which wraps at 24 hours.
_DURATION_FORMAT = re.compile(r"(D?TIME|HHMM|TOD|TIMEAMPM|(IS|E|B)8601TM)[\d.]*|%tcHH:MM(:SS)?")
# It recognizes only a few of Stata's customizable display formats.
_STATA_DATE_FORMAT, _STATA_DATETIME_FORMAT = re.compile(r"%-?t?d.*"), re.compile(r"%-?t[cC].*")


@frozen
class LabelledReader:
    """Reads a Stata, SPSS or SAS file, with its variable labels, value labels and declared missing values.

    Args:
        unlabelled: Columns with more than two labelled values that are to be read as their numbers.
    """

    unlabelled: Collection[str] = ()

    def read(self, path: Path) -> Iterator[Piece]:
        yield partial(self._read_chunk, path.absolute())

    def _read_chunk(self, path: Path) -> Chunk:
        read = partial(READ_FUNCTIONS[path.suffix.lower()], str(path))
        try:
            table, metadata = _read_with_dates(read, path.name)
        except UnicodeDecodeError:  # A SAS transport file declares no encoding.
            table, metadata = _read_with_dates(partial(read, encoding="WINDOWS-1252"), path.name)
        labels_by_column = metadata.variable_value_labels | _read_catalog(path, metadata.variable_to_label)
        unlabelled = {normalize_label(name) for name in self.unlabelled}
        cells, values, value_labels = {}, {}, {}
        for name, column in table.infer_objects().items():
            labels = {code: format_value(text) for code, text in labels_by_column.get(name, {}).items()}
            is_missing = pd.Series(False, column.index)
            for bounds in metadata.missing_ranges.get(name, ()):
                is_missing |= column.between(bounds["lo"], bounds["hi"])
            is_ordinal = metadata.variable_measure.get(name) == "ordinal"
            cells[name], values[name], value_labels[name] = apply_value_labels(
                column, labels, is_missing, is_ordinal, keep_codes=normalize_label(name) in unlabelled
            )
        attrs = {
            "descriptions": {name: text for name, text in metadata.column_names_to_labels.items() if text},
            "value_labels": {name: labels for name, labels in value_labels.items() if labels},
        }
        return Chunk(pa.table(cells), attrs=attrs, values=pa.table(values))


def _read_with_dates(read: Callable[..., Any], file_name: str) -> tuple[pd.DataFrame, Any]:
    _, metadata = read(metadataonly=True)
    check_shape(metadata.number_rows or 0, metadata.number_columns, file_name)
    formats = {name: text for name, text in metadata.original_variable_types.items() if text}
    table, metadata = read(
        dates_as_pandas_datetime=True,
        extra_date_formats=list(filter(_STATA_DATE_FORMAT.fullmatch, set(formats.values()))),
        extra_datetime_formats=list(filter(_STATA_DATETIME_FORMAT.fullmatch, set(formats.values()))),
    )
    if names := [name for name, text in formats.items() if _DURATION_FORMAT.fullmatch(text)]:
        numbers, numeric_metadata = read(usecols=names, disable_datetime_conversion=True)
        for name in names:
            convert = partial(pd.to_timedelta, unit="ms" if formats[name].startswith("%") else "s")
            table[name] = convert(numbers[name])
            metadata.missing_ranges[name] = [
                {key: convert(bound) for key, bound in bounds.items()}
                for bounds in numeric_metadata.missing_ranges.get(name, ())
            ]
    return table, metadata


def _read_catalog(path: Path, format_names: Mapping[str, str]) -> dict[str, dict[Any, str]]:
    """Return the value labels by column. pyreadstat's `catalog_file` would replace the codes, which must be kept."""
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    catalog = next(filter(Path.exists, catalogs), None)
    if catalog is None or path.suffix.lower() != ".sas7bdat":
        return {}
    _, metadata = pyreadstat.read_sas7bcat(str(catalog))
    labels_by_format = {_strip_width(text): labels for text, labels in metadata.value_labels.items()}
    return {name: labels_by_format.get(_strip_width(text), {}) for name, text in format_names.items()}


def _strip_width(sas_format: str) -> str:
    return sas_format.upper().rstrip("0123456789.")


@hookimpl
def htefs_reader() -> type[LabelledReader]:
    return LabelledReader
