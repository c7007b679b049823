import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from htefs_core import HTEFS, InputError, fit_outcomes
from htefs_plugins.outcomes.metrics import OutcomeMetric, parse_metrics
from tests.benchmarks.ratio import simulate_study
from tests.plugins.tables.support import run_cli

OUTCOMES = ["spend", "visits", "spend/visits"]
COMMAND = ["fit", "study.csv", "-t", "treated", "-y", "spend", "-y", "visits", "-y", "spend/visits", "--randomized"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulate_study(0, "trial", 600)
    table.to_csv("study.csv", index=False)
    return table


def fit_trial(table, outcomes=OUTCOMES, options=None, **arguments):
    return fit_outcomes(HTEFS(randomized=True, **options or {}), table, outcomes, treatment="treated", **arguments)


def test_each_outcome_is_fitted_without_the_others(table):
    table.index = table.index[::-1]
    fits = fit_trial(table, options={"missing": {"visits": -1}})
    single = HTEFS(randomized=True).fit(table[["activity"]], table.spend, treatment=table.treated)
    assert list(fits.table.index) == OUTCOMES
    assert list(fits.table.loc["spend", ["effect", "low", "high"]]) == pytest.approx(
        [single.ate_, *single.ate_interval()]
    )
    assert (list(fits), "visits" in fits["spend"].roles_.index) == (["spend", "visits"], False)
    np.testing.assert_allclose(fits.table.p_adjusted, multipletests(fits.table.p, method="holm-sidak")[1])
    assert "spend/visits" in repr(fits)


@pytest.mark.parametrize("design", ["trial", "clustered"])
def test_ratio_equals_the_textbook_delta_method_without_covariates(design):
    table = simulate_study(1, design).drop(columns="activity")
    row = fit_trial(table, ["spend/visits"], groups="shop" if "shop" in table else None).table.iloc[0]
    ratios, variances = [], []
    for _, arm in table.groupby("treated"):
        units = arm.groupby(arm.get("shop", arm.index)).sum()
        ratios.append(units.spend.sum() / units.visits.sum())
        variances.append((units.spend - ratios[-1] * units.visits).var() / units.visits.mean() ** 2 / len(units))
    error = np.sqrt(sum(variances))
    assert row.effect == pytest.approx(ratios[1] - ratios[0], abs=error / 4)
    assert row.lift == pytest.approx(row.effect / row.control_mean)
    # Our quantile is Student's, which for 25 skewed clusters in each arm is well above 1.96.
    assert 1.93 < (row.high - row.low) / 2 / error < (2.4 if design == "clustered" else 2.05)
    assert (row.low > 0) == (row.lift_low > 0)


def test_ratio_of_counted_rows_is_that_of_the_long_table(table):
    table = table.assign(spend=table.spend.round(-1)).drop(columns="activity")
    counted = fit_trial(table.value_counts().reset_index(), ["spend/visits"], counts="count").table.iloc[0]
    long = fit_trial(table, ["spend/visits"]).table.iloc[0]
    assert [counted.low, counted.high] == pytest.approx([long.low, long.high], abs=(long.high - long.low) / 20)


def test_denominator_that_may_be_zero_gives_an_unbounded_interval(table):
    change = np.random.default_rng(0).normal(size=len(table))
    row = fit_trial(table.assign(change=change - change.mean()), ["spend/change"]).table.iloc[0]
    assert (row.low, row.high, row.p) == (-np.inf, np.inf, 1)


def test_leak_of_one_outcome_is_no_covariate_of_another():
    table = simulate_study(0, "trial", 600).assign(
        treated=lambda table: table.treated.sample(frac=1, random_state=0).array
    )
    fits = fit_trial(table.assign(x7=2 * table.spend + 1), ["visits", "spend"])
    assert [model.roles_.role["x7"] for model in fits.values()] == ["post-treatment"] * 2


def test_several_arms_have_a_row_each(table):
    arms = np.random.default_rng(0).choice(["control", "B", "C"], len(table))
    fits = fit_trial(table.assign(treated=arms), ["spend", "spend/visits"])
    assert list(fits.table.index) == [(outcome, arm) for outcome in ("spend", "spend/visits") for arm in "BC"]
    assert list(fits.table.effect["spend"]) == list(fits["spend"].ate_)


def test_metric_names():
    labels = ["a", "b", "a/b", "km/h", "c/a", "c"]
    expected = [OutcomeMetric("a/b"), OutcomeMetric("km/h", "a"), OutcomeMetric("b", "a")]
    assert parse_metrics(["a/b", "km/h/a", "B / a", "b/a"], labels, "") == expected
    for name, message in {"c/a/b": "could mean", "a/a": "by itself", "a/z": "no column called 'z'"}.items():
        with pytest.raises(InputError, match=message):
            parse_metrics([name], labels, "")


def test_command_writes_a_scorecard_that_its_plan_repeats(table, tmp_path):
    run = run_cli(*COMMAND, "--allocation", "90/10", "--missing", "spend=-1", "--missing", "visits=-2", "--out", "out")
    assert len(run.stdout.splitlines()) <= 30
    assert run.stdout.count("sample ratio mismatch") == 1
    record = json.loads((tmp_path / "out/scorecard.json").read_text())
    np.testing.assert_allclose([row["effect"] for row in record["scorecard"]], fit_trial(table).table.effect)
    np.testing.assert_allclose(pd.read_csv("out/scorecard.csv").effect, [row["effect"] for row in record["scorecard"]])
    repeated = run_cli("fit", "study.csv", "--plan", "out/plan.toml", "--json")
    assert (json.loads(repeated.stdout), "checksum" in repeated.stderr) == (record, False)
    single = run_cli("fit", "study.csv", "--plan", "out/outcome-2-visits/plan.toml", "--out", "out")
    assert json.loads((tmp_path / "out/result.json").read_text()) == record["fits"]["visits"], single.stderr
    assert not [*(tmp_path / "out").glob("outcome-*"), *(tmp_path / "out").glob("scorecard.*")]


def test_column_with_a_slash_is_a_single_outcome(table):
    table.rename(columns={"spend": "km/h"}).to_csv("study.csv", index=False)
    assert json.loads(run_cli(*COMMAND[:4], "-y", "km/h", "--json").stdout)["outcome"] == "km/h"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cost", "1"], "--cost applies to a single outcome"),
        (["--pre", "visits"], "both --outcome and --pre"),
        (["-y", "treated"], "'treated' is given to both"),
    ],
)
def test_conflicting_flags_are_refused(table, flags, message):
    run = run_cli(*COMMAND, *flags)
    assert (run.exit_code, message in run.stderr) == (2, True), run.stderr


def test_prompt_leaves_out_the_other_outcomes(table):
    run = run_cli(*COMMAND[:4], "-y", "spend/visits", "--show-prompt")
    assert ("activity" in run.stdout, "visits" in run.stdout) == (True, False), run.stderr
