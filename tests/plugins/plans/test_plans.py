import json
import pickle
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from htefs_core import HTEFS, InputError, build
from htefs_plugins.plans.dataset import compute_checksum
from tests.plugins.tables.support import make_study, run_cli

STUDY = ["study.csv", "-t", "treatment", "-y", "outcome"]
REPEAT = ["study.csv", "--plan", "plan.toml"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("htefs_plugins.reports.write_report", lambda result, sections, path: path.write_text("page"))
    table = make_study(300).rename(columns={"mediator": "follow_up_score"})
    table = table.assign(shop=np.arange(300) % 4, weight=1 + np.arange(300) % 3 / 2)
    table.to_csv("study.csv", index=False)
    return table


def run_json(*arguments):
    run = run_cli("fit", *arguments, "--json")
    assert run.exit_code == 0, run.stderr
    return json.loads(run.stdout)


def edit_plan(pattern, replacement, path="plan.toml"):
    text, count = re.subn(pattern, replacement, Path(path).read_text(), count=1, flags=re.MULTILINE)
    assert count == 1
    Path(path).write_text(text)


def set_timing(column, timing, path="plan.toml"):
    edit_plan(rf'^{column} = {{timing = "[^"]*"', f'{column} = {{timing = "{timing}"', path)


def test_plan_repeats_a_fit_with_every_kind_of_flag(table, caplog):
    Path("codebook.csv").write_text("variable,description\ncause,Measured at baseline\n")
    flags = ["--ignore", "noise", "--categorical", "shop", "--weights", "weight", "--pre", "conf*", "--adjust", "shop"]
    flags += ["--by", "shop", "--cost", "1", "--seed", "5", "--population", "treated", "--codebook", "codebook.csv"]
    expected = run_json(*STUDY, *flags, "--out", "first")
    Path("codebook.csv").unlink()
    assert run_json("study.csv", "--plan", "first/plan.toml", "--out", "second") == expected
    for name in ("effects.csv", "subgroups.csv", "plan.toml"):
        assert Path("second", name).read_bytes() == Path("first", name).read_bytes()
    model = HTEFS.from_plan("first/plan.toml")
    for copy in (model, clone(model), pickle.loads(pickle.dumps(model))):
        copy.fit(table, table.outcome, treatment=table.treatment)
        assert [copy.ate_, *copy.ate_interval()] == pytest.approx([expected["ate"], *expected["ate_interval"]])
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_plan_from_python_repeats_on_the_command_line(table):
    features = table.drop(columns=["treatment", "outcome", "weight"]).astype({"shop": "category"})
    model = HTEFS(random_state=None, estimator={"name": "adaptive"}).fit(
        features, table.outcome, treatment=table.treatment
    )
    model.save_plan("plan.toml")
    run = run_cli("fit", *REPEAT, "--json")
    assert json.loads(run.stdout)["ate_interval"] == pytest.approx(model.ate_interval())
    assert run.stderr.splitlines()[-1] == "Left out, because the plan does not list them: 'weight'."


def test_pattern_does_not_declare_the_treatment_or_the_outcome(table):
    model = HTEFS(pre="*").fit(table, "outcome", treatment="treatment")
    model.save_plan("plan.toml")
    assert run_json(*REPEAT)["ate"] == pytest.approx(model.ate_)


def test_plan_repeats_a_fit_on_arrays(table):
    features, outcome, treatment = table.iloc[:, :5].to_numpy(), table.outcome.to_numpy(), list(table.treatment)
    model = HTEFS(post=[4], descriptions={0: "At baseline"}).fit(features, outcome, treatment=treatment)
    model.save_plan("plan.toml")
    repeated = HTEFS.from_plan("plan.toml").fit(features, outcome, treatment=treatment)
    pd.testing.assert_frame_equal(repeated.roles_, model.roles_)
    np.testing.assert_array_equal(repeated.predict(features), model.predict(features))


def test_plan_keeps_awkward_names(table):
    names = {"noise": 'a.b "c", d*', "cause": "line\nbreak\x1b", "modifier": "τ = [1] # x"}
    table.rename(columns=names).to_parquet("study.parquet")
    expected = run_json("study.parquet", *STUDY[1:], "--post", names["noise"], "--out", "out")
    assert run_json("study.parquet", "--plan", "out/plan.toml") == expected


@pytest.mark.parametrize(
    ("column", "timing", "flag"),
    [
        ("follow_up_score", "pre", "--pre"),
        ("follow_up_score", "probably pre", "--pre"),
        ("confounder", "probably post", "--post"),
        ("confounder", "ignore", "--ignore"),
        ("follow_up_score", "adjust", "--adjust"),
    ],
)
def test_edit_has_the_effect_of_its_flag(table, column, timing, flag):
    run_cli("plan", *STUDY)
    original = run_json(*REPEAT)
    set_timing(column, timing)
    expected = run_json(*STUDY, flag, column)
    assert run_json(*REPEAT) == expected
    assert expected["ate"] != pytest.approx(original["ate"], abs=0.05)
    assert HTEFS.from_plan("plan.toml").fit(table, "outcome", treatment="treatment").ate_ == pytest.approx(
        expected["ate"]
    )


def test_missing_value_codes_are_repeated_and_do_not_prevent_ignoring_a_column(table):
    table.loc[:40, ["confounder", "noise"]] = -7.0
    table.to_csv("study.csv", index=False)
    model = HTEFS(missing={"confounder": -7, "noise": -7, "cause": None}).fit(table, "outcome", treatment="treatment")
    model.save_plan("plan.toml")
    assert HTEFS.from_plan("plan.toml").missing == model.missing
    set_timing("noise", "ignore")
    flags = ["--missing", "confounder=-7", "--missing", "cause=none", "--ignore", "noise"]
    assert run_json(*REPEAT) == run_json(*STUDY, *flags)


def test_command_line_overrides_the_plan():
    run_cli("plan", *STUDY, "--pre", "follow_up_score", "--seed", 1, "--randomized", "--ignore", "noise")
    flags = ["--post", "follow*", "--seed", 0, "--pre", "noise"]
    assert run_json(*REPEAT, *flags) == run_json(*STUDY, *flags, "--randomized")


def test_doubtful_columns_come_first():
    run_cli("plan", *STUDY, "--post", "noise", "--ignore", "cause")
    lines = tomllib.loads(Path("plan.toml").read_text())["columns"]
    result = run_json(*REPEAT)
    assert list(lines)[-2:] == ["noise", "cause"]
    assert list(lines)[: len(result["questions"])] == result["questions"]
    for name, role in result["roles"].items():
        assert (lines[name]["probability"], lines[name]["reason"]) == (round(role["p_post"], 2), role["reason"])


def test_changed_data_is_reported(table):
    run_cli("plan", *STUDY)
    table.loc[7, "outcome"] += 0.001
    table.to_csv("study.csv", index=False)
    assert "do not match the plan's checksum" in run_cli("fit", *REPEAT).stderr


def test_checksum_depends_on_values_and_not_on_dtypes():
    table = pd.DataFrame({"count": [1, 2, 3], "share": [0.1, -0.0, None], "text": ["a", None, "b"]})
    expected = compute_checksum(table, {"outcome": [1, 0, 1]})
    converted = table.astype({"count": "category", "share": "Float32", "text": "category"}).iloc[:, ::-1]
    assert compute_checksum(converted, {"outcome": pd.Series([True, False, True])}) == expected
    for changed in (table.replace({"b": "c"}), table[::-1], table.rename(columns={"count": "size"})):
        assert compute_checksum(changed, {"outcome": [1, 0, 1]}) != expected


def test_edited_plan_is_backed_up_before_it_is_replaced():
    for _ in range(2):
        run_cli("fit", *STUDY, "--out", "out")
    assert not list(Path("out").glob("plan.edited*"))
    set_timing("noise", "post", "out/plan.toml")
    edited = Path("out/plan.toml").read_text()
    assert "had edits" in run_cli("fit", *STUDY, "--out", "out").stderr
    assert [path.read_text() for path in Path("out").glob("plan.edited*")] == [edited]


def test_python_object_must_be_passed_again(table):
    estimator = build("estimator", "adaptive")
    model = HTEFS(estimator=estimator).fit(table, "outcome", treatment="treatment")
    model.save_plan("plan.toml")
    with pytest.raises(InputError, match=r"from_plan\(path, estimator=...\)"):
        HTEFS.from_plan("plan.toml")
    assert (
        HTEFS.from_plan("plan.toml", estimator=estimator).fit(table, "outcome", treatment="treatment").ate_
        == model.ate_
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2", "Upgrade htefs"),
        ("[options]", "invalid at 'format_version'"),
        ("format_version = = 1", "Cannot read the plan"),
        ('format_version = 1\n[columns]\nnoise = {timing = "before"}', "invalid at 'columns.noise.timing'"),
        ('format_version = 1\n[columns]\nnoyse = {timing = "pre"}', "Did you mean 'noise'"),
        ("format_version = 1\n[options]\nrandomised = true", "Did you mean 'randomized'"),
        ('format_version = 1\n[options]\npre = ["noise"]', "Set a column's timing in [columns]"),
        ('format_version = 1\n[flags]\nout = "elsewhere"', "unknown key 'out'"),
        ('format_version = 1\n[vectors]\nweigths = "weight"', "Did you mean 'weights'"),
    ],
)
def test_invalid_plan_is_one_message(text, message):
    Path("plan.toml").write_text(text)
    run = run_cli("fit", *STUDY, "--plan", "plan.toml")
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr
