import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from htefs_core import HTEFS, InputError, load
from htefs_plugins.estimators.adaptive import Adaptive
from tests.plugins.tables.support import run_cli

MEASURES = ["ate", "calibration_slope", "rate", "policy_gain"]


def make_trial(seed, row_count=3000, slope=1.0, confounding=0.0):
    """The effect is 2 + slope * need, and `visits` mediates half of its average."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"need": rng.normal(size=row_count), "age": rng.normal(size=row_count)})
    table["coupon"] = (rng.random(row_count) < expit(confounding * table.age)).astype(int)
    table["visits"] = table.coupon + rng.normal(size=row_count)
    table["spend"] = table.age + table.visits + table.coupon * (1 + slope * table.need) + rng.normal(size=row_count)
    return table


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    model = HTEFS(pre=["need", "age"], post=["visits"]).fit(make_trial(0), "spend", treatment="coupon")
    path = tmp_path_factory.mktemp("model") / "model.htefs"
    model.save(path, model.policy(cost=2))
    return path


def test_recovers_known_values_without_refit_or_mediator_bias(model_path, monkeypatch):
    monkeypatch.delattr(Adaptive, "fit")
    model, table = load(model_path), make_trial(1, 8000, slope=0.5, confounding=1)
    table["later"] = table.spend + table.coupon
    actual = model.evaluate(table.drop(columns=["spend", "coupon"]), table.spend, treatment=table.coupon, alpha=0.001)
    assert list(actual.index) == MEASURES
    assert list(actual) == ["estimate", "low", "high"]
    # For a standard normal ranking variable, AUTOC is 0.903 times the effect's slope in it.
    expected = [2, 0.5 / model.predict(table).std(), 0.5 * 0.903, 0.5 / np.sqrt(2 * np.pi)]
    assert (actual.low < expected).all()
    assert (actual.high > expected).all()
    assert list(actual.estimate) == pytest.approx(expected, abs=0.12)


def test_calibration_slope_is_the_interaction_of_a_trials_regression(model_path):
    model, table = load(model_path), make_trial(2)
    predicted = model.predict(table)
    terms = np.column_stack([table.coupon * predicted, table.coupon, predicted, table.age, np.ones(len(table))])
    expected = sm.OLS(table.spend.to_numpy(), terms).fit()
    slope = model.evaluate(table).loc["calibration_slope"]
    assert slope.estimate == pytest.approx(expected.params[0], abs=expected.bse[0] / 2)
    assert slope.high - slope.estimate == pytest.approx(1.96 * expected.bse[0], rel=0.15)


def test_command_reads_the_fits_columns_and_writes_files(model_path, tmp_path):
    make_trial(3, slope=-1).to_csv(tmp_path / "new.csv", index=False)
    run = run_cli("evaluate", model_path, tmp_path / "new.csv", "--out", tmp_path / "out")
    assert "does not clearly beat chance" in run.stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "calibration.png",
        "evaluation.csv",
        "qini.png",
    ]
    table = pd.read_csv(tmp_path / "out" / "evaluation.csv", index_col="measure")
    assert list(table.index) == MEASURES
    assert (table.high[1:] < 0).all()


def test_rejects_a_kept_column_that_now_follows_the_treatment():
    def rename_columns(table):
        return table.drop(columns="visits").rename(columns={"age": "logins"})

    model, table = HTEFS().fit(rename_columns(make_trial(0)), "spend", treatment="coupon"), make_trial(1)
    with pytest.raises(InputError, match="'logins', which in the new rows seems to follow"):
        model.evaluate(rename_columns(table.assign(age=table.age + table.coupon)), randomized=True)


def test_rejects_missing_columns(model_path):
    model, table = load(model_path), make_trial(1, 300)
    with pytest.raises(InputError, match="no column 'spend' for the fit's outcome"):
        model.evaluate(table.drop(columns="spend"))
    with pytest.raises(InputError, match="needs the column 'need'"):
        model.evaluate(table.drop(columns="need"))


def test_several_arms_with_a_lower_outcome_preferred():
    def make_table(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"need": rng.normal(size=3000), "arm": rng.choice(["control", "call", "mail"], 3000)})
        effects = {"call": -1 - table.need, "mail": table.need - 0.5, "control": 0 * table.need}
        table["churn"] = sum((table.arm == arm) * effect for arm, effect in effects.items()) + rng.normal(size=3000)
        return table, effects

    model, (table, effects) = HTEFS(pre=["need"]).fit(make_table(0)[0], "churn", treatment="arm"), make_table(1)
    policy = model.policy(cost=0.5, lower_is_better=True)
    actual, arms = model.evaluate(table, policy=policy).estimate, policy.assign(table)
    assert dict(actual["ate"]) == pytest.approx({"call": -1, "mail": -0.5}, abs=0.15)
    assert list(actual["calibration_slope"]) == pytest.approx([1, 1], abs=0.2)
    assert list(actual["rate"]) == pytest.approx([0.9, 0.9], abs=0.2)
    expected = sum(np.mean((arms == arm) * (-effects[arm] - 0.5)) for arm in ("call", "mail"))
    assert actual["policy_gain", ""] == pytest.approx(expected, abs=0.12)


def test_censored_time_keeps_the_fits_horizon():
    def make_table(seed, follow_up):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"age": rng.normal(size=2000), "drug": rng.integers(2, size=2000)})
        time, end = rng.exponential(1 + table.drug), rng.uniform(0, follow_up, 2000)
        return table.assign(years=np.minimum(time, end), died=(time <= end).astype(int))

    model = HTEFS(pre=["age"]).fit(make_table(0, 2), "years", treatment="drug", event="died")
    horizon, table = model.result_.problem.options["horizon"], make_table(1, 10)
    expected = 2 * (1 - np.exp(-horizon / 2)) - (1 - np.exp(-horizon))
    assert model.evaluate(table).estimate["ate"] == pytest.approx(expected, abs=0.08)
    with pytest.raises(InputError, match="no column 'died'"):
        model.evaluate(table.drop(columns="died"))


def test_rejects_a_model_of_time_since_adoption():
    rng = np.random.default_rng(0)
    store, period = np.repeat(np.arange(80), 6), np.tile(np.arange(6), 80)
    elapsed = period - rng.choice([2, 3, 4, 99], 80)[store]
    table = pd.DataFrame({"store": [f"s{index}" for index in store], "year": 2015 + period, "opened": elapsed >= 0})
    table["sales"] = rng.normal(size=80)[store] + table.opened * (1 + 2 * elapsed) + rng.normal(0, 0.5, 480)
    with pytest.raises(InputError, match="'time since adoption', which was derived"):
        HTEFS().fit(table, "sales", treatment="opened").evaluate(table)
