import numpy as np
import pandas as pd
import pytest
from econml.validate.utils import calc_uplift

from htefs_core import LinearScore, NotApplicable, analyse, build
from htefs_plugins.analyses.ranking import rank_held_out_rows
from htefs_plugins.shared.decisions.ranking import rank_rows
from tests.plugins.reports.studies import fit_all_columns, fit_model, make_stepped_study


@pytest.mark.filterwarnings("ignore:invalid value")  # EconML divides 0 by 0 where all rows are treated.
def test_qini_curve_matches_econml():
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=2000)
    scores = predicted + rng.normal(size=2000)
    area, _, expected = calc_uplift(predicted, predicted, scores, np.linspace(0, 97.5, 40), "qini", 2)
    actual = rank_rows(predicted, LinearScore.from_values(scores))
    gains = list(map(actual.estimate_qini_gain, np.linspace(1, 0.025, 40)))
    assert [gain.value for gain in gains] == pytest.approx(list(expected.value), abs=1e-9)
    assert actual.estimate_rate("qini").value == pytest.approx(area, rel=0.02)


def test_standard_errors_match_the_spread_over_samples_when_ranks_are_estimated():
    estimates = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        predicted = rng.normal(size=300)
        ranked = rank_rows(predicted, LinearScore.from_values(2 * predicted + rng.normal(size=300)))
        means = ranked.estimate_rate(), ranked.estimate_rate("qini"), ranked.estimate_qini_gain(0.2)
        estimates.append([(mean.value, mean.standard_error) for mean in (*means, ranked.calibration_slope)])
    values, errors = np.transpose(estimates)
    assert errors.mean(axis=1) == pytest.approx(values.std(axis=1), rel=0.1)


def test_weights_equal_clustered_copies():
    rng = np.random.default_rng(0)
    predicted, scores, copy_counts = rng.integers(6, size=400), rng.normal(size=400), rng.integers(1, 4, 400)
    rows = np.repeat(np.arange(400), copy_counts)
    weighted = rank_rows(predicted, LinearScore.from_values(scores, copy_counts)).estimate_rate("qini")
    copied = rank_rows(predicted[rows], LinearScore.from_values(scores[rows], None, rows)).estimate_rate("qini")
    assert (weighted.value, weighted.standard_error) == pytest.approx((copied.value, copied.standard_error))


def test_true_ranking_passes_and_is_calibrated():
    finding = analyse(fit_all_columns(*make_stepped_study(), post=["later"]), "ranking")
    assert finding.verdict == "Yes"
    assert len(finding.table) in (4, 5)  # The effect has four values, and rows that tie stay together.
    assert list(finding.table.observed) == pytest.approx(list(finding.table.predicted), abs=0.7)


def test_modifiers_selected_from_noise_do_not_pass():
    statistics = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = fit_model(rng.normal(size=(400, 60)), rng.normal(size=400), np.arange(400) % 2, recipe="hte-fit")
        area = rank_held_out_rows(model.result_)[0].estimate_rate("qini")
        statistics.append(area.value / area.standard_error)
    assert abs(np.mean(statistics)) < 1


def test_split_keeps_clusters_whole():
    trained_on, tested_on = [], []

    class RecordingEstimator:
        offers = ("groups",)

        def fit(self, problem, selection):
            trained_on.append(set(problem.values(2)))
            self.effects = build("estimator", "t-learner").fit(problem, selection)
            return self

        def predict(self, features):
            tested_on.append(set(features[:, 0]))
            return self.effects.predict(features)

    _, outcome, treatment = make_stepped_study(1000)
    site = np.arange(1000) // 5
    rank_held_out_rows(
        fit_all_columns(pd.DataFrame({"a": site / 7}), outcome, treatment, groups=site, estimator=RecordingEstimator())
    )
    assert min(len(tested_on[-1]), len(trained_on[-1])) > 90
    assert not tested_on[-1] & trained_on[-1]


def test_is_not_applicable_without_modifier():
    table, outcome, treatment = make_stepped_study(300)
    with pytest.raises(NotApplicable, match="no ranking to test"):
        analyse(fit_all_columns(table[[]], outcome, treatment), "ranking")
