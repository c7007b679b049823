import json
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge

from htefs_core import InputError, compare, register
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.benchmarks.store import find_pending_runs, read_records
from tests.plugins.benchmarks.toys import Constant, make_config, make_constant_method, register_toys
from tests.support import mediated_study


@pytest.fixture
def rerun(tmp_path, fitted_methods):
    """Run a study in one directory, and return the labels of the methods that were fitted."""

    def run_study(config, **options):
        fitted_methods.clear()
        compare(config, tmp_path, **options)
        return list(fitted_methods)

    return run_study


def test_only_what_a_change_affects_is_run_again(rerun):
    linear, constant = {"recipe": "all-columns"}, make_constant_method(value=1) | {"label": "constant"}
    assert rerun(make_config(linear)) == ["all-columns"] * 2
    assert rerun(make_config(constant, linear)) == ["constant"] * 2
    assert rerun(make_config(linear | {"label": "renamed", "estimator": "TLearner"}, constant)) == []
    assert rerun(make_config(linear, constant), repeats=3) == ["all-columns", "constant"]
    assert rerun(make_config(linear, constant | make_constant_method(value=5))) == ["constant"] * 2
    register_toys(version="2")
    assert rerun(make_config(linear, constant)) == ["constant"] * 2
    assert len(rerun(make_config(linear, constant, datasets=[{"name": "toy"}, {"name": "toy", "rows": 300}]))) == 4
    assert len(rerun(make_config(linear, metrics=["pehe", "tau-risk"]))) == 0
    assert len(rerun(make_config(linear, metrics=["mse", "coverage"]))) == 2
    assert len(rerun(make_config(linear, metrics=["coverage", "time"]))) == 0
    assert len(rerun(make_config(linear, metrics=["coverage"], level=0.5))) == 2
    assert len(rerun(make_config(linear, test_share=0.5))) == 2


def test_editing_a_registered_plugin_runs_it_again(rerun):
    config = make_config({"recipe": "all-columns", "estimator": "mine"}, repeats=1)
    register("estimator", "mine")(lambda problem, selection: Constant(1))
    assert len(rerun(config)) == 1
    register("estimator", "mine")(lambda problem, selection: Constant(2))
    assert len(rerun(config)) == 1
    assert len(rerun(config)) == 0


def test_a_new_timing_source_refits_although_no_method_names_it(rerun):
    config = make_config({"recipe": "auto"}, make_constant_method() | {"label": "no stage"}, repeats=1)
    rerun(config)
    register("timing", "mine")(lambda problem, columns: {})
    assert rerun(config) == ["auto"]


def test_an_object_is_identified_by_its_parameters(rerun):
    def build_config(alpha):
        return make_config(
            {"recipe": "all-columns", "estimator": {"name": "t-learner", "base": Ridge(alpha)}}, repeats=1
        )

    assert [len(rerun(build_config(alpha))) for alpha in (1, 2, 1)] == [1, 1, 0]


def test_a_file_is_identified_by_its_content_and_is_never_replaced(rerun, tmp_path):
    def build_config(name, seed):
        table, outcome, treatment, _ = mediated_study(200, seed)
        table.assign(t=treatment, y=outcome).to_csv(tmp_path / name, index=False)
        dataset = {"name": "file", "path": tmp_path / name, "treatment": "t", "outcome": "y"}
        return make_config(make_constant_method(), datasets=[dataset], repeats=1)

    assert [len(rerun(build_config("data.csv", seed))) for seed in (0, 0, 1)] == [1, 0, 1]
    with pytest.raises(InputError, match="would replace the input"):
        rerun(build_config("results.csv", 0))


@pytest.mark.parametrize("lost", [1, 2, 40])
def test_a_truncated_line_loses_no_other_run(tmp_path, fitted_methods, lost):
    config, path = make_config(make_constant_method(value=[1, 2])), tmp_path / "runs.jsonl"
    whole = compare(config, tmp_path).runs
    path.write_bytes(path.read_bytes()[:-lost])
    fitted_methods.clear()
    assert_frame_equal(compare(config, tmp_path, repeats=3).runs.head(4), whole)
    assert len(fitted_methods) == 2 + (lost > 1)
    compare(config, tmp_path, repeats=3)
    assert len(fitted_methods) == 2 + (lost > 1)


@pytest.mark.parametrize(
    ("first_line", "message"),
    [(json.dumps({"format": "htefs-runs", "version": 2}), "format version 2"), ("my notes", "not a file of htefs")],
)
def test_another_format_is_refused_and_not_modified(tmp_path, first_line, message):
    (tmp_path / "runs.jsonl").write_text(first_line)
    with pytest.raises(InputError, match=message):
        compare(make_config(make_constant_method()), tmp_path)
    assert (tmp_path / "runs.jsonl").read_text() == first_line


def test_a_failure_is_kept_until_a_retry_or_a_longer_limit():
    def is_pending(record, retry=False, **top):
        plan = read_study(make_config(make_constant_method(), repeats=1, **top))
        return bool(find_pending_runs(plan, {next(plan.iterate_draws()).get_run_key(plan.methods[0]): record}, retry))

    failed, late = {"status": "failed", "error": "x"}, {"status": "timeout", "error": "x", "limit": 10}
    assert [is_pending(failed), is_pending(failed, retry=True)] == [False, True]
    assert [is_pending(late, time_limit=limit) for limit in (5, 10, 20)] == [False, False, True]


def test_the_runs_that_version_0_1_0_stored_open_with_their_figures(tmp_path, fitted_methods, caplog):
    config = {
        "repeats": 2,
        "metrics": ["mse", "coverage", "tau-risk:nuisance=linear"],
        "datasets": [{"name": "scm", "rows": 300}],
        "methods": [{"recipe": "all-columns"}],
    }
    shutil.copy(Path(__file__).with_name("runs-0.1.0.jsonl"), tmp_path / "runs.jsonl")
    stored = [list(record["metrics"].values()) for record in read_records(tmp_path).values()]
    runs = compare(config, tmp_path, stored=True).runs
    assert (runs[config["metrics"]].to_numpy().tolist(), fitted_methods) == (stored, [])
    with pytest.raises(InputError, match="repeat 2, is stored"):
        compare(config, tmp_path, stored=True, repeats=3)
    # The same seeds give the same tables, and this method has not changed.
    assert compare(config, tmp_path).runs["mse"].tolist() == pytest.approx(runs["mse"].tolist())
    assert "2 stored runs are run again" in caplog.text


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_runs_open_with_all_their_values(tmp_path, shared_data, release):
    directory = shared_data.parent / "released" / release
    shutil.copy(directory / "runs.jsonl", tmp_path)
    stored = {(r["repeat"], r["method"]): list(r["metrics"].values()) for r in read_records(tmp_path).values()}
    runs = compare(directory / "study.toml", tmp_path, stored=True).runs.set_index(["repeat", "method"])
    assert {index: row.tolist() for index, row in runs[["mse", "inclusion-error"]].iterrows()} == stored
