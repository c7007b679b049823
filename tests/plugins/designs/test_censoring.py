import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from htefs_core import HTEFS, FollowUp, InputError, Problem, analyse
from htefs_plugins.designs.censoring.grid import Grid
from htefs_plugins.designs.censoring.hazards import CountingProcess, fit_cox_coefficients
from htefs_plugins.designs.censoring.pseudo_values import compute_pseudo_values
from tests.plugins.designs.studies import HORIZON, draw_columns, get_standard_error, join_notes, make_censored_study


def compute_kaplan_meier(time, event, horizon):
    """The restricted mean, and survival at the horizon."""
    fitted = SurvfuncRight(time, event)
    early = fitted.surv_times <= horizon
    levels = np.r_[1, fitted.surv_prob[early]]
    return levels @ np.diff(np.r_[0, fitted.surv_times[early], horizon]), levels[-1]


@pytest.mark.parametrize(("unit", "tolerance"), [(50, 1e-6), (1e-6, 2e-3)], ids=["ties", "continuous"])
def test_without_columns_pseudo_values_average_to_kaplan_and_meier(unit, tolerance):
    study = make_censored_study(0, 2000)
    time, event = unit * np.floor(study.outcome.to_numpy() / unit), study.design["event"].to_numpy() == 1
    problem = Problem.from_arrays(study.table, study.treatment, time)
    values = compute_pseudo_values(problem, [], Grid.from_follow_up(FollowUp(time, event), 620), np.arange(2000))
    for rows in (study.treatment == 0, study.treatment == 1):
        actual = values.restricted_mean[rows].mean(), values.survival_at_horizon[rows].mean()
        assert actual == pytest.approx(compute_kaplan_meier(time[rows], event[rows], 620), rel=tolerance)


