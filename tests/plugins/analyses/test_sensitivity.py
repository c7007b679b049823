import numpy as np
import pytest
import statsmodels.api as sm
from econml.validate.sensitivity_analysis import RV, sensitivity_interval

from htefs_core import NotApplicable, analyse
from htefs_plugins.analyses.sensitivity import compute_required_outcome_share, compute_robustness_value
from tests.plugins.reports.studies import fit_all_columns, make_stepped_study


@pytest.mark.parametrize("distance", [0.01, 0.3, 2.0])
def test_bounds_are_econmls(distance):
    theirs = RV(distance, 1.0, 1.0, np.zeros((3, 3)), alpha=0.05, interval_type="theta")
    assert compute_robustness_value(distance) == pytest.approx(theirs, abs=1e-5)
    needed = compute_required_outcome_share(distance, 0.9)
    low, _ = sensitivity_interval(distance, 1, 1, np.zeros((3, 3)), 0.05, needed, 0.9, 1, "theta")
    assert low == pytest.approx(0, abs=1e-9)


def test_confounder_of_the_stated_strength_does_explain_away_a_false_effect():
    rng = np.random.default_rng(0)
    seen, hidden, noise = rng.normal(size=(3, 5000))
    treatment = (hidden + rng.normal(size=5000) > 0).astype(float)
    outcome = seen + hidden + noise
    stated = analyse(fit_all_columns(seen[:, None], outcome, treatment), "sensitivity").numbers["robustness_value"]

    def share(target, *given):
        terms = (given, [*given, hidden])
        without, with_it = (sm.OLS(target, sm.add_constant(np.column_stack(each))).fit().ssr for each in terms)
        return 1 - with_it / without

    on_treatment, on_outcome = share(treatment, seen), share(outcome, seen, treatment)
    assert stated**2 / (1 - stated) == pytest.approx(on_outcome * on_treatment / (1 - on_treatment), rel=0.12)


def test_it_warns_where_a_confounder_like_a_kept_one_would_do():
    table, _, treatment = make_stepped_study()
    outcome = 2 * table.risk + 0.2 * treatment + np.random.default_rng(1).normal(size=len(table))
    finding = analyse(fit_all_columns(table[["risk"]], outcome, treatment), "sensitivity")
    assert (finding.verdict, finding.is_warning) == ("Yes, one as strong as `risk`", True)


def test_trial_has_no_hidden_confounder():
    with pytest.raises(NotApplicable, match="Random assignment"):
        analyse(fit_all_columns(*make_stepped_study(300), post=["later"], randomized=True), "sensitivity")
