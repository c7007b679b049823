import json

import numpy as np
import pandas as pd
import pytest

from htefs_core import InputError, prepare, read_table
from htefs_plugins.tables.values import Numbers, interpret_column
from tests.plugins.tables.support import read_chunks, run_cli

VERSIONS = ("2.1", "2.10", "2.9")


def prepare_column(values):
    x = pd.concat([pd.Series(values)] * 40, ignore_index=True)
    return prepare({"x": x}, np.arange(len(x)) % 7, np.arange(len(x)) // (len(x) // 2))


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("levels", [VERSIONS, ("2.1", "2.10"), ("2.10", "2.11", "2.9")])
def test_versions_are_distinct_levels(levels, dtype):
    assert prepare_column(pd.Series(levels, dtype=dtype)).encoder.codecs[2].levels == levels


def test_category_dtype_makes_any_decimals_levels():
    levels = ("250.01", "250.1", "250.10")
    assert prepare_column(pd.Series(levels, dtype="category")).encoder.codecs[2].levels == levels


@pytest.mark.parametrize("texts", [["2.10", "2.25", "3"], ["2.0", "2.5", "2.25"], ["2.5", "2.50", "2.05"]])
def test_formatted_measurements_stay_numbers(texts):
    assert isinstance(interpret_column(pd.Series(texts)), Numbers)


def test_versions_are_distinct_arms():
    study = prepare({"x": np.arange(60) % 7}, np.arange(60) % 11, np.tile(VERSIONS, 20), control="2.1")
    assert study.arms == VERSIONS


def test_file_with_one_version_is_encoded_as_at_fitting(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n2.1,1\n2.10,1\n2.9,1\n")
    study = prepare_column(read_table(path).x)
    path.write_text("x,y\n2.10,1\n")
    rows = study.encoder.read(next(read_chunks(path)), [2])
    np.testing.assert_array_equal(study.encoder.encode(rows, [2]), study.problem.features[1:2])
    with pytest.raises(InputError, match=r"levels '2\.1' and '2\.10' at fitting, but here it is numeric"):
        study.encoder.encode(pd.read_csv(path), [2])


def test_categorical_flag_keeps_decimal_codes_apart(tmp_path):
    rng = np.random.default_rng(0)
    code = rng.choice(["250.01", "250.1", "250.10"], 2000)
    treatment = rng.random(2000) < np.where(code == "250.10", 0.75, 0.25)
    table = pd.DataFrame({"icd": code, "t": treatment, "y": 4 * (code == "250.10") + rng.normal(size=2000)})
    table.to_csv(tmp_path / "a.csv", index=False)
    run = run_cli("fit", tmp_path / "a.csv", "-t", "t", "-y", "y", "--pre", "icd", "--categorical", "icd", "--json")
    assert json.loads(run.stdout)["ate"] == pytest.approx(0, abs=0.15)