def test_cox_coefficients_match_statsmodels():
    study = make_censored_study(0, 3000)
    steps, event = np.minimum(study.outcome.to_numpy() // 50, 29).astype(int) + 1, study.design["event"].to_numpy()
    slopes = fit_cox_coefficients(
        study.table.to_numpy(), CountingProcess(0 * steps, steps, event == 1, np.ones(3000), 30)
    )
    assert slopes == pytest.approx(PHReg(steps, study.table, event).fit().params, abs=2e-3)


def test_survival_at_horizon_adjusts_for_censoring():
    study = make_censored_study(0, 6000)
    finding = analyse(study.fit(horizon=HORIZON).result_, "survival")
    hazard = np.exp(0.7 * study.table.x0) * HORIZON / 500
    truth = [np.exp(-ratio * hazard).mean() for ratio in (1, 0.6)]
    assert finding.table.loc[0, ["control_share", "share"]].tolist() == pytest.approx(truth, abs=0.025)
    for curve, ratio in zip(finding.numbers["curves"].values(), (1, 0.6), strict=True):
        assert curve[50] == pytest.approx(np.exp(-ratio * hazard / 2).mean(), abs=0.025)


def test_actg175_agrees_with_kaplan_and_meier(shared_data):
    rows = pd.read_csv(shared_data / "real" / "actg175.csv.gz")
    table = rows[["age", "wtkg", "karnof", "symptom", "cd40", "cd80", "preanti"]]
    model = HTEFS(horizon=1000).fit(table, rows.days, treatment=rows.treat, event=rows.cens)
    control, treated = (compute_kaplan_meier(arm.days, arm.cens, 1000)[0] for _, arm in rows.groupby("treat"))
    assert model.ate_ == pytest.approx(treated - control, abs=get_standard_error(model))


@pytest.mark.parametrize(
    "coding", [(False, True), (1, 2), ("censored", "relapse"), ("alive", "dead"), ("no", "yes")], ids=str
)
def test_event_may_be_coded_in_any_clear_way(coding):
    study = make_censored_study(0)
    event = study.design["event"].map(dict(enumerate(coding)))
    assert study.fit(design={"event": event}).ate_ == pytest.approx(study.fit().ate_)


@pytest.mark.parametrize(
    ("name", "coding"),
    [("died", (0, 1)), ("censored", (1, 0)), ("vital_status", ("Alive", "Dead")), ("event", ("no", "yes"))],
)
def test_evident_status_is_taken_as_event(name, coding):
    study = make_censored_study(0)
    model = study.fit(study.table.assign(**{name: study.design["event"].map(dict(enumerate(coding)))}), {})
    assert model.ate_ == pytest.approx(study.fit().ate_)
    assert f"{name!r} was taken" in join_notes(model)
    assert model.roles_.reason[name] == "the event itself"


@pytest.mark.parametrize("name", ["status", "cens", "os_status"])
def test_status_of_unclear_meaning_stops_fit(name):
    study = make_censored_study(0)
    with pytest.raises(InputError, match=rf"'{name}' as its status\. Name the event"):
        study.fit(study.table.assign(**{name: study.design["event"]}), {})


def test_administrative_censoring_identifies_unnamed_status():
    study = make_censored_study(0)
    status = study.design["event"] * (study.outcome < 700)
    ended = study._replace(outcome=study.outcome.clip(upper=700), design={"event": status})
    assert ended.fit(study.table.assign(v7=1 - status), {}).ate_ == pytest.approx(ended.fit().ate_)
    with pytest.raises(InputError, match="'v7' as its status"):
        ended._replace(outcome=ended.outcome.rename("y")).fit(study.table.assign(v7=status), {})


def test_death_is_not_taken_as_end_of_stay():
    study = make_censored_study(0)
    with pytest.raises(InputError, match="'died' as its status"):
        study._replace(outcome=study.outcome.rename("days_in_hospital")).fit(
            study.table.join(study.design["event"]), {}
        )


def test_other_flags_beside_time_or_ceiling_are_no_status():
    rng = np.random.default_rng(0)
    x, t = draw_columns(rng, 1000).assign(marital_status=rng.integers(2, size=1000)), rng.integers(2, size=1000)
    score = (70 + 15 * x.x0 + 10 * rng.normal(size=1000)).round().clip(0, 100)
    for outcome, table in ((score.rename("minutes_time"), x), (score.rename("score"), x.assign(top=score >= 100))):
        assert HTEFS().fit(table, outcome, treatment=t).result_.problem.get_state(FollowUp) is None


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda study: study._replace(outcome=study.outcome - 5), {}, "'days' is negative"),
        (lambda study: study._replace(outcome=study.outcome.clip(upper=700)), {"horizon": 800}, "beyond the follow-up"),
        (lambda study: study._replace(design={}), {"horizon": 100}, "horizon is for a time to an event"),
        (lambda study: study._replace(outcome=study.design["event"]), {}, "is only 0 and 1"),
        (lambda study: study, {"horizon": -1}, "must be a positive number"),
        (lambda study: study._replace(design={"event": np.arange(600) % 3}), {}, "must be 1 where the event happened"),
        (lambda study: study._replace(design={"event": np.zeros(600)}), {}, "happens in only 0 rows"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(InputError, match=message):
        change(make_censored_study(0)).fit(**options)


def test_outcome_without_name_is_taken_for_time_only_if_it_looks_like_one():
    study = make_censored_study(0)
    table = study.table.join(study.design["event"])
    with pytest.raises(InputError, match="'died' as its status"):
        study._replace(outcome=study.outcome.to_numpy()).fit(table, {})
    weight = 80 + np.random.default_rng(0).normal(size=600)
    assert study._replace(outcome=weight).fit(table, {}).result_.problem.get_state(FollowUp) is None


@pytest.mark.parametrize("name", ["total_day_charge", "clicks_30_days", "miles_per_week"])
def test_amount_over_some_days_is_no_time(name):
    rng = np.random.default_rng(0)
    x, t = draw_columns(rng, 600).assign(churned=rng.integers(2, size=600)), rng.integers(2, size=600)
    assert (
        HTEFS().fit(x, pd.Series(rng.gamma(2, 5, 600), name=name), treatment=t).result_.problem.get_state(FollowUp)
        is None
    )


def test_tied_maximum_of_cluster_level_outcome_is_not_censoring():
    rng, village = np.random.default_rng(0), np.arange(1200) // 30
    x, t = draw_columns(rng, 1200).assign(remote=village % 2), rng.integers(2, size=1200)
    assert (
        HTEFS().fit(x, pd.Series(village / 40, name="share"), treatment=t).result_.problem.get_state(FollowUp) is None
    )


@pytest.mark.parametrize(
    ("name", "coding", "event_value"),
    [("censored", (1, 0), 0), ("CNSR", (1, 0), "0"), ("is_active", (True, False), "false"), ("censor", (0, 1), 1)],
)
def test_event_named_as_censoring_flag_needs_event_value(name, coding, event_value):
    study = make_censored_study(0)
    design = {"event": study.design["event"].map(dict(enumerate(coding))).rename(name)}
    with pytest.raises(InputError, match=f"'{name}' has the name of a flag.*--event-value"):
        study.fit(design=design)
    assert study.fit(design=design, event_value=event_value).ate_ == pytest.approx(study.fit().ate_)


def test_negated_censoring_flag_is_taken_as_given():
    study = make_censored_study(0)
    table = study.table.assign(censored=1 - study.design["event"])
    assert study.fit(table, {"event": 1 - table.censored}).ate_ == pytest.approx(study.fit().ate_)


def test_events_tied_at_end_of_study_need_event_value():
    study = make_censored_study(0)
    status = (1 - study.design["event"] * (study.outcome < 700)).rename("status")
    with pytest.raises(InputError, match=r"'status' marks all \d+ rows at the last value"):
        study._replace(outcome=study.outcome.clip(upper=700)).fit(design={"event": status})


def test_event_value_censors_every_other_value():
    study = make_censored_study(0)
    status = np.where(study.design["event"], "relapse", np.array(["moved", "well"])[np.arange(600) % 2])
    assert study.fit(design={"event": status}, event_value="Relapse").ate_ == pytest.approx(study.fit().ate_)
    with pytest.raises(InputError, match="has no value 'died'"):
        study.fit(design={"event": status}, event_value="died")


@pytest.mark.parametrize("reason_count", [1, 3])
def test_cdisc_names_are_recognised(reason_count):
    study = make_censored_study(0)
    table = study.table.assign(CNSR=(1 - study.design["event"]) * (1 + np.arange(600) % reason_count))
    model = study._replace(outcome=study.outcome.rename("AVAL")).fit(table, {})
    assert model.ate_ == pytest.approx(study.fit().ate_)


@pytest.mark.parametrize(
    ("time_name", "status_name"), [("tenure", "active"), ("days_to_purchase", "converted"), ("v1", "censored")]
)
def test_lifetime_beside_its_status_stops_fit(time_name, status_name):
    study = make_censored_study(0)
    table = study.table.assign(**{status_name: 1 - study.design["event"]})
    with pytest.raises(InputError, match=f"'{status_name}' as its status"):
        study._replace(outcome=study.outcome.rename(time_name)).fit(table, {})
