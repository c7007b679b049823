"""The clean table, saved in the ways that people save it."""

import gzip
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from htefs_core import HtefsError
from tests.plugins.tables.support import InPython, add_region, assert_excluded, assert_same, make_study


def format_csv(table=None, **options):
    return (make_study() if table is None else table).to_csv(**{"index": False, "lineterminator": "\n"} | options)


def insert_lines(text, index, *lines):
    rows = text.splitlines()
    return "\n".join([*rows[:index], *lines, *rows[index:]]) + "\n"


SAVED = {
    "semicolons.csv": lambda: format_csv(sep=";", decimal=",").encode(),
    "tabs.tsv": lambda: format_csv(sep="\t").encode(),
    "byte-order-mark.csv": lambda: format_csv().encode("utf-8-sig"),
    "excel-unicode.txt": lambda: format_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf.csv": lambda: format_csv(lineterminator="\r\n").encode(),
    "title.csv": lambda: insert_lines(format_csv(), 0, "Trial export, March,,,,,", "").encode(),
    "empty-rows.csv": lambda: (insert_lines(format_csv(), 700, "", ",,,,,,", "  ") + ",,,,,,\n,,\n\n").encode(),
    "spaced-header.csv": lambda: format_csv().replace("treatment", " Treatment ", 1).encode(),
    "compressed.csv.gz": lambda: gzip.compress(format_csv().encode()),
    "table.parquet": lambda: make_study().to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_file_format_does_not_change_result(fit, tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name]())
    assert_same(fit(tmp_path / name))


def test_a_name_that_two_columns_match_is_refused(fit):
    table = make_study().rename(columns={"treatment": "Treatment", "noise": "TREATMENT"})
    with pytest.raises(HtefsError, match="could mean 'TREATMENT' or 'Treatment'"):
        fit(table)


@pytest.mark.parametrize("suffix", [".dta", ".sav"])
def test_applies_value_labels_and_declared_missing_codes(fit, tmp_path, suffix):
    table = add_region(make_study())
    table.loc[::20, "noise"] = np.nan
    regions = {1: "west", 2: "east", 3: "south", 4: "north"}
    coded = table.assign(treatment=2 - table.treatment, region=table.region.map({v: k for k, v in regions.items()}))
    labels = {"treatment": {1: "Drug", 2: "Placebo"}, "region": regions}
    path = tmp_path / f"study{suffix}"
    if suffix == ".sav":
        pyreadstat.write_sav(coded.fillna(-99), path, variable_value_labels=labels, missing_ranges={"noise": [-99]})
    else:
        coded["noise"] = coded.noise.astype(object).fillna("a")
        pyreadstat.write_dta(coded, path, variable_value_labels=labels, missing_user_values={"noise": ["a"]})
    assert_same(fit(path), InPython()(table))


def test_reads_workbook_unless_sheet_is_ambiguous(fit, tmp_path):
    path, table = tmp_path / "study.xlsx", make_study(400)
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame().to_excel(book, sheet_name="blank")
        table.to_excel(book, sheet_name="data", index=False)
    assert_same(fit(path), InPython()(table))
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        table[:3].to_excel(book, sheet_name="pilot", index=False)
    with pytest.raises(HtefsError, match="several filled sheets: 'data', 'pilot'"):
        fit(path)


def test_a_missing_reader_is_named(fit, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    monkeypatch.delitem(sys.modules, "htefs_plugins.tables.readers.workbooks", raising=False)
    (tmp_path / "study.xlsx").write_text("any")
    with pytest.raises(HtefsError, match=r"reader 'xlsx' .*python_calamine"):
        fit(tmp_path / "study.xlsx")


def test_unnamed_row_numbers_are_not_a_feature(fit, tmp_path):
    make_study().to_csv(tmp_path / "numbered.csv")
    assert_excluded(fit(tmp_path / "numbered.csv"), "Unnamed: 0", "row number")


@pytest.mark.parametrize("marker", ["NA", ".", ""])
def test_missing_markers_are_missing_values(fit, tmp_path, marker):
    table = make_study()
    table.loc[::10, "confounder"] = np.nan
    (tmp_path / "gaps.csv").write_text(format_csv(table, na_rep=marker))
    assert_same(fit(tmp_path / "gaps.csv"), InPython()(table))
