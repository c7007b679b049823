import numpy as np
import pandas as pd
import pytest
from econml.metalearners import TLearner
from pandas.testing import assert_frame_equal
from scipy.stats import spearmanr
from sklearn.tree import DecisionTreeRegressor

from htefs_core import WeightedTarget, build, compare, register
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.benchmarks.plan import SplitShares
from htefs_plugins.benchmarks.splits import SplitSample
from htefs_plugins.benchmarks.summary_tables import build_model_selection_tables
from tests.plugins.benchmarks.toys import make_config, make_constant_method, read_fit_log
from tests.support import mediated_study

STORED_METRICS = ["pehe", "ate-bias", "policy-regret", "rate", "columns", "inclusion-error", "exclusion-error"]
STORED_METRICS += ["adjustment-shift", "mse:relative=true", "cfcv"]


def test_regret_and_rank_correlation_match_a_direct_computation(tmp_path, fitted_methods):
    row_counts = []

    @register("scorer", "fixed-target")
    def prepare_fixed_target(problem, adjusters, *, target=0.0):
        row_counts.append(problem.n_rows)
        return WeightedTarget(np.full(problem.n_rows, float(target)))

    values = np.array([0.0, 1.5, 2.0, 5.0])
    scorers = [{"name": "fixed-target", "target": [0.1, 2]}]
    results = compare(make_config(make_constant_method(value=values.tolist()), scorers=scorers, repeats=3), tmp_path)
    assert set(row_counts) == {48}  # 30% of the 160 rows that are not test rows
    selection = results.model_selection.set_index(["repeat", "scorer"])
    for repeat, runs in results.runs.groupby("repeat"):
        errors = runs["mse"].to_numpy()
        row = selection.loc[repeat, "fixed-target:target=0.1"]
        assert row["selected"] == runs["method"].iloc[0]
        assert row["regret"] == pytest.approx(errors[0] - errors.min())
        assert row["relative_regret"] == pytest.approx(errors[0] / errors.min() - 1)
        assert row["rank_correlation"] == pytest.approx(spearmanr((values - 0.1) ** 2, errors).statistic)
        assert selection["regret"][repeat, "(random choice)"] == pytest.approx(errors.mean() - errors.min())
    (table,) = build_model_selection_tables(results)
    assert {table.rows[row][0] for row, _ in table.bold_cells} == {"fixed-target:target=2"}


def test_splits_share_no_row_even_after_a_bootstrap(tmp_path):
    table, outcome, treatment, _ = mediated_study(300)
    table.assign(t=treatment, y=outcome).to_csv(tmp_path / "a.csv", index=False)
    dataset = build("dataset", {"name": "file", "path": tmp_path / "a.csv", "treatment": "t", "outcome": "y"})
    split = SplitSample.from_dataset(dataset, 0, SplitShares(0.2, 0.3))
    parts = [set(split.sample.outcome.iloc[rows]) for rows in (split.train, split.validation, split.test)]
    assert sum(map(len, parts)) == split.sample.outcome.nunique()
    assert len(parts[1]) / (len(parts[0]) + len(parts[1])) == pytest.approx(0.3, abs=0.01)


def test_new_scorers_and_metrics_refit_nothing_and_equal_a_fresh_study(tmp_path, fitted_methods):
    methods = {"recipe": ["all-columns", "auto"]}
    first = compare(make_config(methods, metrics=["mse", "time"], scorers=["nn-pehe"], repeats=1), tmp_path / "a")
    assert len(fitted_methods) == 2
    config = make_config(methods, metrics=[*STORED_METRICS, "time"], scorers=["nn-pehe", "tau-risk", "rate"], repeats=1)
    extended = compare(config, tmp_path / "a").runs
    assert len(fitted_methods) == 2
    assert extended["time"].tolist() == first.runs["time"].tolist()
    assert extended.notna()[[*STORED_METRICS, "validation rate"]].all(axis=None)
    fresh = compare(config, tmp_path / "b").runs
    assert_frame_equal(extended.drop(columns="time"), fresh.drop(columns="time"), check_exact=True)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:99])])
