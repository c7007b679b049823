import csv
import io
import json
import logging
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from htefs_core import HTEFS
from htefs_plugins.commands import progress
from tests.plugins.tables.support import make_study, run_cli

STUDY = ["fit", "study.csv", "-t", "treatment", "-y", "outcome"]
PLAIN = [*STUDY, "--recipe", "all-columns"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_study(300)
    table.to_csv("study.csv", index=False)
    return table


@pytest.fixture
def stub_report(monkeypatch):
    monkeypatch.setattr("htefs_plugins.reports.write_report", lambda result, sections, path: path.write_text("page"))


def test_out_holds_the_report_the_result_and_every_row(table, tmp_path):
    table.loc[3, "outcome"] = np.nan
    table.to_csv("study.csv", index=False)
    run = run_cli(*STUDY, "--out", "out", "--seed", 3, "--post", "mediator")
    assert "Wrote report.html, result.json, effects.csv, paper/, model.htefs and plan.toml in out" in run.stdout
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 6

    model = HTEFS(post="mediator", random_state=3).fit(table.iloc[:, :5], table.outcome, treatment=table.treatment)
    effects = pd.read_csv("out/effects.csv")
    pd.testing.assert_frame_equal(effects[table.columns], table)
    np.testing.assert_allclose(effects.effect, model.predict(table))
    np.testing.assert_allclose(effects[["effect_low", "effect_high"]].T, model.predict_interval(table))
    assert effects.index[effects.used_in_fit == 0].tolist() == [3]

    result = json.loads((tmp_path / "out/result.json").read_text())
    assert (result["format_version"], result["recipe"], result["seed"]) == (1, "auto", 3)
    assert [result["ate"], *result["ate_interval"]] == pytest.approx([model.ate_, *model.ate_interval()])
    assert (result["features"], result["modifiers"]) == (model.features_, model.modifiers_)
    assert result["roles"]["mediator"]["role"] == "post-treatment"
    assert {"recipe", "stage", "estimator"} <= {plugin["kind"] for plugin in result["plugins"] if plugin["version"]}


def test_names_and_values_stay_text(table, stub_report):
    remarks = ["=1+1", "@SUM(A1)", "-cmd", "+1", "Zoë"]
    table.assign(**{"=evil()": remarks * 60, "effect": table.noise, "[red]x": 1, "code": "007"}).to_csv(
        "study.csv", index=False
    )
    assert "[red]x" in run_cli(*PLAIN, "--out", "out").stdout
    with open("out/effects.csv", encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert [row["'=evil()"] for row in rows[:5]] == ["'=1+1", "'@SUM(A1)", "'-cmd", "+1", "Zoë"]
    assert (float(rows[0]["input_effect"]), rows[0]["code"]) == (table.noise[0], "007")


def test_new_rows_go_to_standard_output_or_output_directory(table, stub_report):
    table.iloc[:4, :4].to_csv("new.csv", index=False)
    run = run_cli(*PLAIN, "--post", "mediator", "--predict", "new.csv")
    printed = pd.read_csv(io.StringIO(run.stdout))
    assert "95% interval" in run.stderr
    run_cli(*PLAIN, "--post", "mediator", "--predict", "new.csv", "--out", "out")
    pd.testing.assert_frame_equal(pd.read_csv("out/predictions.csv"), printed)
    np.testing.assert_allclose(printed.effect, pd.read_csv("out/effects.csv").effect[:4])


def test_each_arm_has_its_own_columns_of_effects(table, stub_report):
    table.assign(treatment=np.arange(300) % 3).to_csv("study.csv", index=False)
    run = run_cli(*PLAIN, "--control", 0, "--out", "out")
    assert "Average effect of each arm on outcome, against treatment = 0" in run.stdout
    effects = pd.read_csv("out/effects.csv")
    assert effects[["effect[1]", "effect[2]"]].notna().all(axis=None)
    np.testing.assert_allclose(effects[["fitted_propensity[1]", "fitted_propensity[2]"]].mean(), 1 / 3, atol=0.02)
    assert effects["used_in_fit[2]"][:3].tolist() == [1, 0, 1]


def test_parses_comma_separated_columns(table):
    table.assign(**{"cost, net": table.noise**2, "shop": np.arange(300) % 3}).to_csv("study.csv", index=False)
    flags = ["--ignore", "noise, Cause", "--ignore", "cost, net", "--categorical", "shop", "--json"]
    assert list(json.loads(run_cli(*PLAIN, *flags).stdout)["roles"]) == ["confounder", "modifier", "mediator", "shop"]
    table.assign(**{"cost, net": 1, "shop": 9}).to_csv("new.csv", index=False)
    run = run_cli(*PLAIN, *flags, "--predict", "new.csv")
    assert "never saw is in 300 rows (300 in `shop`)" in run.stderr
    assert json.loads(run.stdout)["predictions"][0]["fallback"] == 1


def test_patterns_only_and_adjust():
    roles = json.loads(
        run_cli(*STUDY, "--only", "m*", "--adjust", "noise", "--post", "m*", "--pre", "modifier", "--json").stdout
    )["roles"]
    assert {name: row["kept"] for name, row in roles.items()} == {"modifier": True, "noise": True, "mediator": False}


def test_codebook_dates_column_with_uninformative_name(table, tmp_path):
    table.rename(columns={"noise": "v7"}).to_csv("study.csv", index=False)
    (tmp_path / "book.csv").write_text("variable,description\nV7,Blood pressure at the 12-month follow-up visit\n")
    roles = json.loads(run_cli(*STUDY, "--codebook", "book.csv", "--json").stdout)["roles"]
    assert roles["v7"]["p_post"] > 0.5
    (tmp_path / "book.csv").write_text("variable,description\nage,Age in years\n")
    assert "describes none of the table's columns" in run_cli(*STUDY, "--codebook", "book.csv").stderr


def test_writes_subgroups_and_policy(table, tmp_path):
    flags = ["--post", "mediator", "--by", "modifier", "--cost", 2, "--budget", "30%", "--parquet", "--out", "out"]
    assert run_cli(*STUDY, *flags).exit_code == 0
    model = HTEFS(post="mediator").fit(table.iloc[:, :5], table.outcome, treatment=table.treatment)
    np.testing.assert_allclose(pd.read_csv("out/subgroups.csv").effect, model.subgroups("modifier").effect)
    assert (tmp_path / "out/subgroups.pdf").read_bytes().startswith(b"%PDF")
    recommended = pd.read_parquet("out/effects.parquet").recommended.astype(int)
    assert recommended.tolist() == model.policy(2, 0.3).assign(table).tolist()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weights", "noyse"], "Did you mean 'noise'?"),
        (["--weights", "treatment"], "given to both --treatment and --weights"),
        (["-t", "cause"], "takes one column, but was given 'treatment', 'cause'"),
        (["--pre", "cause", "--ignore", "cause"], "given to both --pre and --ignore"),
        (["--recipe", "papr"], "Did you mean 'paper'?"),
        (["--predict", "absent.csv"], "There is no file absent.csv"),
        (["--out", "study.csv/results"], "study.csv is a file"),
        (["--budget", "some"], "--budget needs a number"),
        (["--by", "mediator", "--post", "mediator"], "mediator"),
        (["--only", "z*"], "No column matches the pattern"),
        (["--sheet", "one"], "not a workbook"),
    ],
)
def test_invalid_flag_exits_with_one_message(flags, message):
    run = run_cli(*STUDY, *flags)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


