import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from htefs_core import FollowUp, InputError, Problem, analyse
from htefs_plugins.designs.censoring.grid import Grid
from htefs_plugins.designs.censoring.hazards import CountingProcess, fit_cox_coefficients
from htefs_plugins.designs.censoring.pseudo_values import compute_pseudo_values
from tests.plugins.designs.studies import (
    HORIZON,
    get_standard_error,
    make_age_scale_study,
    make_censored_study,
    make_delayed_entry_study,
)


def compute_truncated_kaplan_meier(time, event, entry, horizon):
    """The restricted mean, from risk sets that are counted row by row."""
    times = np.unique(time[event & (time <= horizon)])
    hazards = [np.sum(event & (time == t)) / np.sum((entry < t) & (t <= time)) for t in times]
    return np.r_[1, np.cumprod(1 - np.array(hazards))] @ np.diff(np.r_[0, times, horizon])


@pytest.mark.parametrize(("unit", "tolerance"), [(50, 1e-6), (1e-6, 5e-3)], ids=["ties", "continuous"])
def test_pseudo_values_average_to_truncated_kaplan_meier(unit, tolerance):
    study = make_delayed_entry_study(0, 3000)
    time, event = unit * np.ceil(study.outcome.to_numpy() / unit), study.design["event"].to_numpy()
    entry = study.design["entry"].to_numpy()
    grid = Grid.from_follow_up(FollowUp(time, event, entry=entry), 620)
    values = compute_pseudo_values(Problem.from_arrays(study.table, study.treatment, time), [], grid, np.arange(9))
    for rows in (study.treatment == 0, study.treatment == 1):
        expected = compute_truncated_kaplan_meier(time[rows], event[rows], entry[rows], 620)
        assert values.restricted_mean[rows].mean() == pytest.approx(expected, rel=tolerance)


def test_cox_coefficients_match_statsmodels():
    study = make_delayed_entry_study(0, 3000)
    stop = np.minimum(study.outcome.to_numpy() // 50, 29).astype(int) + 1
    start, event = (study.design["entry"].to_numpy() // 50).astype(int), study.design["event"].to_numpy()
    process = CountingProcess(start, stop, event, np.ones(len(stop)), 30)
    expected = PHReg(stop, study.table, event, entry=start + 0.5).fit().params
    assert fit_cox_coefficients(study.table.to_numpy(), process) == pytest.approx(expected, abs=3e-3)


def test_entry_removes_immortal_time_bias():
    study = make_delayed_entry_study(0, 8000)
    model = study.fit(horizon=HORIZON)
    assert model.ate_ == pytest.approx(study.truth, abs=3 * get_standard_error(model))
    assert study.fit(design={"event": study.design["event"]}, horizon=HORIZON).ate_ > study.truth + 40


def test_entry_of_zero_changes_nothing():
    study = make_censored_study(0)
    assert study.fit(design=study.design | {"entry": np.zeros(600)}).ate_ == pytest.approx(study.fit().ate_)


@pytest.mark.parametrize("origin", [0, 1930])
def test_window_starts_at_first_risk_set(origin):
    study = make_age_scale_study(0)
    study = study._replace(
        outcome=study.outcome + origin, design=study.design | {"entry": study.design["entry"] + origin}
    )
    result = study.fit().result_
    start, *_, horizon = analyse(result, "survival").numbers["times"]
    assert 60 < start - origin < 61 and 80 < horizon - origin < 85
    assert f"given survival to {start:,.10g}" in result.prepared.quantity


@pytest.mark.parametrize(("name", "pre"), [("entry_day", ["x*", "entry_day"]), ("days_ill_at_baseline", ["x*"])])
def test_undeclared_entry_stops_fit(name, pre):
    study = make_delayed_entry_study(0)
    with pytest.raises(InputError, match=f"'{name}' never exceeds .* --entry"):
        study.fit(study.table.assign(**{name: study.design["entry"]}), {"event": study.design["event"]}, pre=pre)


def test_time_to_earlier_event_is_not_entry():
    study = make_censored_study(0)
    relapse = np.minimum(study.outcome, np.random.default_rng(0).exponential(400, 600))
    assert "relapse_days" not in study.fit(study.table.assign(relapse_days=relapse)).features_


@pytest.mark.parametrize(("shift", "message"), [(-5, "is negative"), (50, "is later than the time")])
def test_invalid_entry_is_refused(shift, message):
    study = make_delayed_entry_study(0)
    with pytest.raises(InputError, match=f"'entry' {message}"):
        study.fit(design=study.design | {"entry": study.design["entry"] + shift})


def test_gap_in_risk_set_is_refused():
    study = make_censored_study(0)
    time = study.outcome.where(study.outcome < 200, study.outcome + 100)
    design = study.design | {"entry": np.where(time < 200, 0, 300)}
    with pytest.raises(InputError, match="rows at risk throughout"):
        study._replace(outcome=time).fit(design=design, horizon=600)


def test_entry_needs_event():
    study = make_delayed_entry_study(0)
    with pytest.raises(InputError, match="entry time is for a time to an event"):
        study.fit(design={"entry": study.design["entry"]})
