"""One finding, three renderings, whoever wrote the analysis and whatever becomes of it."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

from htefs_core import Finding, InputError, NotApplicable, Picture, PluginError, register
from htefs_core.pipeline.analyses import analyse, analyse_all
from htefs_core.plugin_api import registry
from htefs_plugins import reports
from htefs_plugins.reports.cells import format_cells
from tests.plugins.reports.studies import fit_all_columns, fit_model, make_stepped_study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(scope="module")
def result():
    return fit_all_columns(*make_stepped_study(600), post=["later"])


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "registered", {})


@pytest.fixture
def block_analyses(monkeypatch):
    """With none of the shipped analyses."""
    monkeypatch.setenv("HTEFS_BLOCK", ",".join(f"analysis.{name}" for name in registry.installed("analysis")))


@pytest.fixture
def render_outputs(result, tmp_path):
    def render_all(parameters=None):
        sections = analyse_all(result, parameters)
        reports.write_report(result, sections, tmp_path / "report.html")
        page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
        return (
            " ".join(reports.format_summary(result, sections).split()),
            json.loads(reports.format_record(result, sections)),
            page,
        )

    return render_all


def test_a_third_partys_analysis_appears_in_all_three(block_analyses, render_outputs):
    @register("analysis", "doubling")
    def double_effect(result):
        table = pd.DataFrame({"twice": [2 * result.ate, np.nan]}, pd.Index(["all", "none"], name="rows"))
        picture = Picture(lambda ax: ax.set_title("A title"), "A caption.")
        return Finding(
            "What is twice the effect?", "Twice as much", ["So it is."], table, {"n": np.int64(2)}, [picture]
        )

    text, record, page = render_outputs()
    assert "What is twice the effect? Twice as much." in text
    (finding,) = record["findings"]
    assert finding["table"] == [{"rows": "all", "twice": 2 * record["ate"]}, {"rows": "none", "twice": None}]
    assert (finding["analysis"], finding["numbers"]) == ("doubling", {"n": 2})
    for part in ("Twice as much", "So it is.", "A title", "A caption.", f">{2 * record['ate']:.2f}</td>"):
        assert part in page


def test_without_any_analysis_the_answer_still_stands(block_analyses, render_outputs, result):
    text, record, page = render_outputs()
    assert f"+{result.ate:.2f}" in text
    assert f"+{result.ate:.2f}" in page
    assert (record["ate"], record["all_columns_ate"], record["roles"]["later"]["shift"]) == (result.ate, None, None)


def test_blocking_the_scorer_and_the_causal_tree_changes_nothing(render_outputs, monkeypatch):
    monkeypatch.setenv("HTEFS_BLOCK", "scorer.tau-risk,estimator.causal-tree,estimator.t-learner")
    statuses = {finding["analysis"]: finding["status"] for finding in render_outputs()[1]["findings"]}
    assert "failed" not in statuses.values()
    assert {statuses[name] for name in ("tree", "ranking", "overlap", "sensitivity")} == {"ok"}


def test_a_crash_costs_only_its_own_section_and_leaks_no_cell(block_analyses, render_outputs, caplog):
    register("analysis", "crashing")(lambda result: float("ann@example.com"))
    register("analysis", "wrong-type")(lambda result: "no finding")
    register("analysis", "wrong-table")(lambda result: Finding("Q?", "A", table=[1, 2]))
    register("analysis", "bad-picture")(lambda result: Finding("Q?", "A", pictures=[Picture(lambda ax: 1 / 0, "")]))
    text, record, page = render_outputs()
    assert [finding["status"] for finding in record["findings"]] == ["ok", "failed", "failed", "failed"]
    assert "`crashing`: Failed. It raised ValueError" in text
    assert "This picture could not be drawn." in page
    assert "ann@example.com" in caplog.text
    assert "ann@example.com" not in text + str(record) + page


def test_what_does_not_apply_is_shown_only_to_one_who_asked(block_analyses, render_outputs):
    @register("analysis", "shy")
    def raise_not_applicable(result, level=0):
        raise NotApplicable("There is nothing to say.")

    assert "nothing to say" not in render_outputs()[0]
    assert "nothing to say" in render_outputs({"shy": {"level": 1}})[0]
    assert render_outputs()[1]["findings"][0]["status"] == "not applicable"


def test_a_mistake_in_what_the_user_asked_for_reaches_the_user(result):
    with pytest.raises(InputError, match="'later', which follows the treatment"):
        analyse_all(result, {"subgroups": {"by": ["later"]}})
    with pytest.raises(PluginError, match="has no parameter 'bye'"):
        analyse_all(result, {"subgroups": {"bye": ["age"]}})
    with pytest.raises(PluginError, match="no analysis called 'subgroup'"):
        analyse_all(result, {"subgroup": {"by": ["age"]}})


def test_the_decision_opens_the_page_and_ends_the_summary(render_outputs):
    text, record, page = render_outputs({"policy": {"cost": 2.5}})
    verdict = next(finding["verdict"] for finding in record["findings"] if finding["analysis"] == "policy")
    assert text.index("For whom?") < text.index("vary with?") < text.index(verdict)
    opening = re.sub("</?code>", "`", page.partition('class="answer"')[0])
    assert verdict in opening


def test_result_json_keeps_every_key_of_version_1(render_outputs):
    record = render_outputs()[1]
    general = {"format_version", "htefs_version", "treatment", "outcome", "control", "recipe", "seed", "options"}
    own = {"treated", "ate", "ate_interval", "population", "all_columns_ate", "rows", "features", "modifiers", "notes"}
    assert record.keys() >= {*general, *own, "plugins", "roles", "open_questions", "questions", "findings"}
    assert record["roles"]["later"].keys() >= {"role", "kept", "modifier", "reason", "gaps", "shift", "p_post"}
    assert record["roles"]["later"]["shift"] < -1 < 0 < record["all_columns_ate"]


def test_a_table_reads_as_intervals_p_values_and_groups():
    table = pd.DataFrame(
        {
            "column": ["sex", "sex", "site"],
            "level": ["f", "m", "a"],
            "rows": [1200, 30, 3],
            "share": [0.97, 0.024, 0.0024],
            "effect": [1234.5, -20.0, np.nan],
            "low": [1000.0, -900.0, np.nan],
            "high": [1469.0, 860.0, np.nan],
            "p_interaction": [0.0004, 0.0004, np.nan],
        }
    )
    cells = format_cells(Finding("", "", table=table))
    assert cells.header == ["Column", "Level", "Rows", "Share", "Effect", "95% interval", "p (interaction)"]
    assert cells.rows == [
        ["sex", "f", "1,200", "97.0%", "1,234", "1,000 to 1,469", "< 0.001"],
        ["", "m", "30", "2.4%", "-20", "-900 to 860", ""],
        ["site", "a", "3", "0.24%", "", "", ""],
    ]
    assert format_cells(Finding("", "", table=table, headings={"rows": "Patients"})).header == ["Patients"]
    assert format_cells(Finding("", "", table=table, headings={})) is None


def test_finding_of_a_model_renders_in_a_notebook():
    table, outcome, treatment = make_stepped_study(600)
    model = fit_model(table.rename(columns={"region": "<i>"}), outcome, treatment, post=["later"])
    page = analyse(model, {"name": "subgroups", "by": ["<i>"]})._repr_html_()
    assert all(part in page for part in ("<svg", "<table", "&lt;i&gt;"))
    assert "<i>" not in page


def test_contributions_and_base_value_sum_to_the_effect():
    table, outcome, treatment = make_stepped_study(600)
    model = fit_model(table, outcome, treatment, post=["later"])
    explained = model.explain(table, with_base=True)
    np.testing.assert_allclose(explained.sum(axis=1), model.predict(table))
    assert explained["(base value)"].median() == pytest.approx(model.estimate_.effects.reference)
    pd.testing.assert_frame_equal(explained.iloc[:, 1:], model.explain(table))
