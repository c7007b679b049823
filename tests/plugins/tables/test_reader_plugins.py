import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from htefs_core import HTEFS, InputError, PluginError, read_table, register
from tests.plugins.tables.support import make_study


def test_registered_function_reads_its_suffix(tmp_path, clean_registry):
    register("reader", "jsonl")(lambda path: pd.read_json(path, lines=True))
    pd.DataFrame({"x": [1, 2]}).to_json(tmp_path / "a.JSONL.gz", orient="records", lines=True)
    assert read_table(tmp_path / "a.JSONL.gz").to_dict("list") == {"x": [1, 2]}
    with pytest.raises(InputError, match="is not a workbook"):
        read_table(tmp_path / "a.JSONL.gz", sheet="a")


def test_parts_are_concatenated_in_their_common_type(tmp_path, clean_registry):
    parts = [pd.DataFrame({"x": [1]}, [5]), pa.table({"x": [None]}), lambda: pd.DataFrame({"x": [2.5]})]
    register("reader", "parts")(lambda path: iter(parts))
    (tmp_path / "a.parts").write_text("any")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.parts"), pd.DataFrame({"x": [1, None, 2.5]}))


@pytest.mark.parametrize("result", [None, {"x": [1]}, [[1, 2]]])
def test_invalid_return_value_names_the_reader(tmp_path, clean_registry, result):
    register("reader", "bad")(lambda path: result)
    (tmp_path / "a.bad").write_text("any")
    with pytest.raises(PluginError, match="reader 'bad' must return"):
        read_table(tmp_path / "a.bad")


@pytest.mark.parametrize(
    "convert",
    [lambda table: dd.from_pandas(table, npartitions=3), duckdb.from_df, lambda table: pl.from_pandas(table).lazy()],
    ids=["dask", "duckdb", "polars"],
)
def test_lazy_table_keeps_column_names(convert):
    table = make_study(400)
    model, expected = (HTEFS().fit(rows, "outcome", treatment="treatment") for rows in (convert(table), table))
    assert (model.features_, model.ate_) == (expected.features_, expected.ate_)
    reordered = convert(table.iloc[:, ::-1])
    np.testing.assert_array_equal(model.best_arm(reordered), expected.best_arm(table))
    pd.testing.assert_frame_equal(model.transform(reordered), expected.transform(table))


def test_dask_series_is_a_vector():
    table = make_study(400)
    rows = dd.from_pandas(table, npartitions=3)
    model = HTEFS().fit(rows[["confounder"]], rows.outcome, treatment=rows.treatment)
    assert model.ate_ == HTEFS().fit(table[["confounder"]], table.outcome, treatment=table.treatment).ate_
