import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from htefs_core import InputError, prepare, read_table
from htefs_plugins.tables.encoding.arms import Arms
from htefs_plugins.tables.encoding.outcome import read_outcome
from tests.plugins.tables.support import read_chunks

nan = np.nan


@pytest.fixture(params=[".dta", ".sav"])
def round_trip(request, tmp_path):
    def write_and_read(values, labels, **options):
        path, write = tmp_path / f"a{request.param}", getattr(pyreadstat, f"write_{request.param[1:]}")
        write(pd.DataFrame({"x": values}, dtype=float), path, variable_value_labels={"x": labels})
        return read_table(path, **options)

    return write_and_read


@pytest.mark.parametrize("suffix", ["dta", "sav", "por", "xpt"])
def test_variable_labels_are_descriptions(tmp_path, suffix):
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(pd.DataFrame({"WT": [1.5, 2.5], "N": [1, 2]}), tmp_path / f"a.{suffix}", column_labels=["Weight", None])
    table = read_table(tmp_path / f"a.{suffix}")
    assert table.to_dict("list") == {"WT": [1.5, 2.5], "N": [1, 2]}
    assert table.attrs["descriptions"] == {"WT": "Weight"}


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([3, 1, 2], {1: "poor", 2: "fair", 3: "good"}, ["good", "poor", "fair"]),
        ([1, 2, 3, 7], {1: "north", 2: "south", 3: "east"}, ["north", "south", "east", "7"]),
        ([3, 1, 2], {1: "least", 3: "most"}, [3, 1, 2]),
        ([0, 0], {0: "None"}, [0, 0]),
        ([120, 9999, 135], {9999: "Refused"}, [120, nan, 135]),
        ([120, 998, 135, -3], {998: "Proxy interview", -3: "Wave skipped"}, [120, nan, 135, nan]),
        ([18, 80, 99], {99: "99 or older"}, [18, 80, 99]),
    ],
)
def test_value_labels_determine_column_type(round_trip, values, labels, expected):
    np.testing.assert_array_equal(round_trip(values, labels).x.tolist(), expected)


@pytest.mark.parametrize(
    ("labels", "numbers"),
    [
        ({1: "Yes", 2: "No", 9: "Don't know"}, [1, 0, nan]),
        ({0: "Out of work", 1: "Employed", 8: "Refused"}, [0, 1, nan]),
        ({1: "Poor", 2: "Fair", 3: "Good", 4: "Very good", 9: "Refused"}, [1, 2, 3, 4, nan]),
        ({1: "Strongly agree", 2: "Agree", 3: "Neither agree nor disagree", 4: "Disagree"}, [1, 2, 3, 4]),
        ({0: "None", 1: "1-2 times", 2: "3 or more"}, [0, 1, 2]),
    ],
)
def test_encodes_labelled_outcome(round_trip, labels, numbers):
    for unlabelled in ([], ["x"]):
        column = round_trip([*labels, nan], labels, unlabelled=unlabelled).x
        np.testing.assert_array_equal(read_outcome(column).values, [*numbers, nan])


@pytest.mark.parametrize(
    "texts", [("Yes", "No", "Maybe"), ("Better", "Worse", "Same"), ("1. Employed", "2. Unemployed", "3. Retired")]
)
def test_labels_imply_no_order(round_trip, texts):
    labels = dict(enumerate(texts, 1))
    with pytest.raises(InputError, match="Labels imply no order"):
        read_outcome(round_trip([1, 2, 3], labels).x)
    assert round_trip([1, 2, 3], labels, unlabelled=["X"]).x.tolist() == [1, 2, 3]


