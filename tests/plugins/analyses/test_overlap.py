import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from htefs_core import HTEFS, analyse, plots
from htefs_plugins.shared.nuisance import doubly_robust
from tests.plugins.reports.studies import fit_all_columns, make_stepped_study


def test_weighting_balances_the_confounder():
    table, outcome, treatment = make_stepped_study()
    finding = analyse(fit_all_columns(table, outcome, treatment, post=["later"]), "overlap")
    arms, risk = table.risk.groupby(treatment), finding.table.set_index("column").loc["risk"]
    assert risk.raw_gap == pytest.approx(np.ptp(arms.mean()) / np.sqrt(arms.var(ddof=0).mean()))
    assert risk.gap < 0.1
    assert (finding.verdict, finding.is_warning) == ("Yes, once weighted", False)


def test_histogram_shows_shared_propensities_and_merges_small_bars():
    result = fit_all_columns(*make_stepped_study(), post=["later"])
    propensity = doubly_robust(result.problem, result.selection.kept).propensity[result.problem.treatment == 1]
    shares, edges, _ = plots.overlap(result, Figure().add_subplot()).patches[0].get_data()
    sizes = np.histogram(propensity, edges)[0]
    assert shares.sum() == pytest.approx(1)
    assert (shares * len(propensity))[sizes > 50] == pytest.approx(sizes[sizes > 50])
    assert 0 < sizes[sizes < 10].sum() < 100
    assert min(sizes[shares == height].sum() for height in shares[shares > 0]) >= 10


def test_poor_overlap_is_a_warning():
    table, outcome, _ = make_stepped_study(1000)
    treatment = table.risk + np.random.default_rng(1).normal(0, 0.3, 1000) > 0
    finding = analyse(fit_all_columns(table[["risk"]], outcome, treatment), "overlap")
    assert finding.is_warning
    assert finding.verdict.startswith("Only in part")


def test_large_imbalance_in_declared_trial_is_a_warning():
    rng = np.random.default_rng(0)
    treatment = rng.integers(2, size=1000)
    table = pd.DataFrame({"weight": rng.normal(size=1000) + 0.8 * treatment, "age": rng.normal(size=1000)})
    finding = analyse(fit_all_columns(table, rng.normal(size=1000), treatment, randomized=True), "overlap")
    assert finding.is_warning
    assert f"`weight` differs by {finding.table.raw_gap.max():.2f} standard deviations" in finding.verdict


@pytest.mark.parametrize("rows_per_group", [1, 25])
def test_chance_imbalance_in_small_trial_is_reported_without_warning(rows_per_group):
    warnings = 0
    for seed in range(10):
        rng, groups = np.random.default_rng(seed), np.repeat(np.arange(60), rows_per_group)
        table, outcome = rng.normal(size=(60, 6))[groups], rng.normal(size=len(groups))
        design = {"randomized": True, "estimator": "t-learner", "groups": groups if rows_per_group > 1 else None}
        finding = analyse(fit_all_columns(table, outcome, groups % 2, **design), "overlap")
        warnings += finding.is_warning
        assert f"{finding.table.gap[0]:.2f} standard deviations" in finding.verdict
    assert warnings <= 1


def test_balance_covers_dropped_pre_treatment_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["risk", "distance", "noise"])
    treatment = table.risk / 2 + table.distance + rng.logistic(size=3000) > 0
    model = HTEFS(pre=list(table)).fit(table, table.risk + treatment + rng.normal(size=3000), treatment=treatment)
    finding = analyse(model.result_, "overlap")
    assert "distance" not in model.features_
    assert set(finding.table.column) == set(table)
    assert finding.verdict.startswith("Only in the kept columns: `distance` differs by")
