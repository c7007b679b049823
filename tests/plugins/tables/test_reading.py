import gzip
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError, read_table
from htefs_plugins.tables import limits
from htefs_plugins.tables.values import interpret_column

EXPECTED = {"city": ["Zürich", "Málaga, Sur", "Köln"], "cost €": [1234.5, -0.25, 1500.0], "n": [1, 2, 3]}
COMMAS = 'city,cost €,n\nZürich,1234.5,1\n"Málaga, Sur",-0.25,2\nKöln,1500,3\n'
SEMICOLONS = "city;cost €;n\nZürich;1.234,5;1\nMálaga, Sur;-0,25;2\nKöln;1.500;3\n"


def read_content(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, **options)


@pytest.mark.parametrize(
    "content",
    [
        COMMAS,
        SEMICOLONS,
        *(SEMICOLONS.encode(encoding) for encoding in ("cp1252", "utf-16", "utf-16-le", "utf-32", "utf-8-sig")),
        COMMAS.replace("\n", "\r"),
        COMMAS.replace("\n", ",\n"),
        COMMAS.replace("1234.5", '"1,234.50"'),
        COMMAS.replace(",1", ", 1").replace(",n", ", n"),
        COMMAS.replace(",1", ", 1").replace(",-", ", -"),
        COMMAS.rstrip(),
        "sep=;\n" + SEMICOLONS,
        "Costs, by city, in euros, 2024\n\n" + COMMAS,
        "Costs, by city\n" + COMMAS,
        "Costs, by city, 2024\n\n" + COMMAS,
        "Costs;;\n;;\n" + SEMICOLONS,
        "# exported\n# by, a, tool, once\n" + COMMAS,
    ],
)
def test_reads_common_csv_dialects(tmp_path, content):
    assert read_content(tmp_path, content).to_dict("list") == EXPECTED


def test_reads_r_row_names(tmp_path):
    table = read_content(tmp_path, '"a" "b"\n"1" 5 "x"\n"2" 6 "y"\n', "from-r.txt")
    assert table.to_dict("list") == {"Unnamed: 0": [1, 2], "a": [5, 6], "b": ["x", "y"]}


def test_reads_quoted_cell_after_space(tmp_path):
    assert read_content(tmp_path, 'a, b\n1, "x"\n2, "y"\n').to_dict("list") == {"a": [1, 2], "b": ["x", "y"]}


def test_codes_and_words_stay_as_written(tmp_path):
    table = read_content(tmp_path, "zip,card,region,pain\n01234,12345678901234567890,NA,None\n99999,1,EU,\n")
    assert table.iloc[0].tolist() == ["01234", "12345678901234567890", "NA", "None"]
    assert table.pain.isna().tolist() == [False, True]


def test_infers_type_from_all_rows(tmp_path):
    table = read_content(tmp_path, "a,b\n" + "1,\n" * 2_000_000 + "1.5,x\n")
    assert table.iloc[-1].tolist() == [1.5, "x"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "x,y\n", "no rows of data"),
        ("a.csv", "x,x\n1,2\n", "2 columns are called 'x'"),
        ("a.csv", "x,y\n1,2\n3,4\n5,6,7\n8,9\n", "Line 4 of a.csv has 3 cells, but the table has 2"),
        ("a.csv", 'x,y\n1,2\n3,"open\n5,6\n7,8\n', "Line 3 of a.csv .* quot"),
        ("a.csv", 'x,y\n1,2\n3,"open\n5,6\n7,"shut"\n', "Line 3 of a.csv .* quot"),
        ("a.csv", "x;y\n1.500;2\n2.250;3\n", "'1.500' could have a decimal mark or a thousands separator"),
        ("a.csv", "id,x,y\n" + "7,1,a\n" * 6 + "Total,,\n", "row of totals: it starts with 'Total'. Remove that row"),
        ("a.csv", "id,x,y\n" + "a,1,2.5\n" * 6 + "All,6,15\n", "sums of 'x' and 'y'. Remove that row"),
        ("a.csv", bytes(range(256)), "not text"),
        # Without mtime the clock gets into the test's name, on which parallel test processes must agree.
        ("a.csv.gz", gzip.compress(b"x,y\n1,2\n", mtime=0)[:-5], "Cannot read a.csv.gz"),
        *((f"a.{suffix}", "x,y\n1,2\n", f"Cannot read a.{suffix}") for suffix in ("parquet", "xlsx", "dta", "sav")),
    ],
)
def test_error_names_file_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content, name)


