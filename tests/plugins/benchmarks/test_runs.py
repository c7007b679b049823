import time

import numpy as np
import pandas as pd
import pytest

from htefs_core import HTEFS, InputError, Sample, WeightedTarget, build, compare, register
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.benchmarks.plan import SplitShares
from htefs_plugins.benchmarks.runs import StoredRun, execute_run
from htefs_plugins.benchmarks.splits import SplitSample
from htefs_plugins.benchmarks.tables import build_ranking_table
from tests.plugins.benchmarks.toys import Constant, draw_toy_sample, make_config, make_constant_method

pytestmark = pytest.mark.usefixtures("fitted_methods")

SCM = [{"name": "scm", "variables": 10, "rows": 600, "mediators": 1, "modifiers": 1}]


def draw_first_split(config):
    plan = read_study(config)
    draw = next(plan.iterate_draws())
    return SplitSample.from_dataset(draw.setting.dataset, draw.seed, plan.shares), plan


@pytest.mark.parametrize("recipe", ["paper", "auto", "oracle"])
def test_the_metrics_are_those_of_a_direct_fit(tmp_path, recipe):
    metrics = ["mse", "inclusion-error", "coverage", "interval-width", "columns"]
    config = make_config({"recipe": recipe}, datasets=SCM, metrics=metrics, repeats=4, level=0.9)
    for run in compare(config, tmp_path).runs.to_dict("records"):
        split = SplitSample.from_dataset(build("dataset", SCM[0]), run["seed"], SplitShares(0.2))
        sample, train, test = split.sample, split.train, split.test
        assert (len(train), len(test), len({*train, *test})) == (480, 120, 600)
        known = {"name": "known", "graph": sample.graph} if recipe == "oracle" else None
        model = HTEFS(recipe, discoverer=known, random_state=run["seed"])
        model.fit(sample.features.iloc[train], sample.outcome.iloc[train], treatment=sample.treatment.iloc[train])
        rows, truth = sample.features.iloc[test], sample.effects[test]
        low, high = model.predict_interval(rows, alpha=0.1)
        assert run["mse"] == pytest.approx(np.mean((model.predict(rows) - truth) ** 2))
        assert run["inclusion-error"] == len(sample.post & set(model.features_)) / len(sample.post)
        assert run["coverage"] == np.mean((low <= truth) & (truth <= high))
        assert run["interval-width"] == pytest.approx(np.mean(high - low))
        assert run["columns"] == len(model.features_)


def test_a_scorer_as_a_metric_is_prepared_once_on_the_test_rows_without_post_treatment_columns(tmp_path):
    seen = []

    @register("scorer", "spy")
    def prepare_spy(problem, adjusters):
        seen.append((problem.n_rows, {problem.label(node) for node in adjusters}))
        return WeightedTarget(np.full(problem.n_rows, 5.0))

    runs = compare(make_config(make_constant_method(value=[1, 3]), metrics=["Spy"], repeats=1), tmp_path).runs
    assert seen == [(40, {"confounder", "modifier", "cause", "noise"})]
    assert runs["spy"].tolist() == [16, 4]
    assert runs["rank"].tolist() == [2, 1]


def test_sharing_work_changes_no_result(tmp_path):
    methods = [{"recipe": ["hte-fit", "paper"], "scorer": ["tau-risk", "cfcv"]}, {"recipe": ["structure-fit", "auto"]}]
    options = {"datasets": SCM, "metrics": ["mse", "tau-risk"]}
    together = compare(make_config(*methods, **options), tmp_path / "all").runs
    alone = [{"recipe": r, "scorer": s} for r in ("hte-fit", "paper") for s in ("tau-risk", "cfcv")]
    for number, method in enumerate([*alone, {"recipe": "structure-fit"}, {"recipe": "auto"}]):
        runs = compare(make_config(method, **options), tmp_path / str(number)).runs
        same = together[together["method"] == runs["method"][0]]
        assert same[["mse", "tau-risk"]].to_numpy().tolist() == runs[["mse", "tau-risk"]].to_numpy().tolist()


def test_shared_work_is_done_once_and_charged_to_all_who_use_it(tmp_path, monkeypatch):
    clock, calls = [0.0], []
    monkeypatch.setattr(time, "process_time", lambda: clock[0])

    def spend_seconds(what, seconds):
        calls.append(what)
        clock[0] += seconds

    @register("search", "costly")
    def select_with_cost(candidates, scores, *, seconds=0):
        for _ in range(2):
            scores.problem.restrict(candidates[:2]).memo("nuisance", lambda: spend_seconds("nuisance", 100))
        spend_seconds("search", seconds)
        return candidates

    searching = {"recipe": "hte-fit", "search": {"name": "costly", "seconds": [1, 2]}}
    searching["estimator"] = {"name": "constant", "value": [1, 2]}
    runs = compare(make_config(searching, make_constant_method(), metrics=["time"], repeats=1), tmp_path).runs
    assert calls == ["nuisance", "search", "search"]
    assert runs["time"].tolist() == [101, 101, 102, 102, 0]


def test_a_metric_that_fails_leaves_the_run_and_its_other_metrics(tmp_path):
    register("scorer", "broken")(lambda problem, adjusters: lambda effects: np.nan)
    run = compare(make_config(make_constant_method(), metrics=["broken", "mse"]), tmp_path).runs.iloc[0]
    assert run["status"] == "ok"
    assert run["error"].startswith("The metric 'broken' failed: The scorer 'broken' returned NaN")
    assert run["mse"] > 0


