"""A scorer must not reward a method for using post-treatment columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from htefs_core import Sample, build, compare, prepare, register
from htefs_plugins.benchmarks.decoupling import decouple_predictions
from htefs_plugins.benchmarks.tables import build_inferred_post_table
from tests.plugins.benchmarks.toys import make_config
from tests.support import mediated_study

pytestmark = pytest.mark.usefixtures("fitted_methods")


def test_decoupling_makes_a_difference_in_loss_equal_the_true_error():
    table, outcome, treatment, effects = mediated_study(4000)
    # A post-treatment column that is correlated with the row's AIPW residual.
    error = (0.5 * (2 * treatment - 1) * (table["mediator"] - treatment - 0.8 * table["cause"])).to_numpy()
    problem = prepare(table, outcome, treatment, post=["mediator"]).problem
    loss = build("scorer", "cfcv").prepare(problem, sorted(problem.columns.keys() - problem.post))
    assert loss(effects + error) < loss(effects)
    excess_loss = loss(decouple_predictions(problem, effects + error)) - loss(effects)
    assert excess_loss == pytest.approx(np.mean(error**2), abs=0.15)


@pytest.mark.parametrize("metric", ["tau-risk", "cfcv", "rate"])
def test_a_method_gains_nothing_from_a_column_that_reveals_who_responded(tmp_path, metric):
    @register("dataset", "campaign")
    def draw_campaign(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["income", "interest"])
        treatment, open_rate = pd.Series(rng.integers(2, size=5000)), expit(2 * table["interest"])
        table["opened"] = treatment * (rng.random(5000) < open_rate)
        outcome = table["income"] + 3 * table["opened"] + rng.normal(size=5000)
        return Sample(table, treatment, outcome, 3 * open_rate.to_numpy(), post=frozenset({"opened"}))

    methods = {"recipe": "all-columns", "post": [[], ["opened"]]}
    config = make_config(methods, datasets=[{"name": "campaign"}], metrics=[metric, "mse"])
    runs = compare(config, tmp_path).runs
    assert runs["mse"][0] > 10 * runs["mse"][1]
    assert runs["rank"].tolist() == [2, 1, 2, 1]


@pytest.mark.parametrize("post", [{}, {"post": ["death"]}])
def test_scorers_do_not_adjust_for_an_undeclared_leak(tmp_path, post):
    path = "package:causaldata/nhefs/nhefs.dta"
    datasets = [{"name": "file", "path": path, "treatment": "qsmk", "outcome": "wt82_71", **post}]
    config = make_config({"recipe": ["all-columns", "auto"]}, datasets=datasets, metrics=["tau-risk"], repeats=1)
    results = compare(config, tmp_path)
    assert results.runs["tau-risk"].min() > 30  # the outcome's variance is 62
    assert results.ranking.index[0] == "auto"
    assert "wt82" in [row[1] for row in build_inferred_post_table(results).rows]


def test_declared_pre_treatment_columns_are_not_inferred_again(tmp_path):
    table, outcome, treatment, _ = mediated_study(300)
    table.assign(t=treatment, y=outcome).to_csv(tmp_path / "a.csv", index=False)
    datasets = [{"name": "file", "path": tmp_path / "a.csv", "treatment": "t", "outcome": "y", "pre": list(table)}]
    config = make_config({"recipe": "all-columns"}, datasets=datasets, metrics=["tau-risk"], repeats=1)
    assert compare(config, tmp_path / "out").inferred_post == {}
