"""Coverage of the average's 95% interval. Run: python -m tests.benchmarks.score_coverage [SEED_COUNT] [CASE ...]"""

import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from htefs_core import HTEFS, InputError

ROW_COUNT = 1500


def make_table(rng, row_count=ROW_COUNT):
    return pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["risk", "age", "noise"])


def fit_three_arms(rng, population="all", **options):
    """Both treated arms have the effect 1 + risk, and symmetric selection on risk, so each population's is 1."""
    table = make_table(rng)
    arms = (np.outer(table.risk, [0, 0.7, -0.7]) + rng.gumbel(size=(ROW_COUNT, 3))).argmax(axis=1)
    outcome = table.risk + table.age + (arms > 0) * (1 + table.risk) + rng.normal(size=ROW_COUNT)
    return HTEFS(pre=list(table), population=population, **options).fit(table, outcome, treatment=arms)


def fit_known_propensities(rng):
    table, hidden = make_table(rng), rng.normal(size=ROW_COUNT)
    utilities = np.outer(hidden, [0, 0.7, -0.4])
    arms = (utilities + rng.gumbel(size=(ROW_COUNT, 3))).argmax(axis=1)
    outcome = hidden + table.age + (arms > 0) * (1 + table.risk) + rng.normal(size=ROW_COUNT)
    propensity = pd.DataFrame(softmax(utilities, axis=1))
    return HTEFS(pre=list(table)).fit(table, outcome, treatment=arms, propensity=propensity)


def fit_two_arms(rng, **options):
    table = make_table(rng)
    treatment = rng.random(ROW_COUNT) < expit(0.7 * table.risk)
    outcome = table.risk + table.age + treatment * (1 + table.risk) + rng.normal(size=ROW_COUNT)
    return HTEFS(pre=list(table), **options).fit(table, outcome, treatment=treatment)


def fit_interaction_confounder(rng):
    table = pd.DataFrame(rng.integers(2, size=(ROW_COUNT, 6))).add_prefix("flag")
    differs = table.flag2 ^ table.flag4
    treatment = rng.random(ROW_COUNT) < expit(2 * differs - 1)
    return HTEFS(pre=list(table)).fit(table, treatment + 2 * differs + rng.normal(size=ROW_COUNT), treatment=treatment)


def fit_dozen_clusters(rng, treated_count=6, cluster_covariate_count=0, **options):
    clusters = np.repeat(np.arange(12), rng.integers(15, 120, 12))
    table, treatment = make_table(rng, len(clusters)), (rng.permutation(12) < treated_count)[clusters]
    for index in range(cluster_covariate_count):
        table[f"cluster_{index}"] = rng.normal(size=12)[clusters]
    outcome = table.age + table.iloc[:, -1] / 2 + 0.7 * rng.normal(size=12)[clusters] + rng.normal(size=len(clusters))
    model = HTEFS(pre=list(table), randomized=True, **options)
    return model.fit(table, outcome + treatment, treatment=treatment, groups=clusters)


CASES = {
    "three_arms": fit_three_arms,
    "three_arms_treated": partial(fit_three_arms, population="treated"),
    "three_arms_overlap": partial(fit_three_arms, population="overlap"),
    "three_arms_linear_models": partial(fit_three_arms, outcome_model="linear", propensity_model="linear"),
    "known_propensities": fit_known_propensities,
    "boosted_models": partial(fit_two_arms, outcome_model="boosted", propensity_model="boosted"),
    "r_learner": partial(fit_two_arms, estimator="r-learner"),
    "interaction_confounder": fit_interaction_confounder,
    "dozen_clusters": fit_dozen_clusters,
    "dozen_clusters_5_treated": partial(fit_dozen_clusters, treated_count=5),
    "dozen_clusters_covariates": partial(fit_dozen_clusters, cluster_covariate_count=3),
    "dozen_clusters_t_learner": partial(fit_dozen_clusters, estimator="t-learner"),
}


def measure_coverage(fit_case, seed_count):
    """The coverage of the true average, which is 1, and the count of seeds on which the fit is refused."""
    bounds = []
    for seed in range(seed_count):
        with suppress(InputError):  # a cluster-level covariate can separate a dozen clusters' arms by chance
            bounds.append(fit_case(np.random.default_rng(seed)).ate_interval())
    low, high = np.moveaxis(bounds, 1, 0)
    return np.mean((low <= 1) & (high >= 1)), seed_count - len(bounds)


if __name__ == "__main__":
    seed_count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with threadpool_limits(1):
        for name in sys.argv[2:] or CASES:
            coverage, refusal_count = measure_coverage(CASES[name], seed_count)
            print(f"{name:28} {coverage:.1%}, {refusal_count} refused", flush=True)