def test_unclear_labels_have_a_control_only_if_its_code_is_zero(round_trip):
    arms = Arms.from_series(round_trip([1, 0], {0: "B", 1: "A"}).x)
    assert arms.values[arms.select_compared(None, None)[0]] == "B"
    with pytest.raises(InputError, match="which is the control"):
        Arms.from_series(round_trip([2, 1], {1: "B", 2: "A"}).x).select_compared(None, None)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 1, 2, 3, 4, 5], {0: "None"}),
        ([1, 7, 2, 3, 4, 5], {1: "least", 7: "most"}),
        ([1, 2, 3, 1, 2, 3], {1: "north", 2: "south", 3: "east"}),
        ([2, 1, 2, 1, 2, 1], {1: "Yes", 2: "No"}),
        ([9999, 10, 20, 30, 40, 8000], {9999: "Refused"}),
    ],
)
def test_new_rows_are_read_as_the_fitted_ones_were(round_trip, values, labels):
    prepared = prepare(round_trip(values * 20, labels), np.arange(120) % 7, np.arange(120) // 60)
    typed = pd.DataFrame({"x": [labels.get(value, value) for value in values[:2]]})
    for new in (round_trip(values[:1], labels), round_trip(values[:2], labels), pd.DataFrame({"x": values[:2]}), typed):
        np.testing.assert_array_equal(prepared.encoder.encode(new, [2]), prepared.problem.features[: len(new)])


def test_declared_code_is_missing_but_keeps_its_cell(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"x": [1, 5, 2]}), tmp_path / "a.sav", missing_ranges={"x": [5]})
    chunk = next(read_chunks(tmp_path / "a.sav"))
    assert chunk.cells["x"].to_pylist() == [1, 5, 2]
    np.testing.assert_array_equal(chunk.parse_columns().x, [1, nan, 2])


def test_sas_catalog_labels_the_codes(tmp_path):
    """The samples were written with ReadStat's C API."""
    for sample in (Path(__file__).parent / "samples").glob("trial.*.gz"):
        (tmp_path / sample.stem).write_bytes(gzip.decompress(sample.read_bytes()))
    table = read_table(tmp_path / "trial.sas7bdat")
    assert (table.arm.tolist(), table.sex.tolist()) == (list("ABAB"), ["Female", "Male", "Male", "Female"])
    assert prepare({"x": range(40)}, range(40), pd.concat([table] * 10).arm).arms == ("B", "A")
    np.testing.assert_array_equal(table.bp, [120, nan, 135, 140])
    assert (table.wait / pd.Timedelta(hours=1)).tolist() == [1, 25, 49, 0]
    (tmp_path / "trial.sas7bcat").unlink()
    assert read_table(tmp_path / "trial.sas7bdat").arm.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("suffix", "display_format", "units_per_hour"),
    [("sav", "TIME8", 3600), ("sav", "DTIME11", 3600), ("xpt", "TIME8.", 3600), ("dta", "%tcHH:MM", 3_600_000)],
)
def test_duration_does_not_wrap_at_24_hours(tmp_path, suffix, display_format, units_per_hour):
    hours, path = np.array([1, 25, 49, nan]), tmp_path / f"a.{suffix}"
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(pd.DataFrame({"N": 1, "WAIT": hours * units_per_hour}), path, variable_format={"WAIT": display_format})
    np.testing.assert_array_equal(read_table(path).WAIT / pd.Timedelta(hours=1), hours)


def test_declared_missing_duration_is_missing(tmp_path):
    options = {"variable_format": {"wait": "TIME8"}, "missing_ranges": {"wait": [-1]}}
    pyreadstat.write_sav(pd.DataFrame({"wait": [60.0, -1]}), tmp_path / "a.sav", **options)
    np.testing.assert_array_equal(read_table(tmp_path / "a.sav").wait.dt.total_seconds(), [60, nan])


@pytest.mark.parametrize(
    ("display_format", "units_per_day"), [("%tdnn/dd/CCYY", 1), ("%dD_m_Y", 1), ("%tcCCYY-NN-DD_HH:MM", 86_400_000)]
)
def test_custom_stata_format_is_a_date(tmp_path, display_format, units_per_day):
    table = pd.DataFrame({"x": [366.0 * units_per_day]})
    pyreadstat.write_dta(table, tmp_path / "a.dta", variable_format={"x": display_format})
    assert read_table(tmp_path / "a.dta").x.tolist() == [pd.Timestamp("1961-01-01")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_transport_file_in_either_encoding(tmp_path, encoding):
    path, encoded = tmp_path / "a.xpt", "Zürich €".encode(encoding)
    pyreadstat.write_xport(pd.DataFrame({"CITY": ["x" * len(encoded)]}), path)
    path.write_bytes(path.read_bytes().replace(b"x" * len(encoded), encoded))
    assert read_table(path).CITY.tolist() == ["Zürich €"]
