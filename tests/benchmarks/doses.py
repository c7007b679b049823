"""Measures a dose's fit over seeds: `python tests/benchmarks/doses.py MEASURE [SEED_COUNT] [SCENARIO ...]`.

MEASURE is `estimates`, `policy`, or `speed`, which compares the CPU time with that of a two-arm fit of the same table.

`band` is the share of seeds in which the band holds the whole curve. Errors are root mean squares in standard
deviations of the noise. The columns are undeclared, so column selection is measured too.
"""

import sys
import time

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.special import expit
from threadpoolctl import threadpool_limits

from htefs_core import HTEFS

ROW_COUNT, POPULATION_SIZE, COLUMN_COUNT, GROUP_SIZE = 1500, 20_000, 8, 25
SHIFT, COST = 0.02, 0.1


@frozen
class Scenario:
    effect: object
    """A function of the dose and the covariates."""
    dose: str = "normal"
    noise: str = "normal"


SCENARIOS = {
    "flat": Scenario(lambda dose, x: 0 * dose),
    "linear": Scenario(lambda dose, x: dose * (0.3 + 0.2 * x[2])),
    "weak-wave": Scenario(lambda dose, x: 0.3 * dose + 0.12 * np.sin(2 * dose)),
    "threshold": Scenario(lambda dose, x: 0.7 * (dose > 0.4)),
    "u-shape": Scenario(lambda dose, x: 0.35 * np.abs(dose) ** 1.5),
    "u-in-subgroup": Scenario(lambda dose, x: np.where(x[5] > 0, 0.25, -0.25) * (dose**2 - 1)),
    "shape-by-subgroup": Scenario(lambda dose, x: np.where(x[5] > 0.3, np.tanh(2 * dose), 0.3 * dose**2)),
    "moving-optimum": Scenario(lambda dose, x: -0.25 * (dose - 0.7 * x[0]) ** 2),
    "skewed-log": Scenario(lambda dose, x: 0.6 * np.log(dose), "skewed"),
    "jump-at-0": Scenario(lambda dose, x: 0.6 * (dose > 0) + 0.2 * dose, "zero-inflated"),
    "eight-prices": Scenario(lambda dose, x: -np.sqrt(dose) * (1 + 0.3 * (x[2] > 0)), "discrete"),
    "heteroscedastic": Scenario(lambda dose, x: 0.5 * np.tanh(dose), "heteroscedastic", "heteroscedastic"),
    "clusters": Scenario(lambda dose, x: 0.5 * np.tanh(dose), noise="clustered"),
    "binary": Scenario(lambda dose, x: 0.8 * dose, noise="binary"),
}


def draw_doses(kind, x, rng, group_shifts):
    spread = 0.4 + 0.5 * np.abs(x[1]) if kind == "heteroscedastic" else 0.8
    latent = 0.45 * x[0] + 0.6 * (np.abs(x[1]) - 0.8) + group_shifts + spread * rng.normal(size=x.shape[1])
    if kind == "skewed":
        return np.exp(0.8 * latent)
    if kind == "zero-inflated":
        return np.where(latent > -0.2, np.exp(0.3 * x[0] + 0.5 * rng.normal(size=len(latent))), 0)
    return 4.99 + np.floor(1.6 * latent + 4).clip(0, 7) if kind == "discrete" else latent


def compute_mean_outcome(scenario, dose, x):
    index = x[0] + 0.7 * np.abs(x[1]) + 0.5 * x[2] * x[3] + 0.5 * x[3] + scenario.effect(dose, x)
    return expit(index - 1) if scenario.noise == "binary" else index


def draw_study(scenario, row_count, rng):
    x, groups = rng.normal(size=(COLUMN_COUNT, row_count)), np.arange(row_count) // GROUP_SIZE
    is_clustered = scenario.noise == "clustered"
    # The groups confound the dose.
    group_effects = rng.normal(size=groups[-1] + 1)[groups] * is_clustered
    dose = draw_doses(scenario.dose, x, rng, 0.5 * group_effects)
    mean = compute_mean_outcome(scenario, dose, x)
    scale = np.exp(0.3 * x[3] + 0.2 * dose) if scenario.noise == "heteroscedastic" else 1
    outcome = mean + 0.7 * group_effects + scale * rng.normal(size=row_count)
    outcome = (rng.random(row_count) < mean).astype(int) if scenario.noise == "binary" else outcome
    return x, dose, outcome, groups if is_clustered else None


