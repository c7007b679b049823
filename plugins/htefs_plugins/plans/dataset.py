"""What a plan records of the data: the names of its columns and vectors, and a checksum of their values."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

# Numbers are hashed at single precision, because CSV parsers differ in the last bit.
DISCARDED_MANTISSA_BITS = 29


@frozen
class DatasetRecord:
    checksum: str
    vectors: Mapping[str, Any]
    """The column's name, or the constant, for the treatment, the outcome and each other vector."""
    categorical: list[str]
    descriptions: Mapping[Hashable, str]
    """Those that the file carried."""
    ignored: list[str]

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, vectors: Mapping[str, Any], ignored: Iterable[Hashable] = ()
    ) -> DatasetRecord:
        """`table` holds the covariates, and `vectors` the other arguments of the fit by the names of their flags."""
        vectors = {role: values for role, values in vectors.items() if values is not None}
        return cls(
            compute_checksum(table, vectors),
            {role: get_vector_name(role, values) for role, values in vectors.items()},
            [str(label) for label, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)],
            dict(table.attrs.get("descriptions", {})),
            list(map(str, ignored)),
        )


def get_vector_name(role: str, values: Any) -> Any:
    """An array without a name takes that of its role, as it does in the fit."""
    if np.isscalar(values):
        return values
    name = getattr(values, "name", None)
    return role if name is None or name == "" else str(name)


def compute_checksum(table: pd.DataFrame, vectors: Mapping[str, Any]) -> str:
    """A SHA-256 of the values, which is independent of the file format, the dtypes and the order of the columns."""
    vectors = {role: values for role, values in vectors.items() if values is not None}
    vector_names = [get_vector_name(role, values) for role, values in vectors.items()]
    columns = {str(label): values for label, values in table.items()}
    column_hashes = {name: _hash_values(values) for name, values in columns.items() if name not in vector_names}
    vector_hashes = {
        role: _hash_values(columns.get(str(values), [values]) if np.isscalar(values) else values)
        for role, values in vectors.items()
    }
    return "sha256:" + hashlib.sha256(json.dumps([column_hashes, vector_hashes], sort_keys=True).encode()).hexdigest()


def _hash_values(values: Any) -> str:
    series = values if isinstance(values, pd.Series) else pd.Series(np.ravel(values)).infer_objects()
    dtype = series.dtype.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    if pd.api.types.is_any_real_numeric_dtype(dtype) or pd.api.types.is_bool_dtype(dtype):
        numbers = series.astype("float64").to_numpy()
        # Adding 0.0 turns -0.0 into 0.0.
        bits = np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)
        rounded = (bits + (1 << DISCARDED_MANTISSA_BITS - 1)) >> DISCARDED_MANTISSA_BITS
        return hashlib.sha256(rounded.astype("<u8")).hexdigest()
    codes, levels = pd.factorize(series.astype("str"))
    return hashlib.sha256(codes.astype("<i8").tobytes() + json.dumps(list(levels)).encode()).hexdigest()
