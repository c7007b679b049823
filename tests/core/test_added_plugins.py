"""What a fit makes of a user's inference, monitor and source of timing."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from htefs_core import HTEFS, Evidence, Finding, PluginError, Reading, Selection, load, register
from htefs_core.model.monitoring import DriftMonitors, compute_profiles
from htefs_core.pipeline.assembly import assemble_parts
from htefs_core.pipeline.estimation import fit_estimate
from htefs_core.testing import easy_case
from tests.support import mediated_study

pytestmark = pytest.mark.usefixtures("clean_registry")


def fit(model, **given):
    table, outcome, treatment, _ = mediated_study(600)
    return model.fit(table, outcome, treatment=treatment, **given)


def within_one(fit, average=None):
    average = fit.average if average is None else average
    return SimpleNamespace(
        average=average,
        interval=lambda features, alpha: fit.effects.predict(features) + np.array([[-1], [1]]),
        average_interval=lambda alpha: (average - 1, average + 1),
    )


@pytest.mark.parametrize(
    ("options", "given", "lacking"),
    [
        ({}, {"sample_weight": 1 + np.arange(600) % 3}, "weights"),
        ({}, {"groups": np.arange(600) // 2}, "groups"),
        ({"population": "treated", "estimator": "t-learner"}, {}, "designed"),
    ],
)
def test_an_inference_is_refused_a_study_that_it_would_misread(options, given, lacking):
    inference = SimpleNamespace(complete=within_one, offers=tuple({"weights", "groups", "designed"} - {lacking}))
    with pytest.raises(PluginError, match=f"lacks '{lacking}' among its `offers`"):
        fit(HTEFS(inference=inference, **options), **given)


def test_an_inference_cannot_change_whose_average_it_is():
    with pytest.raises(PluginError, match="must return the fit's own average"):
        fit(HTEFS(inference=lambda fit: within_one(fit, fit.average + 0.1), population="treated"))


def test_any_inference_covers_every_reading():
    case = easy_case()
    before, mediator = case.nodes(["confounder"]), case.node("mediator")
    selection = Selection(before, (), readings=(Reading([mediator], [*before, mediator]),))
    estimate = fit_estimate(case.problem, selection, assemble_parts("auto", inference=within_one))
    ends = (estimate.others[0].average - 1, estimate.average + 1)
    assert estimate.average_interval(0.05) == ends
    row = np.zeros((1, 1))
    assert np.ravel(estimate.interval(row, 0.05)) == pytest.approx(ends + estimate.predict(row) - estimate.average)


@pytest.mark.parametrize("method", ["profile", "sums", "warnings"])
def test_a_monitor_that_fails_costs_only_its_own_check(method, caplog, tmp_path):
    sound = {"profile": lambda *_: {}, "sums": lambda *_: np.zeros(1), "warnings": lambda *_: ["Checked."]}
    register("monitor", "faulty")(type("Faulty", (), sound | {method: lambda *_: 1 / 0}))
    problem = easy_case().problem
    watch = DriftMonitors.from_profiles(compute_profiles(problem, [2]))
    (sentence,) = watch.warnings(watch.sums(problem.matrix([2]) + 5))
    assert "drifted" in sentence
    assert "the monitor 'faulty' is left out. ZeroDivisionError" in caplog.text
    (model := fit(HTEFS())).save(tmp_path / "model.htefs")
    assert load(tmp_path / "model.htefs").ate_ == model.ate_


@pytest.mark.parametrize("answer", [lambda columns: {columns[0]: 3.0}, lambda columns: {"noise": Evidence(3.0)}])
def test_a_source_of_timing_that_answers_wrongly_is_named(answer):
    register("timing", "careless")(lambda problem, columns: answer(columns))
    with pytest.raises(PluginError, match="The timing 'careless' must return a dict"):
        fit(HTEFS())


def test_result_json_from_python_has_a_registered_analysis_and_names_what_joined_the_fit(tmp_path):
    register("analysis", "size")(lambda result: Finding("How many?", "Some", numbers={"rows": result.problem.n_rows}))
    register("timing", "silent", version="3")(lambda problem, columns: {})
    fit(HTEFS()).report(tmp_path / "result.json")
    record = json.loads((tmp_path / "result.json").read_text())
    assert {one["analysis"]: one["numbers"] for one in record["findings"]}["size"] == {"rows": 600}
    assert {"kind": "timing", "name": "silent", "distribution": "(registered)", "version": "3"} in record["plugins"]
