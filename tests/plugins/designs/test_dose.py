import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from htefs_core import HTEFS, HtefsError, InputError, NotApplicable, analyse, analyse_all, build, load, prepare
from htefs_plugins.commands import main

ROW_COUNT = 2000


def draw_covariates(seed=0, row_count=ROW_COUNT):
    """A table, and two independent noise vectors."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["a", "b", "c"])
    return table, rng.normal(size=row_count), rng.normal(size=row_count)


def fit_model(table, outcome, dose, options=None, **arguments):
    model = HTEFS(**{"pre": [name for name in "abc" if name in table], **(options or {})})
    return model.fit(table, np.asarray(outcome), treatment=np.asarray(dose), **arguments)


def compute_peaked_effect(dose, table):
    """Its optimum is at 9 where b <= 0, and at 11 elsewhere."""
    return -0.4 * (dose - np.where(table.b > 0, 11, 9)) ** 2


def draw_peaked_study(seed):
    table, shock, noise = draw_covariates(seed, 3000)
    dose = 10 + 0.5 * table.a + 1.2 * shock
    return table.assign(dose=dose, y=2 * table.a + compute_peaked_effect(dose, table) + noise)


@pytest.fixture(scope="module")
def study():
    return draw_peaked_study(0)


@pytest.fixture(scope="module")
def model(study):
    return HTEFS(pre=["a", "b", "c"]).fit(study, "y", treatment="dose")


@pytest.fixture(scope="module")
def policy(model):
    return model.policy(cost=0.4)


def test_row_effects_follow_each_subgroups_curve(model, study):
    expected = compute_peaked_effect(11, study) - compute_peaked_effect(9, study)
    low, high = model.predict_interval(study, doses=(9, 11))
    assert np.mean(np.abs(model.predict(study, doses=(9, 11)) - expected)) < 0.15
    assert np.mean((low <= expected) & (expected <= high)) > 0.9
    assert model.modifiers_ == ["b"]


def test_row_slope_is_the_mean_derivative_at_the_doses_of_similar_rows(model, study):
    expected = -0.8 * (10 + 0.5 * study.a - np.where(study.b > 0, 11, 9))
    assert np.mean(np.abs(model.predict(study) - expected)) < 0.1
    assert model.ate_ == pytest.approx(expected.mean(), abs=0.06)


def test_curve_is_the_mean_outcome_at_each_dose(model, study):
    curve = model.estimate_dose_response([8, 10, 12])
    expected = np.array([np.mean(2 * study.a + compute_peaked_effect(dose, study)) for dose in curve.dose])
    assert list(curve) == ["dose", "mean", "low", "high"]
    assert curve["mean"].to_numpy() == pytest.approx(expected, abs=0.15)
    assert ((curve.low < expected) & (expected < curve.high)).all()


def test_unsupported_doses_get_no_estimate(model, study):
    assert model.estimate_dose_response([0, 10])["mean"].isna().tolist() == [True, False]
    for call in (lambda: model.estimate_dose_response([0]), lambda: model.predict(study, doses=(10, 30))):
        with pytest.raises(InputError, match="the data support only doses from"):
            call()


def test_empty_range_between_doses_is_unsupported():
    table, shock, noise = draw_covariates()
    dose = shock + 20 * (table.c > 0).to_numpy()[::-1]
    curve = fit_model(table, dose + noise, dose).estimate_dose_response([0, 10, 20])
    assert curve["mean"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("doses", [5, (9, 10, 11), ("low", "high"), (9, np.nan)])
def test_invalid_doses_are_refused(doses, model, study):
    with pytest.raises(InputError, match="doses must be"):
        model.predict(study, doses=doses)


@pytest.mark.parametrize("suffix", [".htefs", ".pkl"])
def test_saved_model_gives_the_same_answers(suffix, model, policy, study, tmp_path):
    model.save(tmp_path / f"model{suffix}", policy)
    loaded = load(tmp_path / f"model{suffix}")
    for doses in (None, (9, 11)):
        assert loaded.predict(study, doses=doses) == pytest.approx(model.predict(study, doses=doses))
        expected = np.array(model.predict_interval(study, doses=doses))
        assert np.array(loaded.predict_interval(study, doses=doses)) == pytest.approx(expected)
    pd.testing.assert_frame_equal(loaded.estimate_dose_response(), model.estimate_dose_response())
    assert (loaded.assign(study) == pickle.loads(pickle.dumps(policy)).assign(study)).all()


def test_policy_gives_each_row_its_best_dose_net_of_cost(policy, study):
    doses = policy.assign(study)
    assert np.median(doses[study.b > 0]) == pytest.approx(10.5, abs=0.3)
    assert np.median(doses[study.b <= 0]) == pytest.approx(8.5, abs=0.3)
    changes = compute_peaked_effect(doses, study) - compute_peaked_effect(study.dose, study)
    low, high = policy.gain_interval()
    assert low < np.mean(changes - 0.4 * (doses - study.dose)) < high < low + 0.4


def test_policy_stays_within_the_doses_of_similar_rows():
    table, shock, noise = draw_covariates()
    dose = 10 + 2 * table.a + shock
    model = fit_model(table, dose + noise, dose)
    rows = pd.DataFrame({"a": [-1.0, 1.0], "b": 0.0, "c": 0.0})
    assert model.best_arm(rows) == pytest.approx([10.2, 14.2], abs=0.7)
    assert model.best_arm(rows, lower_is_better=True) == pytest.approx([5.8, 9.8], abs=0.7)
    with pytest.raises(InputError, match="not supported with a dose"):
        model.policy(budget=0.3)


def test_evaluate_measures_the_model_on_new_rows(model, policy):
    table = model.evaluate(draw_peaked_study(1), policy=policy)
    assert list(table.index) == ["ate", "calibration_slope", "rate", "policy_gain"]
    assert table.estimate["calibration_slope"] == pytest.approx(1, abs=0.1)
    assert table.low["rate"] > 0
    assert table.estimate["policy_gain"] == pytest.approx(policy.gain, abs=0.2)


def test_score_prefers_the_model_that_fits_the_curve(model, study):
    new = draw_peaked_study(1)
    flat = HTEFS(pre=["a", "b", "c"]).fit(study.assign(y=study.y.to_numpy()[::-1]), "y", treatment="dose")
    assert model.score(new, "y") > flat.score(new, "y") + 0.5


def test_subgroups_give_each_levels_slope(model):
    table = model.subgroups(["b", "c"])
    slopes = table[table.column == "b"].effect
    assert [slopes.iloc[0], slopes.iloc[-1]] == pytest.approx([-0.8, 0.8], abs=0.15)
    assert (table.groupby("column").p_interaction.first() < 0.01).tolist() == [True, False]


def test_report_holds_no_figure_of_the_coarsened_dose(model, tmp_path):
    statuses = {section.analysis: section.status for section in analyse_all(model.result_)}
    assert {name for name, status in statuses.items() if status != "not applicable"} == {
        "dose-response",
        "dose-overlap",
        "subgroups",
    }
    assert "failed" not in statuses.values()
    with pytest.raises(NotApplicable, match="the treatment is a dose"):
        analyse(model.result_, "headline")
    model.report(tmp_path / "report.html")
    model.report(tmp_path / "result.json")
    for text in (model.summary(), *((tmp_path / name).read_text() for name in ("report.html", "result.json"))):
        assert "doses up to" not in text
        assert "doses above" not in text
    assert json.loads((tmp_path / "result.json").read_text())["treatment_type"] == "dose"
    share = analyse(model.result_, "dose-overlap").numbers["unexplained_share"]
    assert share == pytest.approx(1.44 / 1.69, abs=0.03)


def test_predict_command_writes_contrasts_and_doses(model, policy, study, tmp_path):
    model.save(tmp_path / "model.htefs", policy)
    study.to_csv(tmp_path / "new.csv", index=False)
    arguments = [tmp_path / "model.htefs", tmp_path / "new.csv", "--out", tmp_path / "out.csv", "--doses", 9, 11]
    result = CliRunner().invoke(main, ["predict", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.effect.to_numpy() == pytest.approx(model.predict(study, doses=(9, 11)))
    assert written.recommended.to_numpy() == pytest.approx(policy.assign(study))


def test_slope_agrees_with_doubleml_in_a_partially_linear_model():
    doubleml = pytest.importorskip("doubleml")
    from sklearn.linear_model import LinearRegression

    table, shock, noise = draw_covariates()
    dose = table.a + 0.5 * table.b + shock
    outcome = 0.5 * dose + table.a - table.b + table.c + noise
    data = doubleml.DoubleMLData(table.assign(y=outcome, d=dose), "y", "d")
    folds = np.arange(ROW_COUNT) % 10
    reference = doubleml.DoubleMLPLR(data, LinearRegression(), LinearRegression(), draw_sample_splitting=False)
    reference.set_sample_splitting([(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(10)]).fit()
    model = fit_model(table, outcome, dose)
    assert model.ate_ == pytest.approx(reference.coef[0], abs=0.5 * reference.se[0])
    assert np.ptp(model.ate_interval()) == pytest.approx(2 * 1.96 * reference.se[0], rel=0.1)


def test_elasticity_is_the_exponent_of_a_power_law():
    table, shock, _ = draw_covariates()
    price = np.exp(1 + 0.2 * table.a + 0.25 * shock)
    quantity = np.random.default_rng(1).poisson(100 * np.exp(0.3 * table.a) * price**-1.5)
    elasticity = analyse(fit_model(table, quantity, price).result_, "dose-response").numbers["elasticity"]
    assert elasticity["value"] == pytest.approx(-1.5, abs=0.1)
    assert elasticity["low"] < elasticity["value"] < elasticity["high"] < elasticity["low"] + 0.2


def test_jump_at_a_point_mass_is_not_part_of_the_slope():
    table, shock, noise = draw_covariates()
    dose = np.where(table.a + shock > 0, np.random.default_rng(1).integers(1, 41, ROW_COUNT), 0)
    model = fit_model(table, table.a + 2 * (dose > 0) + 0.05 * dose + noise, dose)
    assert model.ate_ == pytest.approx(0.05, abs=0.015)
    assert model.estimate_dose_response([0, 2, 20])["mean"].to_numpy() == pytest.approx([0, 2.1, 3], abs=0.2)


def test_modifier_of_curvature_alone_is_kept():
    table, shock, noise = draw_covariates()
    outcome = table.a + np.where(table.c > 0, 0.3, -0.3) * (shock**2 - 1) + noise
    assert HTEFS().fit(table, outcome, treatment=shock).modifiers_ == ["c"]


def test_graph_drops_a_mediator_and_a_child_of_the_dose():
    rng = np.random.default_rng(0)
    first, second, *noises = rng.uniform(-1.7, 1.7, size=(6, 3000))
    dose = 0.6 * first + 0.5 * second + noises[0]
    mediator = 0.7 * dose + noises[1]
    table = pd.DataFrame({"v1": first, "v2": mediator, "v3": second, "v4": 0.8 * dose + noises[2]})
    model = HTEFS().fit(table, 0.5 * dose + 0.6 * mediator + first + second + noises[3], treatment=dose)
    assert model.features_ == ["v1", "v3"]
    assert model.ate_ == pytest.approx(0.92, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_graph_keeps_the_causes_of_a_two_part_dose(seed):
    table, shock, noise = draw_covariates(seed)
    amount = np.exp(0.3 * table.a + 0.5 * np.random.default_rng(99).normal(size=ROW_COUNT))
    dose = ((0.6 * table.a + 0.5 * table.b + shock > 0) * amount).to_numpy()
    model = HTEFS().fit(table, 0.5 * dose + table.sum(axis=1) + noise, treatment=dose)
    assert model.features_ == ["a", "b", "c"]


def test_paper_recipe_selects_columns_for_a_dose():
    sample = build("dataset", {"name": "dose", "curve": "linear"}).draw(0)
    model = HTEFS(recipe="paper").fit(sample.features, sample.outcome, treatment=sample.treatment)
    assert "x3" in model.features_
    assert "followup_rating" not in model.features_
    assert any("does not support a dose" in note for note in model.notes_)


def test_simulated_dataset_records_the_true_slopes():
    sample = build("dataset", {"name": "dose", "curve": "peaked", "rows": 4000}).draw(0)
    model = HTEFS(pre=["x*"], post=list(sample.post)).fit(sample.features, sample.outcome, treatment=sample.treatment)
    assert np.sqrt(np.mean((model.predict(sample.features) - sample.effects) ** 2)) < 0.25 * sample.effects.std()


def test_recodings_and_products_of_the_dose_are_dropped():
    table, shock, noise = draw_covariates()
    dose = np.exp(0.3 * table.a + 0.5 * shock) * (table.b.to_numpy()[::-1] > -0.5)
    outcome = 5 + table.a + dose + noise
    extra = {
        "v1": np.log1p(dose),
        "v2": dose > 0,
        "v3": pd.cut(dose, [-1, 0.5, 1, 2, 99]).astype(str),
        "v4": np.where(dose > 0, np.where(table.c > 0, "x", "y"), None),
        "v5": dose * outcome,
    }
    model = fit_model(table.assign(**extra), outcome, dose)
    assert not model.roles_.kept[list(extra)].any()
    assert model.roles_.reason["v1"] == "a recoding of the dose"


def test_flag_that_puts_all_its_rows_in_the_higher_half_is_adjusted_for():
    table, shock, noise = draw_covariates()
    is_premium = (table.c > 1.3).astype(int)
    dose = shock + 5 * is_premium
    model = fit_model(table[["a"]].assign(premium=is_premium), 0.5 * dose + 3 * is_premium + noise, dose)
    assert model.ate_ == pytest.approx(0.5, abs=0.08)


def test_dose_that_the_covariates_determine_is_refused():
    table, shock, noise = draw_covariates()
    dose = table.a + table.b + 0.05 * shock
    with pytest.raises(InputError, match=r"almost determine the dose .*`[ab]` and `[ab]` explain 99\.9%"):
        fit_model(table, dose + noise, dose)


def test_weights_define_the_population():
    table, shock, noise = draw_covariates()
    outcome = shock * (1 + (table.b > 0)) + noise
    assert fit_model(table, outcome, shock, sample_weight=1 + 8 * (table.b > 0)).ate_ == pytest.approx(1.9, abs=0.08)


def test_groups_that_confound_the_dose_get_fixed_effects():
    table, shock, noise = draw_covariates()
    groups = np.arange(ROW_COUNT) // 20
    effects = np.random.default_rng(1).normal(size=100)[groups]
    dose = shock + 2 * effects
    assert fit_model(table, 0.5 * dose + 3 * effects + noise, dose, groups=groups).ate_ == pytest.approx(0.5, abs=0.08)


def test_dose_assigned_to_whole_clusters_widens_the_interval():
    table, _, noise = draw_covariates()
    schools = np.arange(ROW_COUNT) // 20
    dose, effects = np.random.default_rng(1).normal(size=(2, 100))[:, schools]
    model = fit_model(table.assign(school=schools), 0.5 * dose + effects + noise, dose)
    assert "school" not in model.features_
    assert np.ptp(model.ate_interval()) > 2 * 1.96 * 0.09


@pytest.mark.parametrize(
    ("values", "options", "is_dose", "note"),
    [
        (np.arange(30), {}, True, "read as a dose"),
        (np.arange(8) + 4.99, {}, True, "--treatment-type arms"),
        (np.arange(8) + 4.99, {"control": 4.99}, False, "--treatment-type dose"),
        (np.arange(0, 50, 10), {}, False, "--treatment-type dose"),
        (np.arange(3), {"treatment_type": "dose"}, True, ""),
        (np.arange(30), {"control": 0, "treated": 1}, False, ""),
    ],
)
def test_reading_of_a_numeric_treatment(values, options, is_dose, note):
    table, _, noise = draw_covariates()
    arms = {name: value for name, value in options.items() if name != "treatment_type"}
    prepared = prepare(table, noise, np.resize(values, ROW_COUNT), options=options, **arms)
    assert (prepared.problem.get_vector("dose") is not None) == is_dose
    assert note in " ".join(prepared.notes)


@pytest.mark.parametrize(
    ("values", "options", "arguments", "message"),
    [
        (np.arange(1, 7), {}, {}, "Name the control.*--treatment-type dose"),
        (np.arange(30), {"treatment_type": "arms"}, {}, "limit is 20 arms"),
        (np.arange(30), {"treatment_type": "continuous"}, {}, "must be one of auto, arms, dose"),
        (np.arange(30), {"treatment_type": "dose", "control": 0}, {}, "no control"),
        (np.array(list("abc")), {"treatment_type": "dose"}, {}, "all numeric"),
        (np.arange(30), {"population": "treated"}, {}, "`population` with a dose"),
        (np.arange(30), {}, {"event": np.arange(ROW_COUNT) % 7 > 2}, "not supported with a dose"),
        (np.arange(30), {}, {"assigned": np.arange(ROW_COUNT) % 2}, "not supported with the dose"),
        (np.arange(30), {}, {"propensity": np.full(ROW_COUNT, 0.5)}, "no propensity score"),
    ],
)
def test_unsupported_requests_are_refused(values, options, arguments, message):
    table, _, noise = draw_covariates()
    with pytest.raises(HtefsError, match=message):
        fit_model(table, np.exp(noise), np.resize(values, ROW_COUNT), options, **arguments)


def test_collapsed_table_of_numbered_arms_stays_arms():
    table = pd.DataFrame({"arm": np.repeat(np.arange(6), 2), "y": [0, 1] * 6, "n": 100})
    assert prepare(table, "y", "arm", counts="n").arms == (0, 1, 2, 3, 4, 5)


def test_model_of_arms_refuses_doses():
    table, shock, noise = draw_covariates()
    with pytest.raises(InputError, match="was read as arms"):
        fit_model(table, noise, shock > 0).estimate_dose_response([0, 1])
