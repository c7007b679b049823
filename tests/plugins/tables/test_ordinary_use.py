"""Predicting on new rows, repeating a fit, and tables of awkward size."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

from htefs_core import HTEFS, HtefsError
from htefs_core.plugin_api.registry import Entry
from tests.plugins.tables.support import (
    InPython,
    OnTheCommandLine,
    add_region,
    assert_near,
    assert_same,
    fit_reference_study,
    make_study,
)
from tests.support import mediated_study


def test_new_columns_are_matched_by_name(fit):
    new = make_study().drop(columns=["treatment", "outcome", "mediator"]).assign(remark="new").iloc[:, ::-1]
    assert_same(fit(make_study(), new=new))
    with pytest.raises(HtefsError, match="needs the column 'modifier'"):
        fit(make_study(), new=new.drop(columns="modifier"))


def test_a_few_rows_get_the_effects_that_they_have_in_the_whole_table(fit):
    table = add_region(make_study())
    few = [*table.index[table.region == "west"][:2], table.index[table.region == "north"][0]]
    np.testing.assert_allclose(fit(table, new=table.loc[few]).effects, fit(table).effects[few])


def test_an_unseen_category_is_refused_in_python_and_marked_in_a_file(tmp_path):
    table = add_region(make_study())
    new = table[:3].assign(region=["north", "overseas", None])
    with pytest.raises(HtefsError, match="'region' has the value 'overseas', which was never seen"):
        InPython()(table, new=new)
    result = OnTheCommandLine(tmp_path)(table, new=new)
    assert [row["fallback"] for row in result.predictions] == [0, 1, 0]
    np.testing.assert_allclose(result.effects, InPython()(table, new=new.assign(region=["north", None, None])).effects)


def test_column_order_does_not_change_result(fit):
    result, expected = fit(make_study().iloc[:, ::-1]), fit_reference_study()
    assert_same(result)
    assert (result.ate, list(result.ate_interval)) == (expected.ate, list(expected.ate_interval))


def test_an_unseeded_inner_model_follows_the_seed():
    table, outcome, treatment, _ = mediated_study(300)
    estimator = {"name": "t-learner", "base": RandomForestRegressor(5)}
    first, second = (HTEFS(estimator=estimator).fit(table, outcome, treatment=treatment) for _ in range(2))
    np.testing.assert_array_equal(first.predict(table), second.predict(table))


def test_pickle_and_clone_preserve_predictions():
    table = add_region(make_study())
    outcome, treatment = table.pop("outcome"), table.pop("treatment")
    model = HTEFS(pre=["region"]).fit(table, outcome, treatment=treatment)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_interval(table), model.predict_interval(table)
    )
    cloned = clone(model)
    assert not hasattr(cloned, "ate_")
    assert cloned.get_params() == model.get_params()
    np.testing.assert_array_equal(cloned.fit(table, outcome, treatment=treatment).predict(table), model.predict(table))


@pytest.mark.parametrize("convert", [pl.from_pandas, np.asarray], ids=["polars", "numpy"])
def test_accepts_polars_and_numpy(convert):
    table, outcome, treatment, _ = mediated_study()
    model = HTEFS().fit(convert(table), convert(outcome), treatment=convert(treatment))
    np.testing.assert_allclose(model.predict(convert(table)), fit_reference_study().effects)


def test_memory_is_a_small_multiple_of_a_long_table():
    table, outcome, treatment, _ = mediated_study(300_000)
    table = table.join(pd.DataFrame(np.random.default_rng(1).normal(size=(len(table), 15))).add_prefix("x"))
    fit_reference_study()  # Imports and compilation are not part of the peak.
    tracemalloc.start()
    HTEFS().fit(table, outcome, treatment=treatment).predict_interval(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * table.memory_usage().sum()


def test_fits_correlated_mixed_type_columns(fit):
    table, rng = make_study(25_000), np.random.default_rng(1)
    for i in range(15):
        related = table.confounder + 0.5 * table.cause + 0.4 * rng.normal(size=len(table))
        table[f"x{i}"] = [related, related > 0, pd.qcut(related, 4, list("abcd")).astype(str)][i % 3]
    fit.suffix = ".parquet"
    assert_near(fit(table), within=0.15)


def test_fits_more_columns_than_rows(fit):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(800, 1595))).add_prefix("x")
    fit.suffix = ".parquet"
    result = fit(make_study(800).join(noise))
    assert result.roles["confounder"]["kept"]
    assert_near(result, within=0.6)


def test_the_default_fit_imports_no_heavy_or_optional_library(tmp_path):
    make_study(300).to_csv(tmp_path / "study.csv", index=False)
    code = "import sys, htefs_plugins.commands as cli; cli.main(standalone_mode=False); print(*sys.modules)"
    arguments = ["fit", "study.csv", "-t", "treatment", "-y", "outcome"]
    run = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert "Average effect on outcome" in run.stdout, run.stderr
    heavy = {"rpy2", "econml", "causalml", "cdt", "torch", "dask", "matplotlib", "causallearn", "statsmodels"}
    assert not heavy & set(run.stdout.split())


def test_an_absent_backend_is_refused_with_the_remedy(fit, monkeypatch):
    monkeypatch.setattr(Entry, "missing_extra", lambda entry: "pip install nets" if entry.name == "tarnet" else None)
    with pytest.raises(HtefsError, match=r"'tarnet' needs an extra.*pip install"):
        fit(make_study(), estimator="tarnet")
