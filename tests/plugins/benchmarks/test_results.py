import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata, sem

from htefs_core import compare, register
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.benchmarks.figures import find_indistinct_groups
from htefs_plugins.benchmarks.outputs import write_outputs
from htefs_plugins.benchmarks.results import Results
from htefs_plugins.benchmarks.summary_tables import build_metric_tables
from htefs_plugins.benchmarks.tables import build_ranking_table, build_setting_tables
from tests.plugins.benchmarks.toys import make_config, make_constant_method


def make_results(errors, labels="abc", settings=lambda repeat: {}):
    """A study whose mse in each repeat is given, with None for a failure."""
    plan = read_study(
        make_config(*(make_constant_method(value=i) | {"label": x} for i, x in enumerate(labels)), repeats=len(errors))
    )
    records = {}
    for draw, row in zip(plan.iterate_draws(), errors, strict=True):
        for method, error in zip(plan.methods, row, strict=True):
            finished = {"status": "ok", "error": "", "time": 0.5, "metrics": {plan.metrics[0].key: error}}
            finished["settings"] = settings(draw.repeat)
            records[draw.get_run_key(method)] = (
                {"status": "failed", "error": "<i>no</i>"} if error is None else finished
            )
    return Results.from_records(plan, records)


def test_ties_share_their_ranks_and_failures_come_last():
    results = make_results([[0.1 + 0.2, 0.3, 0.1], [None, 9.0, None], [None, None, None]])
    assert results.runs["rank"].head(6).tolist() == [2.5, 2.5, 1, 2.5, 1, 2.5]
    assert results.ranked_draw_count == 2
    assert results.ranking[["rank", "failures"]].to_dict("list") == {"rank": [1.75, 1.75, 2.5], "failures": [1, 2, 2]}


def test_mean_ranks_agree_with_scipy_overall_and_by_setting():
    errors = np.random.default_rng(0).integers(4, size=(30, 3)).astype(float)
    results = make_results(errors.tolist(), settings=lambda repeat: {"odd": repeat % 2 == 1, "seed": 7})
    ranks = rankdata(errors, axis=1)
    assert results.ranking["rank"][list("abc")].tolist() == pytest.approx(ranks.mean(axis=0))
    (table,) = build_setting_tables(results)
    assert table.header == ["method", "false", "true"]
    assert ["a", f"{ranks[::2, 0].mean():.2f}", f"{ranks[1::2, 0].mean():.2f}"] in table.rows
    assert table.rows[-1] == ["(tables)", "15", "15"]
    assert (results.runs["dataset seed"] == 7).all()


def test_a_bar_joins_each_longest_run_of_methods_that_do_not_differ():
    ranks = np.array([1.0, 1.5, 2.2, 4.0, 6.0, 6.1])
    assert find_indistinct_groups(np.abs(ranks[:, None] - ranks) >= 1) == [(0, 1), (1, 2), (4, 5)]


def test_differences_are_in_the_order_of_the_ranking(tmp_path):
    results = make_results([[3.0, 1.0, 2.0], [3.0, 2.0, 1.0], [3.0, 1.0, 2.0]] * 5)
    assert list(results.ranking.index) == ["b", "c", "a"]
    assert results.differences.differ[0].tolist() == [False, False, True]
    write_outputs(results, tmp_path)
    assert "cannot tell it from the next one" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_labels_stay_text_in_every_output(tmp_path):
    labels = ["=1+1", "<script>alert(1)</script>", r"a|b_$\frac$ 5%"]
    write_outputs(
        make_results([[1.0, 2.0, 3.0], [1.0, None, 3.0]], labels, lambda n: {"size": [5, "many"][n]}), tmp_path
    )
    assert pd.read_csv(tmp_path / "results.csv")["size"].unique().tolist() == ["5", "many"]
    assert pd.read_csv(tmp_path / "results.csv")["method"][0] == "'=1+1"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<i>" not in page
    assert page.count("<svg") == 3
    assert r"| a\|b\_\$\\frac\$ 5% | 2.50 | 3 |" in (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert r"a\textbar{}b\_\$\textbackslash{}frac\$ 5\% & 2.50" in (tmp_path / "tables.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize("errors", [[[None, None]], [[0.0, 0.0]], [[1.0]], [[None, 1.0]]])
def test_a_study_with_little_to_show_still_has_a_report(tmp_path, errors):
    results = make_results(errors, "ab"[: len(errors[0])])
    write_outputs(results, tmp_path)
    assert build_ranking_table(results).note.split(";")[0] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_metric_tables_have_standard_errors_the_best_in_bold_and_paired_differences():
    errors = np.random.default_rng(0).normal([3, 1, 2], 0.1, (20, 3)) + np.arange(20)[:, None]
    results = make_results(errors.tolist())
    means, differences = build_metric_tables(results)
    assert means.rows[0] == ["b", f"{errors[:, 1].mean():.1f} ± {sem(errors[:, 1]):.1f}"]
    assert means.bold_cells == {(0, 1)}
    assert f"| b | **{means.rows[0][1]}** |" in means.to_markdown()
    assert r"b & {\bfseries\boldmath 10.5 $\pm$ 1.3} \\" in means.to_latex()
    paired = errors[:, 1] - errors[:, 0]
    assert differences.title == "mse: paired difference from a"
    assert differences.rows[0] == ["b", f"−{-paired.mean():.3f} ± {sem(paired):.3f}"]


def test_a_mean_that_omits_failed_runs_shows_its_count_and_is_not_bold():
    means, differences = build_metric_tables(make_results([[1.0, 2.0], [None, 8.0], [1.5, 2.0]], "ab"))
    assert means.rows == [["a", "1.25 ± 0.25 (n=2)"], ["b", "4.0 ± 2.0"]]
    assert means.bold_cells == {(1, 1)}
    assert differences.rows == [["b", "+0.75 ± 0.25 (n=2)"]]


def test_only_unitless_metrics_are_pooled_over_datasets(tmp_path, fitted_methods):
    datasets = [{"name": "toy", "rows": [100, 200]}]
    config = make_config(make_constant_method(value=[1, 2]), datasets=datasets, metrics=["mse", "mse:relative=true"])
    results = compare(config, tmp_path)
    assert build_ranking_table(results).header == [
        "method",
        "rank",
        "mse:relative=true",
        "mse:relative=true rank",
        "seconds",
        "failed",
    ]
    assert next(build_metric_tables(results)).header == ["method", "toy (rows=100) (n=2)", "toy (rows=200) (n=2)"]
    expected = results.runs.groupby(["dataset", "method"])["mse"].mean()
    assert results.summary["mean"]["mse"].sort_index().tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(("recipe", "uses_timing_sources"), [("auto", True), ("paper", False)])
def test_outputs_name_the_timing_sources_that_took_part(tmp_path, fitted_methods, recipe, uses_timing_sources):
    register("timing", "my-source")(lambda problem, columns: {})
    write_outputs(compare(make_config({"recipe": recipe}, repeats=1), tmp_path), tmp_path)
    for name in ("tables.md", "tables.tex", "report.html"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert ("my-source" in text) == uses_timing_sources
        assert "nemenyi" in text
