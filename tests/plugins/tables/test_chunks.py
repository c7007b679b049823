import csv
import io
import pickle

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htefs_core import InputError, read_table
from htefs_plugins.tables.readers import delimited, parquet
from htefs_plugins.tables.readers.reading import read_pieces
from tests.plugins.tables.support import read_chunks


def read_cells(path):
    return pa.concat_tables(pickle.loads(pickle.dumps(piece))().cells for piece in read_pieces(path, whole_groups=True))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 64)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('ab",\n é', max_size=8), min_size=30, max_size=60), st.sampled_from(["\n", "\r\n"]))
def test_blocks_end_with_whole_rows(tmp_path_factory, texts, line_end):
    path, texts = tmp_path_factory.mktemp("blocks") / "a.csv", ["plain"] * 30 + texts
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=line_end).writerows([("n", "text"), *enumerate(texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_SIZE", 64)
        patch.setattr(delimited, "HEAD_ROWS", 4)
        assert read_cells(path)["text"].to_pylist() == texts


def test_quote_inside_cell_is_text(tmp_path, small_blocks):
    (tmp_path / "a.csv").write_text("n,size\n" + '1,5" nail\n2,"two\nlines"\n3,x\n' * 31)
    assert len(list(read_chunks(tmp_path / "a.csv"))) > 5
    assert read_cells(tmp_path / "a.csv")["size"].to_pylist() == ['5" nail', "two\nlines", "x"] * 31


@pytest.mark.parametrize(("line", "message"), [("1,2,3", "Line 102 .* 3 cells"), ('1,"2', "Line 102 .* quotation")])
def test_error_in_later_block_reports_line_number(tmp_path, small_blocks, line, message):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,2\n" * 100 + line + "\n1,2" * 100)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.csv")


def test_cells_are_as_written_and_values_as_in_the_whole_table(tmp_path, small_blocks):
    rows = [["007", "1.234,50", " a "], ["12E3", "NA", ""], ["1", "1.500", "NA"]] * 20
    (tmp_path / "a.csv").write_text("Title\n\nid;Cost;note\n" + "".join(";".join(row) + "\n" for row in rows))
    assert [list(row.values()) for row in read_cells(tmp_path / "a.csv").to_pylist()] == rows
    costs = pd.concat([chunk.parse_columns(["cost"]) for chunk in read_chunks(tmp_path / "a.csv")], ignore_index=True)
    pd.testing.assert_frame_equal(costs, read_table(tmp_path / "a.csv")[["Cost"]])
    assert costs.Cost[[0, 2]].tolist() == [1234.5, 1500]


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_parquet_is_read_in_bounded_pieces(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(parquet, "PIECE_CELLS", 20)
    monkeypatch.setattr(parquet, "MAX_GROUP_CELLS", 50)
    table = pa.table({"id": [2**62 + 1, None] * 50, "x": range(100)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group_rows)
    assert max(len(chunk.cells) for chunk in read_chunks(tmp_path / "a.parquet")) <= 25
    assert read_cells(tmp_path / "a.parquet").equals(table)
    assert read_table(tmp_path / "a.parquet").id[0] == 2**62 + 1


def test_any_parquet_column_converts_to_csv(tmp_path):
    columns = {"key": [b"\xff\x00", b"abc"], "tags": [[1, 2], None], "kind": pa.array(["a", "b"]).dictionary_encode()}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    file = io.BytesIO()
    pyarrow.csv.write_csv(next(read_chunks(tmp_path / "a.parquet")).format_cells(), file)
    assert file.getvalue().decode().splitlines()[1:] == ['"0xff00","[1, 2]","a"', '"abc",,"b"']