def build_table(x):
    return pd.DataFrame(x.T).add_prefix("x")


def fit_study(x, treatment, outcome, groups, treatment_type="dose"):
    return HTEFS(treatment_type=treatment_type).fit(build_table(x), outcome, treatment=treatment, groups=groups)


def measure_estimates(scenario, seed, population):
    model = fit_study(*draw_study(scenario, ROW_COUNT, np.random.default_rng(seed)))
    all_x, all_doses = population
    grid = np.quantile(all_doses, np.linspace(0.05, 0.95, 19), method="inverted_cdf")
    curve = model.estimate_dose_response(grid)
    expected = np.array([compute_mean_outcome(scenario, np.full(POPULATION_SIZE, d), all_x).mean() for d in grid])
    is_covered = (curve.low <= expected) & (expected <= curve.high)

    test_x, pair = all_x[:, :500], grid[[5, -2]]
    rows = build_table(test_x)
    effects = np.diff([compute_mean_outcome(scenario, np.full(500, d), test_x) for d in pair], axis=0)[0]
    low, high = model.predict_interval(rows, doses=pair)
    # The average slope excludes a jump at 0.
    slopes = np.diff([compute_mean_outcome(scenario, all_doses + d, all_x) for d in (-SHIFT, SHIFT)], axis=0)[0]
    slope, (slope_low, slope_high) = slopes[all_doses != 0].mean() / (2 * SHIFT), model.ate_interval()
    return {
        "band": is_covered.all(),
        "band_width": (curve.high - curve.low).mean(),
        "curve_error": np.mean((curve["mean"] - expected) ** 2),
        "slope": slope_low <= slope <= slope_high,
        "slope_width": slope_high - slope_low,
        "slope_bias": model.ate_ - slope,
        "rows": np.mean((low <= effects) & (effects <= high)),
        "row_width": np.mean(high - low),
        "row_error": np.mean((model.predict(rows, doses=pair) - effects) ** 2),
        "modifiers": len(model.modifiers_),
    }


def measure_policy(scenario, seed, population):
    model, (all_x, all_doses) = fit_study(*draw_study(scenario, ROW_COUNT, np.random.default_rng(seed))), population
    policy = model.policy(cost=COST)
    doses = policy.assign(build_table(all_x))
    changes = compute_mean_outcome(scenario, doses, all_x) - compute_mean_outcome(scenario, all_doses, all_x)
    gain, (low, high) = np.mean(changes - COST * (doses - all_doses)), policy.gain_interval()
    return {"covered": low <= gain <= high, "width": high - low, "bias": policy.gain - gain, "gain": gain}


def measure_speed(scenario, seed, population):
    x, dose, outcome, groups = draw_study(scenario, ROW_COUNT, np.random.default_rng(seed))
    seconds = {}
    for name, treatment, treatment_type in (("dose", dose, "dose"), ("arms", dose > np.median(dose), "arms")):
        start = time.process_time()
        fit_study(x, treatment, outcome, groups, treatment_type)
        seconds[name] = time.process_time() - start
    return seconds | {"ratio": seconds["dose"] / seconds["arms"]}


def measure_scenario(measure, name, seeds):
    scenario = SCENARIOS[name]
    x, dose, *_ = draw_study(scenario, POPULATION_SIZE, np.random.default_rng(2**31))
    # Antithetic rows make the population's means nearly exact.
    x[2:, POPULATION_SIZE // 2 :] = -x[2:, : POPULATION_SIZE // 2]
    means = pd.DataFrame([measure(scenario, seed, (x, dose)) for seed in seeds]).mean()
    means[means.index.str.endswith("_error")] **= 0.5
    return means


if __name__ == "__main__":
    measure = {"estimates": measure_estimates, "policy": measure_policy, "speed": measure_speed}[sys.argv[1]]
    seed_count, names = int(sys.argv[2]) if sys.argv[2:] else 200, sys.argv[3:] or SCENARIOS
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure_scenario(measure, name, range(seed_count)) for name in names}).T
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())