def test_a_lost_predictions_file_refits_only_its_run(tmp_path, fitted_methods, damage):
    compare(make_config(make_constant_method()), tmp_path)
    damage(next((tmp_path / "predictions").iterdir()))
    runs = compare(make_config(make_constant_method(), metrics=["mse", "pehe"]), tmp_path).runs
    assert len(fitted_methods) == 3
    assert (runs["pehe"] ** 2).tolist() == pytest.approx(runs["mse"].tolist())


def test_workers_refit_nothing_and_a_crashing_metric_loses_no_stored_value(tmp_path):
    register("metric", "crash")(lambda result, test: __import__("os")._exit(3))
    method = make_constant_method(log=str(tmp_path / "log"))
    first = compare(make_config(method, repeats=1), tmp_path, jobs=1).runs
    second = compare(make_config(method, repeats=1, metrics=["mse", "crash"]), tmp_path, jobs=1).runs
    assert len(read_fit_log(tmp_path / "log")) == 1
    assert (second["mse"][0], second["status"][0]) == (first["mse"][0], "ok")
    assert "exit status 3" in second["error"][0]


def test_named_classes_expand_into_grids_and_equal_the_same_objects(tmp_path, fitted_methods):
    tree = {"class": "sklearn.tree.DecisionTreeRegressor", "max_depth": [2, "None"]}
    estimators = [{"class": "econml.metalearners.TLearner", "models": tree}, {"name": "t-learner", "base": tree}]
    config = make_config({"recipe": "all-columns", "estimator": estimators}, repeats=1)
    named = compare(config, tmp_path).runs
    assert named["method"][0] == "all-columns (TLearner(models=DecisionTreeRegressor(max_depth=2)))"
    compare(config, tmp_path)
    assert len(fitted_methods) == 4
    objects = [
        {"recipe": "all-columns", "estimator": TLearner(models=DecisionTreeRegressor(max_depth=depth)), "label": label}
        for label, depth in (("shallow", 2), ("deep", None))
    ]
    expected = compare(make_config(*objects, repeats=1), tmp_path).runs
    assert named["mse"][:2].tolist() == expected["mse"].tolist()


def test_a_list_parameter_of_a_class_is_a_grid_only_as_a_list_of_lists():
    def count_methods(sizes):
        base = {"class": "sklearn.neural_network.MLPRegressor", "hidden_layer_sizes": sizes}
        return len(read_study(make_config({"estimator": {"name": "t-learner", "base": base}})).methods)

    assert [count_methods([8, 8]), count_methods([[8], [8, 8], [4]])] == [1, 3]


def test_a_scorer_takes_named_nuisance_classes(tmp_path, fitted_methods):
    pair = [{"class": "sklearn.linear_model.Ridge", "alpha": [1, 1e6]}, {"class": "sklearn.dummy.DummyClassifier"}]
    config = make_config(make_constant_method(), scorers=[{"name": "tau-risk", "nuisance": [pair]}], repeats=1)
    losses = pd.Series(compare(config, tmp_path).runs.filter(like="validation").iloc[0])
    assert losses.index[0] == "validation tau-risk:nuisance=[Ridge(alpha=1),DummyClassifier()]"
    assert losses.iloc[0] < losses.iloc[1]


def test_a_label_shows_only_the_class_parameters_that_vary():
    base = {"class": "sklearn.tree.DecisionTreeRegressor", "min_samples_leaf": 5, "max_depth": [2, 4]}
    study = read_study(make_config({"label": "Tree", "estimator": {"name": "t-learner", "base": base}}))
    assert [method.label for method in study.methods] == ["Tree (max_depth=2)", "Tree (max_depth=4)"]
