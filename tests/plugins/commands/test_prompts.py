import json
import shlex

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from click.testing import CliRunner

from htefs_core import HTEFS, Evidence, register
from htefs_plugins.commands import main, prompts

FIT = ["fit", "study.csv", "-t", "treatment", "-y", "outcome", "--pre", "age", "--timing", "undecided", "--json"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, clean_registry):
    """`it's v2` moves the estimate, and the only source leaves its timing in doubt."""
    monkeypatch.chdir(tmp_path)
    register("timing", "undecided")(lambda problem, columns: dict.fromkeys(columns, Evidence(1.5)))
    rng = np.random.default_rng(0)
    age, noise = rng.normal(size=(2, 400))
    treatment = (rng.random(400) < 1 / (1 + np.exp(-age))) * 1
    unclear = 0.8 * treatment + noise
    outcome = treatment + age + unclear + rng.normal(size=400)
    table = pd.DataFrame({"age": age, "it's v2": unclear, "treatment": treatment, "outcome": outcome})
    table.to_csv("study.csv", index=False)
    return table


def run_fit(*flags, answers=""):
    run = CliRunner().invoke(main, [*FIT, *flags], input=answers)
    assert run.exit_code == 0, run.output
    return json.loads(run.stdout[run.stdout.index("{") :]), run.stderr


@pytest.mark.parametrize("answers", ["y\n", "1\ny\n", "\n0\n1 huh\n?1\n1\nY\n"])
def test_answers_equal_the_printed_flags_and_go_into_the_plan(answers, monkeypatch):
    monkeypatch.setattr("htefs_plugins.reports.write_report", lambda result, sections, path: path.write_text("page"))
    is_guessed_post = run_fit()[0]["roles"]["it's v2"]["p_post"] >= 0.5
    result, stderr = run_fit("--ask", "--out", "out", answers=answers)
    assert result["roles"]["it's v2"]["p_post"] == (is_guessed_post != (answers == "1\ny\n"))
    flags = shlex.split(stderr.partition("To repeat this result, add: ")[2].splitlines()[0])
    assert run_fit(*flags)[0] == result
    assert run_fit("--plan", "out/plan.toml")[0] == result


def test_skipped_checklist_leaves_the_wide_interval():
    result, stderr = run_fit("--ask", answers="1\ns\n")
    assert result == run_fit()[0]
    assert result["open_questions"]
    assert "To repeat" not in stderr


def test_interrupted_checklist_confirms_nothing():
    run = CliRunner().invoke(main, [*FIT, "--ask"], input="\n")
    assert (run.exit_code, "{" in run.stdout) == (130, False)


def test_unknown_column_stays_undeclared():
    result, _ = run_fit("--ask", answers="?1\ny\n")
    assert 0 < result["roles"]["it's v2"]["p_post"] < 1


@pytest.mark.parametrize(
    ("is_terminal", "flags", "should_ask"),
    [
        (True, [], True),
        (False, [], False),
        (True, ["--no-ask"], False),
        (True, ["--plan", "plan.toml"], False),
        (True, ["--post", "it's v2"], False),
    ],
)
def test_asks_by_default_only_on_a_terminal_when_timing_matters(monkeypatch, is_terminal, flags, should_ask):
    CliRunner().invoke(main, ["plan", *FIT[1:-1]])
    monkeypatch.setattr(prompts, "is_interactive", lambda: is_terminal)
    assert ("depends on when" in run_fit(*flags, answers="s\n")[1]) == should_ask


def test_item_holds_the_family_members_with_the_same_guess(table):
    table = table.assign(**dict(zip("abc", np.random.default_rng(1).normal(size=(3, 400)), strict=True)))
    result = HTEFS(pre="c").fit(table, "outcome", treatment="treatment").result_
    age, a, b, c = map({column.label: node for node, column in result.problem.columns.items()}.get, ["age", *"abc"])
    p_post = {age: 0.3, a: 0.6, b: 0.7, c: 0.7}
    selection = evolve(result.selection, families=((age, a, b, c),), questions=(b, a), readings=(), p_post=p_post)
    items = prompts.build_checklist(evolve(result, selection=selection))
    assert [(item.labels, item.timing) for item in items] == [(["b", "a"], "post")]