def test_leaves_are_counted_and_cover_their_mean_effect(tmp_path):
    class Halves(Constant):
        def predict(self, features):
            return 50 * features[:, 0]

    @register("dataset", "alternating")
    def draw_alternating_sample(seed):
        sample = draw_toy_sample(seed)
        halves = pd.DataFrame({"half": np.resize([0, 0, 1, 1], 200)})
        return Sample(halves, sample.treatment, sample.outcome, np.resize([-5.0, 5.0], 200), test_rows=60)

    register("estimator", "halves")(lambda problem, selection: Halves(0))
    method, metrics = {"recipe": "all-columns", "estimator": "halves"}, ["leaves", "leaf-coverage", "coverage"]
    runs = compare(make_config(method, datasets=[{"name": "alternating"}], metrics=metrics), tmp_path).runs
    assert runs[metrics].iloc[0].tolist() == [2, 0.5, 0]


def test_a_level_that_occurs_only_in_the_test_rows_fails_no_method():
    sample = draw_toy_sample(0)
    features = sample.features.assign(region=pd.Series(["north", "south", "east"] * 66 + ["west"] * 2))
    split = SplitSample(
        Sample(features, sample.treatment, sample.outcome, sample.effects),
        np.arange(150),
        np.arange(0),
        np.arange(150, 200),
        0,
    )
    _, plan = draw_first_split(make_config({"recipe": "all-columns"}))
    assert execute_run(split, plan.methods[0], plan.metrics, StoredRun())["metrics"][plan.metrics[0].key] > 0
    assert features["region"].iloc[-1] == "west"


def test_a_method_receives_its_declared_post_columns(tmp_path):
    config = make_config({"recipe": "all-columns", "post": [[], ["mediator"]]}, metrics=["inclusion-error"], repeats=1)
    assert compare(config, tmp_path).runs["inclusion-error"].tolist() == [1, 0]


def test_the_oracle_raises_without_a_true_graph():
    split, plan = draw_first_split(make_config({"recipe": "oracle"}))
    with pytest.raises(InputError, match="needs the true graph"):
        execute_run(split, plan.methods[0], plan.metrics, StoredRun())


def test_a_metric_gets_the_result_the_test_rows_and_the_truth_and_ranks_in_its_own_direction(tmp_path):
    @register("metric", "height")
    def measure_height(result, test):
        assert (result.problem.n_rows, test.problem.n_rows, len(test.features)) == (160, 40, 40)
        modifier = next(node for node in test.adjusters if test.problem.label(node) == "modifier")
        assert test.effects == pytest.approx(2 + test.problem.values(modifier))
        assert test.effects == pytest.approx(2 + test.features["modifier"].to_numpy())
        assert test.post == {"mediator"}
        highest = test.predictions.max()
        test.predictions[:] = 0
        return highest

    measure_height.higher_is_better = True
    results = compare(
        make_config(make_constant_method(value=[2, 9]), metrics=["columns", "height", "mse"], repeats=1), tmp_path
    )
    assert results.runs[["height", "rank", "error"]].to_numpy().tolist() == [[2, 2, ""], [9, 1, ""]]
    assert results.runs["mse"][1] > 40
    assert "Higher is better for height" in build_ranking_table(results).note


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("scorer", "mse", "could mean the metric 'mse' of htefs and the scorer 'mse'"),
        ("metric", "tau-risk", "could mean the metric 'tau-risk'"),
        ("metric", "Time", "a column that every study has"),
        ("scorer", "seed", "a column that every study has"),
    ],
)
def test_a_name_that_clashes_is_an_error(kind, name, message):
    register(kind, name)(lambda first, second: 0)
    with pytest.raises(InputError, match=message):
        read_study(make_config(make_constant_method(), metrics=[name]))


def test_two_unnamed_metrics_are_not_taken_for_one():
    first, second = (
        lambda result, test: 1,
        lambda result, test: 2,
    )
    with pytest.raises(InputError, match="Two different metrics"):
        read_study(make_config(make_constant_method(), metrics=[first, second]))


def test_a_method_uses_only_the_timing_sources_that_it_names(tmp_path):
    strengths = []

    @register("timing", "recorder")
    def record_strength(problem, columns, *, strength=0):
        strengths.append(strength)
        return {}

    methods = [{"timing": [[], ["words", {"name": "recorder", "strength": [1, 2]}]]}]
    runs = compare(make_config(*methods, repeats=1), tmp_path).runs
    assert runs["method"][2] == "auto ([words,recorder:strength=2])"
    assert set(strengths) == {1, 2}
    entries = read_study(make_config({"timing": ["words"]})).entries
    assert [entry.name for entry in entries if entry.kind == "timing"] == ["words"]


def test_a_dose_in_a_file_stays_a_dose_and_needs_a_scorer_that_supports_it(tmp_path):
    sample = build("dataset", "dose:rows=400").draw(0)
    sample.features.assign(t=sample.treatment, y=sample.outcome).to_csv(tmp_path / "a.csv", index=False)
    spec = {"name": "file", "path": tmp_path / "a.csv", "treatment": "t", "outcome": "y"}
    assert build("dataset", spec).draw(0).treatment.nunique() > 100
    config = make_config({}, datasets=[spec], metrics=["tau-risk", "cfcv"], repeats=1)
    run = compare(config, tmp_path / "out").runs.iloc[0]
    assert run["tau-risk"] > 0
    assert run["error"] == "The metric 'cfcv' failed: The scorer compares two arms, and the treatment is a dose."
