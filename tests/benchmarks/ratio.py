"""Coverage of the 95% intervals of a ratio metric's effect and lift: python -m tests.benchmarks.ratio [SEED_COUNT]"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from htefs_core import HTEFS, fit_outcomes

DESIGNS = ("trial", "confounded", "clustered", "dropout")
ROW_COUNT, CLUSTER_COUNT = 2000, 50


def compute_means(activity, treatment):
    """Each row's expected visits and spend. Active users spend more per visit, so a mean of ratios is biased."""
    visits = np.exp(0.6 * activity + 0.2 * treatment)
    return visits, visits * 10 * np.exp(0.3 * activity + 0.1 * treatment)


def compute_true_ratio(treatment):
    # E[exp(c Z)] = exp(c² / 2) for a standard normal Z.
    return 10 * np.exp(0.1 * treatment + (0.9**2 - 0.6**2) / 2)


def simulate_study(seed, design, row_count=ROW_COUNT):
    rng = np.random.default_rng(seed)
    activity, clusters = rng.normal(size=row_count), rng.integers(CLUSTER_COUNT, size=row_count)
    treatment = rng.random(row_count) < expit(0.6 * activity * (design == "confounded"))
    if design == "clustered":
        treatment = rng.permutation(CLUSTER_COUNT)[clusters] % 2 == 1
    expected_visits, expected_spend = compute_means(activity, treatment)
    visits = rng.poisson(expected_visits)
    spend = rng.gamma(2 * visits, expected_spend / expected_visits / 2)
    table = pd.DataFrame({"activity": activity, "treated": treatment.astype(int), "visits": visits, "spend": spend})
    if design == "clustered":
        return table.assign(shop=clusters, spend=spend * rng.gamma(25, 1 / 25, CLUSTER_COUNT)[clusters])
    if design == "dropout":
        table.loc[rng.random(row_count) < expit(activity - 2), "spend"] = np.nan
    return table


def measure_coverage(seed, design):
    model = HTEFS(pre=["activity"], randomized=design != "confounded", blank_outcome="dropout", random_state=seed)
    groups = "shop" if design == "clustered" else None
    table = fit_outcomes(
        model, simulate_study(seed, design), ["spend/visits"], treatment="treated", groups=groups
    ).table
    row, control, treated = table.iloc[0], compute_true_ratio(0), compute_true_ratio(1)
    return {
        "effect": row.low <= treated - control <= row.high,
        "lift": row.lift_low <= treated / control - 1 <= row.lift_high,
    }


if __name__ == "__main__":
    seed_count = int(sys.argv[1]) if sys.argv[1:] else 200
    for design in DESIGNS:
        coverage = pd.DataFrame(measure_coverage(seed, design) for seed in range(seed_count)).mean()
        print(design, coverage.to_dict(), flush=True)