def test_rejects_nonexistent_file(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / "absent.csv")


def test_the_size_limit_holds_for_compressed_files_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    content = b"x,y\n" + b"1,2\n" * 1000
    for name, saved in (("a.csv", content), ("a.csv.gz", gzip.compress(content))):
        with pytest.raises(InputError, match="more than the limit"):
            read_content(tmp_path, saved, name)


def test_rejects_too_many_columns(tmp_path):
    with pytest.raises(InputError, match="5,001 columns"):
        read_content(tmp_path, pd.DataFrame(np.ones((2, limits.MAX_COLUMNS + 1))).add_prefix("x").to_csv(index=False))


def test_reads_sheet_with_title_and_empty_rows(tmp_path):
    rows = [["Costs", None, None], [None] * 3, list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
    rows.insert(4, [None] * 3)
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame(["notes"]).to_excel(book, sheet_name="about")
        pd.DataFrame(rows).to_excel(book, sheet_name="costs", header=False, index=False, startcol=1)
    assert read_table(tmp_path / "a.xlsx", sheet="costs").to_dict("list") == EXPECTED
    with pytest.raises(InputError, match="Did you mean 'costs'"):
        read_table(tmp_path / "a.xlsx", sheet="cost")


@pytest.mark.parametrize(("encoding", "word"), [("utf-8", "✓"), ("utf-8", "É"), ("cp1252", "É"), ("cp1252", "€")])
@pytest.mark.parametrize("rows", [2, 400_000])
def test_detects_encoding_from_single_character(tmp_path, encoding, word, rows):
    assert read_content(tmp_path, ("g,x\n" + "A,1\n" * rows + f"{word},2\n").encode(encoding)).g.iloc[-1] == word


@pytest.mark.parametrize("code", ["01234", "12345678901234567890", "9007199254740993", "0x1F"])
def test_digit_code_in_last_row_stays_text(tmp_path, code):
    assert read_content(tmp_path, "id,x\n" + "1234,1\n" * 300 + f",2\n{code},3\n").id.iloc[-1] == code


@pytest.mark.parametrize(
    "lines",
    [
        ['How old are you?,Where do you live?,"1. Your score, today"'],
        [
            'How old are you?,Where do you live?,"1. Your score, today"',
            ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(3)),
        ],
    ],
)
@pytest.mark.parametrize("rows", [1, 30])
def test_lines_under_the_header_are_descriptions(tmp_path, lines, rows):
    table = read_content(tmp_path, "\n".join(["age,city,Q1", *lines, *["41,Bern,2.5"] * rows]))
    assert table.to_dict("list") == {"age": [41] * rows, "city": ["Bern"] * rows, "Q1": [2.5] * rows}
    expected = {"age": "How old are you?", "city": "Where do you live?", "Q1": "1. Your score, today"}
    assert table.attrs["descriptions"] == expected
    assert table[["age"]].copy().attrs["descriptions"] is table.attrs["descriptions"]


def test_first_row_of_nonresponse_is_data(tmp_path):
    assert len(read_content(tmp_path, "id,x,y\na,not done,not done\n" + "b,1,2\n" * 9)) == 10


