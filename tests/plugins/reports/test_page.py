import html
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

from htefs_core import wording
from htefs_core.pipeline.analyses import analyse_all
from htefs_plugins import reports
from tests.plugins.reports.studies import fit_known_graph, fit_model, make_stepped_study

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture
def render_page(tmp_path):
    def write_page(model):
        sections = analyse_all(model.result_)
        assert [section.analysis for section in sections if section.status == "failed"] == []
        reports.write_report(model.result_, sections, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write_page


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def test_the_answer_comes_first_and_every_section_has_its_pictures(render_page):
    model = fit_known_graph(*make_stepped_study())
    page = render_page(model)
    assert f"+{model.ate_:.2f}" in extract_text(page.partition("<table")[0])
    sections = re.findall(r'<section id="(\w+)">(.*?)</section>', page, flags=re.S)
    pictures = {name: body.count("<svg") for name, body in sections}
    expected = {"choice": 2, "graph": 1, "modifiers": 4, "tree": 2, "ranking": 2, "overlap": 2, "sensitivity": 1}
    assert pictures.items() >= expected.items()
    assert "drops later as post-treatment" in extract_text(page)
    assert "those ranked higher did have larger effects" in extract_text(page)
    assert "://" not in page


def test_the_page_ignores_the_users_style(render_page):
    model = fit_known_graph(*make_stepped_study(400))
    first = render_page(model)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        before = dict(matplotlib.rcParams.copy())
        assert render_page(model) == first
        assert dict(matplotlib.rcParams.copy()) == before


def test_writing_a_report_never_loads_pyplot(tmp_path):
    script = (
        "import sys; from tests.plugins.reports.studies import *;"
        "fit_known_graph(*make_stepped_study(400)).report(sys.argv[1]); assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "report.html"], check=True, cwd=ROOT)
    assert (tmp_path / "report.html").stat().st_size > 0


def test_a_failure_leaves_the_earlier_report(tmp_path, monkeypatch):
    table, outcome, treatment = make_stepped_study(30)
    (path := tmp_path / "report.html").write_text("earlier")
    model = fit_model(table[[]], outcome, treatment, recipe="all-columns")

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        model.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def fit_no_columns():
    table, outcome, treatment = make_stepped_study(300)
    return fit_model(table[[]], outcome, treatment)


def fit_tiny_study():
    return fit_model(*make_stepped_study(30), post=["later"], recipe="all-columns")


def fit_constant_effect():
    table, _, treatment = make_stepped_study(600)
    outcome = table.risk + treatment + np.random.default_rng(1).normal(size=600)
    return fit_model(table[["risk", "age"]], outcome, treatment, pre=["risk", "age"])


def fit_pure_noise():
    rng = np.random.default_rng(0)
    treatment = rng.integers(2, size=2000)
    return fit_model(rng.normal(size=(2000, 4)), treatment + rng.normal(size=2000), treatment)


def fit_binary_trial():
    table, outcome, treatment = make_stepped_study(600)
    return fit_model(table[["region"]], outcome > 3, treatment, randomized=True, recipe="all-columns")


def fit_one_event():
    table, _, treatment = make_stepped_study(200)
    return fit_model(table[["age"]], table.index == 5, treatment, recipe="all-columns")


def fit_poor_overlap():
    table, outcome, _ = make_stepped_study(600)
    treatment = table.risk + np.random.default_rng(1).normal(0, 0.2, 600) > 0
    return fit_model(table[["risk"]], outcome, treatment, recipe="all-columns")


def fit_wide_table():
    rng = np.random.default_rng(0)
    return fit_model(rng.normal(size=(150, 160)), rng.normal(size=150), np.arange(150) % 2, recipe="all-columns")


def fit_few_groups():
    table, outcome, treatment = make_stepped_study(600)
    return fit_model(table[["age"]], outcome, treatment, 1 + table.age, np.arange(600) % 12, recipe="all-columns")


def fit_many_labels():
    _, outcome, treatment = make_stepped_study(600)
    return fit_model(
        pd.DataFrame({"town": [f"town {i % 60}" for i in range(600)]}), outcome, treatment, recipe="all-columns"
    )


@pytest.mark.parametrize(
    ("study", "sentences"),
    [
        (fit_no_columns, ["No column was kept", "No usable column was dropped"]),
        (fit_tiny_study, ["takes at least 40 rows in each arm", "No graph was learned"]),
        (fit_constant_effect, ["for everyone", "None beyond what chance gives"]),
        (fit_pure_noise, ["there is no ranking to test"]),
        (fit_binary_trial, ["the same propensity score", "rules out hidden confounders"]),
        (fit_one_event, ["The outcome varies too rarely"]),
        (fit_poor_overlap, ["Only in part", "rest on extrapolation"]),
        (fit_wide_table, ["strongest of 160 are drawn", "The other 135 columns"]),
        (fit_few_groups, ["groups in each arm, and one arm has 12"]),
        (fit_many_labels, ["It varies with town"]),
    ],
)
def test_what_does_not_apply_is_said_in_words(render_page, study, sentences):
    text = extract_text(render_page(study()))
    assert [sentence for sentence in sentences if sentence not in text] == []
    assert not re.search(r"\b(nan|inf|None)\b(?! confounds| beyond)|could not be drawn", text)


def test_nothing_that_few_rows_share_is_shown(render_page):
    table, outcome, treatment = make_stepped_study(1500)
    table = table.assign(pay=np.random.default_rng(0).uniform(1000, 9000, 1500).round(2), clinic="Central")
    table.loc[:8, ["region", "clinic", "pay"]] = "Atlantis", "Hideaway", 987654.0
    outcome += treatment * (table.pay.clip(upper=9000) / 2000 + 30 * (table.index < 9))
    model = fit_model(table, outcome, treatment, recipe="all-columns", post=["later"])
    sections = analyse_all(model.result_, {"subgroups": {"by": ["region", "clinic", "pay"]}})
    written = (
        render_page(model)
        + reports.format_record(model.result_, sections)
        + reports.format_summary(model.result_, sections)
    )
    assert "pay is" in written or "`pay` is" in written
    assert not re.search("Atlantis|Hideaway|987,?654", written)
    assert not set(re.findall(r"\d+\.\d\d\b", extract_text(written).replace(",", ""))) & set(
        table.pay.map("{:.2f}".format)
    )


def test_each_arm_gets_its_own_answer_and_each_column_one_verdict(render_page):
    table, outcome, treatment = make_stepped_study(600)
    arms = np.where(treatment == 0, "none", np.where(table.index % 2, "high", "low"))
    model = fit_model(table[["age"]], outcome, arms, control="none", recipe="all-columns")
    page = render_page(model)
    assert re.findall(r'class="effect"><strong>([^<]+)', page) == [
        wording.effect(one, one.ate, signed=True) for one in model.result_.comparisons
    ]
    assert page.count('<span class="name">age</span>') == 1
    ids = re.findall(r'<section id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'<a href="#([^"]+)"', page)) <= set(ids)


def test_the_notebook_view_has_the_answer_and_every_role():
    table, outcome, treatment = make_stepped_study(300)
    model = fit_known_graph(table.rename(columns={"age": "<b>age"}), outcome, treatment)
    view = model._repr_mimebundle_()["text/html"]
    assert f"+{model.ate_:.2f}" in extract_text(view)
    assert view.count('<span class="name">') == 4
    assert view.count("<svg") == 2
    assert "<b>" not in view