@pytest.mark.parametrize("flag", ["--budget=5000", "--budget=120%", "--budget=-0.1", "--budget=nan"])
def test_refuses_invalid_budget_before_fitting(flag, monkeypatch):
    monkeypatch.setattr("htefs_plugins.commands.fit_job.fit_with_options", lambda *_: pytest.fail("The fit ran."))
    run = run_cli(*STUDY, flag)
    assert run.exit_code == 2
    assert "budget" in run.stderr


def test_refit_deletes_only_unmodified_files_of_previous_fit(table, tmp_path, stub_report):
    def list_files():
        return {path.name for path in (tmp_path / "out").glob("[!.]*")}

    table.head(4).to_csv("new.csv", index=False)
    flags = [*STUDY, "--post", "mediator", "--out", "out"]
    run_cli(*flags, "--by", "modifier", "--predict", "new.csv")
    assert {"predictions.csv", "effects.csv", "subgroups.csv", "subgroups.pdf", "subgroups.png"} <= list_files()
    user_files = {"subgroups.png": "annotated", "predictions.parquet": "another model", "subgroups.R": "script"}
    for name, text in user_files.items():
        (tmp_path / "out" / name).write_text(text)
    run = run_cli(*flags, "--parquet")
    written = {"report.html", "result.json", "plan.toml", "model.htefs", "effects.parquet", "paper"}
    assert list_files() == {*written, *user_files}
    assert {name: (tmp_path / "out" / name).read_text() for name in user_files} == user_files
    assert "subgroups.png is not a result of this fit" in run.stderr