def test_merged_cells_belong_to_each_row(tmp_path):
    table = pd.DataFrame({"site": ["north"] * 3 + ["south"] * 2, "person": [1, 2, 3, 1, 2], "x": [1, None, 3, 4, 5]})
    table.set_index(["site", "person"]).to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.xlsx"), table)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="data", index=False)
        pd.DataFrame({"a": [1], "b": [2]}).to_excel(book, sheet_name="lists", index=False)
        book.sheets["lists"].sheet_state = "hidden"
    assert read_table(tmp_path / "a.xlsx").to_dict("list") == EXPECTED
    assert read_table(tmp_path / "a.xlsx", "lists").to_dict("list") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("Who,Who,Result,Result\nid,age,wt,bp", ["id", "age", "wt", "bp"]),
        ("Who,Age,,Result\nid,age,wt,bp", ["id", "age", "wt", "bp"]),
        (",,start,end\nid,age,wt,wt", ["id", "age", "start wt", "end wt"]),
        ("id,age,wt,bp\n,-,-,-", ["id", "age", "wt", "bp"]),
    ],
)
def test_reads_two_row_header(tmp_path, head, names):
    assert read_content(tmp_path, head + "\n1,40,70,120" * 5).to_dict("split")["data"] == [[1, 40, 70, 120]] * 5
    assert list(read_table(tmp_path / "table.csv")) == names


def test_reads_descriptions_above_text_columns(tmp_path):
    table = read_content(tmp_path, "sex,arm,bought\nYour sex,Which arm?,Did you buy?\n" + "M,a,yes\nF,b,no\n" * 8)
    assert (len(table), table.attrs["descriptions"]["arm"]) == (16, "Which arm?")


def test_skips_sheet_without_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Collected in May"]}).to_excel(book, sheet_name="about", index=False)
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="costs", index=False)
    table = read_table(tmp_path / "a.xlsx")
    assert table.to_dict("list") == EXPECTED
    assert "Read the sheet 'costs'" in table.attrs["notes"]["sheet"]


def test_rejects_merged_rows_in_ods(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", '<table:table-cell table:number-rows-spanned="3"/>')
    with pytest.raises(InputError, match="merged across rows"):
        read_table(tmp_path / "a.ods")


def test_applies_decimal_comma_in_column_with_text(tmp_path):
    table = read_content(tmp_path, "x;pay\n" + "".join(f"0,5;{pay}\n" for pay in ("1.500", "950", "2.250", "not done")))
    np.testing.assert_array_equal(interpret_column(table.pay).values, [1500, 950, 2250, np.nan])


@pytest.mark.parametrize("shift", range(3))
def test_detects_utf8_across_sample_boundary(tmp_path, shift):
    assert set(read_content(tmp_path, "g" * (1 + shift) + ",x\n" + "✓✓✓✓✓✓,1\n" * 60_000).iloc[:, 0]) == {"✓" * 6}


@pytest.mark.parametrize("shift", range(1, 3))
def test_detects_utf8_when_sample_ends_inside_the_only_non_ascii_character(tmp_path, shift):
    head = "g,x\n" + "A,1\n" * (2**18 - 2) + "a" * (4 - shift)
    assert read_content(tmp_path, head + "✓,2\n").g.iloc[-1] == "a" * (4 - shift) + "✓"


@pytest.mark.parametrize("text", ["x" * 200_000, "one, two; 'three'\n" * 12_000], ids=["plain", "quoted"])
@pytest.mark.parametrize("separator", ",;")
def test_reads_cell_above_the_csv_module_limit(tmp_path, text, separator):
    table = pd.DataFrame({"id": [1, 2, 3], "text": [text.strip(), "b", "c"], "x": [4, 5, 6]})
    pd.testing.assert_frame_equal(read_content(tmp_path, table.to_csv(index=False, sep=separator)), table)


@pytest.mark.parametrize(("suffix", "module"), [("gz", "gzip"), ("bz2", "bz2"), ("xz", "lzma"), ("zst", "zstd")])
def test_reads_compressed_text(tmp_path, suffix, module):
    content = import_module(f"compression.{module}").compress(SEMICOLONS.encode())
    assert read_content(tmp_path, content, f"a.csv.{suffix}").to_dict("list") == EXPECTED


def test_ignores_xls_chart_sheet():
    """The sample is from xlwt, with the type of its second sheet changed to "chart"."""
    assert read_table(Path(__file__).parent / "samples" / "chart_sheet.xls").to_dict("list") == {
        "x": [1, 3],
        "y": [2, 4],
    }
