from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from htefs_core import InputError, read_table
from htefs_plugins.tables.readers import parquet
from htefs_plugins.tables.values import interpret_column


def test_partitions_become_columns(tmp_path):
    table = pd.DataFrame(
        {"x": [1.5, 2.5, 3.5], "site": ["01", "02", "03"], "ward": "a b/c", "year": [2020, 2021, 2021]}
    )
    table.to_parquet(tmp_path / "run=1", partition_cols=["site", "ward", "year"])
    (tmp_path / "run=1" / "_SUCCESS").touch()
    (tmp_path / "run=1" / "README.md").write_text("An export")
    pd.testing.assert_frame_equal(read_table(tmp_path / "run=1"), table)


def test_null_partition_is_missing(tmp_path):
    pd.DataFrame({"x": [1, 2], "year": pd.array([2020, None])}).to_parquet(tmp_path / "a", partition_cols=["year"])
    assert read_table(tmp_path / "a").year.fillna(0).tolist() == [2020, 0]


@pytest.mark.parametrize("max_group_cells", [1, 1000])
def test_named_index_becomes_a_column(tmp_path, monkeypatch, max_group_cells):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 4)
    monkeypatch.setattr(parquet, "MAX_GROUP_CELLS", max_group_cells)
    pd.DataFrame({"x": range(7)}, pd.RangeIndex(5, 12, name="id")).to_parquet(tmp_path / "0.parquet", row_group_size=3)
    pd.DataFrame({"x": [7, 8, 9]}, pd.Index([20, 40, 30], name="id")).to_parquet(tmp_path / "1.parquet")
    assert read_table(tmp_path).to_dict("list") == {"id": [*range(5, 12), 20, 40, 30], "x": list(range(10))}


def test_whole_table_range_index_is_not_applied_to_partitions(tmp_path):
    table = pd.DataFrame({"x": range(4), "site": list("abab")}).rename_axis("id")
    table.to_parquet(tmp_path / "a", partition_cols=["site"])
    assert read_table(tmp_path / "a").to_dict("list") == {"x": [0, 2, 1, 3], "site": list("aabb")}


def test_int96_timestamp_does_not_overflow(tmp_path):
    dates = [datetime(9999, 12, 31), datetime(1970, 1, 2)]
    pq.write_table(pa.table({"end": dates}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    column = read_table(tmp_path / "a.parquet").end
    assert column.tolist() == dates
    assert interpret_column(column).values.tolist() == [2_932_896, 1]


def test_reads_parts_without_suffix_and_with_compatible_schemas(tmp_path):
    pq.write_table(pa.table({"site": pa.array(["a"]).dictionary_encode(), "x": [1]}), tmp_path / "000000_0")
    pq.write_table(pa.table({"x": [2.5], "site": ["b"], "__index_level_0__": [7]}), tmp_path / "000001_0.parquet")
    assert read_table(tmp_path).to_dict("list") == {"site": ["a", "b"], "x": [1, 2.5]}


def test_decimals_are_numbers_unless_too_long_for_a_float(tmp_path):
    pq.write_table(pa.table({"price": [Decimal("2.10")], "id": [Decimal(10**19 + 1)]}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").to_dict("list") == {"price": [2.1], "id": [10**19 + 1]}


def test_rejects_directory_that_is_not_one_table(tmp_path):
    with pytest.raises(InputError, match="a directory with no Parquet files"):
        read_table(tmp_path)
    for name in "xy":
        pq.write_table(pa.table({name: [1]}), tmp_path / name)
    with pytest.raises(InputError, match="only one has the column 'x'"):
        read_table(tmp_path)
    (tmp_path / "y").write_bytes((tmp_path / "x").read_bytes()[:-9])
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read_table(tmp_path)