def test_the_input_is_never_replaced(tmp_path):
    before = (tmp_path / "study.csv").rename("effects.csv").read_bytes()
    run = run_cli("fit", "effects.csv", *STUDY[2:], "--out", tmp_path)
    assert (run.exit_code, (tmp_path / "effects.csv").read_bytes()) == (2, before)
    assert "would replace the input" in run.stderr


def test_interrupt_preserves_previous_output(tmp_path, monkeypatch, stub_report):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def read_files():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}

    run_cli(*PLAIN, "--out", "out")
    before = read_files()
    monkeypatch.setattr("htefs_plugins.tables.writers.predictions.write_csv", raise_interrupt)
    run = run_cli(*PLAIN, "--out", "out", "--post", "mediator")
    assert (run.exit_code, run.stdout, read_files()) == (130, "", before)
    assert run.stderr.endswith("Stopped.\n")


def test_progress_of_long_work_goes_to_standard_error(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    run = run_cli(*PLAIN, "--json")
    assert run.stderr.startswith("Reading study.csv\nEstimating the effect")
    assert json.loads(run.stdout)["control"] == 0


def test_repeated_progress_message_is_printed_once(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    with progress.progress():
        for step in ["Compiling", "Compiling", "Fitting", "Compiling"]:
            logging.getLogger("htefs").info(step)
    assert capsys.readouterr().err.split() == ["Compiling", "Fitting"]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_only_column_names_are_escaped_in_legacy_encodings(table, encoding):
    table.rename(columns={"mediator": "τ"}).to_csv("study.csv", index=False)
    command = [sys.executable, "-c", "from htefs_plugins.commands import main; main()", *STUDY, "--post", "τ"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": encoding}).decode("ascii")
    assert r"\u03c4" in printed
    assert "\\" not in printed.replace(r"\u03c4", "")


def test_help_imports_no_numerical_library():
    code = "import sys; sys.modules['numpy'] = None; from htefs_plugins.commands import main; main(['fit', '--help'])"
    assert "--treatment" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(
    "limit_code",
    [
        "set_limit(2**29)",
        # Enough for the table, but not for the compiler.
        "import htefs_plugins.commands.fit_job, scipy.linalg, sklearn.base, lightgbm, mmap; "
        "allocation = mmap.mmap(-1, 2**30); "
        "set_limit(int(open('/proc/self/statm').read().split()[0]) * mmap.PAGESIZE + 300 * 2**20)",
    ],
    ids=["tiny", "no room for LLVM"],
)
def test_memory_limit_exits_with_one_message(limit_code):
    setup = "import resource; set_limit = lambda size: resource.setrlimit(resource.RLIMIT_AS, (size, size))"
    code = f"{setup}; {limit_code}; from htefs_plugins.commands import main; main()"
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", code, *STUDY, "--recipe", "paper"]
    run = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith("Error: Out of memory")


def test_record_names_options_without_their_parameters(table, tmp_path):
    model = HTEFS(outcome_model=Ridge(solver="lsqr"), study="A study", missing={"noise": -9}, blank_outcome=0)
    model.fit(table, "outcome", treatment="treatment").report(tmp_path / "result.json")
    options = json.loads((tmp_path / "result.json").read_text())["options"]
    expected = {"outcome_model": "Ridge", "study": "A study", "missing": {"noise": ["-9"]}, "language_model": None}
    assert {name: options[name] for name in expected} == expected
