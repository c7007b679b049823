import csv

import numpy as np
import pandas as pd
import pytest
from causaldata import nhefs
from markdown_it import MarkdownIt
from statsmodels.stats.weightstats import DescrStatsW
from tableone import TableOne

from htefs_core import HTEFS, write_paper
from htefs_plugins.publication import build_paper_parts
from htefs_plugins.publication.estimates import compute_e_value
from tests.plugins.tables.support import run_cli

COVARIATES = ["age", "wt71", "cholesterol", "sex", "race", "education"]


@pytest.fixture(scope="module")
def table():
    table = nhefs.load_pandas().data[[*COVARIATES, "qsmk", "wt82_71", "death", "wt82"]].astype(float)
    return table.assign(education="level " + table.education.astype(int).astype(str))


def fit_study(table, outcome="death", options=None, **arguments):
    options = {"pre": COVARIATES, "adjust": COVARIATES, "post": "wt82"} | (options or {})
    covariates = table[[*COVARIATES, "wt82"]]
    return HTEFS(**options).fit(covariates, table[outcome], **{"treatment": table.qsmk.astype(int)} | arguments)


def get_methods(model):
    return " ".join(build_paper_parts(model.result_)["methods"].sentences)


def test_table_one_agrees_with_tableone(table):
    ours = build_paper_parts(fit_study(table).result_)["table1"].table
    dummies = pd.get_dummies(table.education, dtype=int)
    data, binary = table.join(dummies).astype({"qsmk": int, "sex": int, "race": int}), ["sex", "race", *dummies]
    options = {"groupby": "qsmk", "smd": True, "decimals": 1, "overall": False}
    reference = TableOne(data, [*COVARIATES[:3], *binary], binary, **options)
    assert list(ours.column.unique()) == COVARIATES
    for column, statistic, *cells, smd, _ in ours[ours.statistic != "(missing)"].itertuples(index=False):
        name = statistic if column == "education" else column
        label = (f"{name}, n (%)", "1") if name in binary else (f"{name}, mean (SD)", "")
        assert [cell.replace("%", "").replace(",", "") for cell in cells] == list(
            reference.tableone.loc[label].iloc[1:3]
        )
        expected = float(reference.tableone.loc[label[0]].iloc[0, -1])  # For a binary column it has no sign.
        assert (abs(smd) if name in binary else smd) == pytest.approx(expected, abs=6e-4)


def test_weighted_smd_uses_the_propensity_scores_in_the_effects_file(table, tmp_path):
    table[[*COVARIATES, "qsmk", "death"]].assign(qsmk=table.qsmk.mask(table.index < 3)).to_csv(
        tmp_path / "a.csv", index=False
    )
    run_cli("fit", tmp_path / "a.csv", "-t", "qsmk", "-y", "death", "--adjust", "*", "--out", tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/effects.csv")
    assert list(rows.index[rows.fitted_propensity.isna()]) == [0, 1, 2]
    control, treated = rows[rows.qsmk == 0], rows[rows.qsmk == 1]
    difference = DescrStatsW(treated.age, 1 / treated.fitted_propensity).mean
    difference -= DescrStatsW(control.age, 1 / (1 - control.fitted_propensity)).mean
    expected = difference / np.sqrt((treated.age.var() + control.age.var()) / 2)
    assert pd.read_csv(tmp_path / "out/paper/table1.csv").weighted_smd[0] == pytest.approx(expected, abs=1e-3)


def test_e_values(table):
    # VanderWeele and Ding (2017): 3.9 gives 7.26, and 0.8 gives 1.81.
    assert [compute_e_value(ratio) for ratio in (3.9, 0.8, 1)] == pytest.approx([7.26, 1.81, 1], abs=0.005)
    row = build_paper_parts(fit_study(table).result_)["estimates"].table.iloc[0]
    assert (row.e_value, row.interval_e_value) == (compute_e_value(row.risk_ratio), 1)
    complete = table.dropna(subset="wt82_71")
    row = build_paper_parts(fit_study(complete, "wt82_71").result_)["estimates"].table.iloc[0]
    expected = [compute_e_value(np.exp(0.91 * effect / complete.wt82_71.std())) for effect in (row.effect, row.low)]
    assert [row.e_value, row.interval_e_value] == pytest.approx(expected)


def test_flow_accounts_for_every_row(table):
    model = fit_study(table, "wt82_71", treatment=table.qsmk.mask(table.index < 5))
    analysed = table[5:].dropna(subset="wt82_71")
    expected = [1629, 5, 1624 - len(analysed), len(analysed), *analysed.qsmk.value_counts()]
    assert list(build_paper_parts(model.result_)["flow"].table.rows[:6]) == expected


@pytest.mark.parametrize(
    ("arguments", "expected", "unexpected"),
    [
        (
            {},
            ["(ATE)", "AIPW", "robust scores", "10 folds", "ridge logistic", "unmeasured", "`cholesterol` were marked"],
            ["response"],
        ),
        ({"outcome": "wt82_71", "options": {"population": "treated"}}, ["(ATT)", "1,566 rows", "response"], []),
        ({"options": {"randomized": True}, "propensity": 0.26}, ["known by design"], ["unmeasured", "logistic"]),
        ({"options": {"outcome_model": "forest"}}, ["outcome model was the model `forest`"], ["10 folds"]),
        ({"options": {"estimator": "t-learner"}}, ["that of the estimator `t-learner`", "estimator's own"], ["AIPW"]),
    ],
)
def test_methods_describe_this_fit(table, arguments, expected, unexpected):
    text = get_methods(fit_study(table, **arguments))
    assert [phrase for phrase in [*expected, *unexpected] if phrase in text] == expected, text


def test_dose_has_one_column_and_no_love_plot(table):
    model = HTEFS(pre="*").fit(table[["age", "sex"]], table.death, treatment=table.wt71)
    table_one = build_paper_parts(model.result_)["table1"]
    assert (list(table_one.table)[2:], table_one.pictures) == (["All rows (n = 1,629)"], ())
    assert "average derivative" in get_methods(model)


def test_labels_stay_text_and_rare_ones_are_masked(table, tmp_path):
    name, levels = "=a|b_c", ["<b>*x*</b> [y](z) `w`", r"\input{file} 5% & $a$", "two\nlines"]
    labels = pd.Series(np.resize(levels, len(table))).mask(table.index < 4, "Jane Doe")
    covariates = pd.DataFrame({name: labels, "age": table.age})
    write_paper(HTEFS(adjust=[name, "age"]).fit(covariates, table.death, treatment=table.qsmk), tmp_path)
    files = {path.name: path.read_text("utf-8-sig") for path in tmp_path.iterdir() if path.suffix != ".pdf"}
    assert not any("Jane" in text for text in files.values())
    assert (tmp_path / "love_plot.pdf").read_bytes().startswith(b"%PDF")
    assert list(csv.reader(files["table1.csv"].splitlines(keepends=True)))[1][0] == f"'{name}"
    tokens = [child for token in MarkdownIt("js-default").parse(files["table1.md"]) for child in token.children or ()]
    assert {token.type for token in tokens} == {"text"}
    assert {name, *levels[:2], "two lines", "(other levels)"} <= {token.content for token in tokens}
    assert r"\textbackslash{}input\{file\} 5\% \& \$a\$" in files["table1.tex"]
