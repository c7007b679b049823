"""Kinds of table that the labelled studies have too few of, most of them without a post-treatment column."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.training.timing.studies import Study

TABLE_COUNTS = {"clean": 120, "outcome proxies": 20, "mediator": 40, "follow-up": 20}
MEASUREMENT_SCALES = (
    lambda rng, values: values,
    lambda rng, values: (3 + values).round().clip(1, 5),
    lambda rng, values: 1.0 * (values > rng.normal(0, 0.7)),
    lambda rng, values: np.exp(0.7 * values),
    lambda rng, values: 1.0 * rng.poisson(np.exp(0.7 * np.minimum(values, 4) + 0.5)),
)


def standardize_values(values):
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)


def draw_covariates(rng):
    """Columns that share up to three latent factors, as numbers, ratings, flags, amounts or counts."""
    row_count, factor_count = int(400 * 12 ** rng.random()), rng.integers(4)
    width = rng.choice([2, 3, 5, 8, 12, 20, 30, 60])
    loadings = rng.uniform(0.4, 1.3, (factor_count, width)) * (rng.random((factor_count, width)) < rng.choice([0.4, 1]))
    values = rng.normal(size=(row_count, factor_count)) @ loadings + rng.normal(size=(row_count, width))
    values = standardize_values(values)
    scales = rng.integers(5, size=width) if rng.random() < 0.6 else np.full(width, rng.integers(2))
    return pd.DataFrame({f"x{j}": MEASUREMENT_SCALES[scales[j]](rng, values[:, j]) for j in range(width)})


def simulate_study(rng, table, kind="clean"):
    """Draw a treatment and an outcome for the covariates in `table`, and the post-treatment columns of `kind`."""
    z = np.clip(standardize_values(table.to_numpy(float)), -4, 4)
    (row_count, width), signs = z.shape, rng.choice([1, rng.choice([-1, 1])], table.shape[1])

    def combine_columns(columns):
        return standardize_values(z[:, columns] @ (rng.uniform(0.4, 1, len(columns)) * signs[columns]))

    order, count, design = rng.permutation(width), rng.integers(1, 5), rng.integers(4)
    risk = combine_columns(order[: count + rng.integers(4)])
    unrelated = combine_columns(rng.permutation(width)[: rng.integers(1, 7)])
    selection = [0 * risk, risk, combine_columns(order[:count]), unrelated + risk / 2][design]
    treatment = 1 * (
        rng.random(row_count) < expit(0.2 * 9 ** rng.random() * selection + rng.normal(0, 1 if design else 0.4))
    )
    mean = 0.4 * 10 ** rng.random() * risk + rng.choice([0, 0.2, 0.5, 1, 2]) * rng.choice([-1, 1]) * treatment
    post = {}
    if kind == "mediator":
        noises = [rng.uniform(-1.7, 1.7, row_count), rng.normal(size=row_count), rng.gamma(3, 0.6, row_count)]
        post["x101"] = rng.uniform(0.7, 2) * treatment + z[:, rng.integers(width)] / 2 + rng.choice(noises)
        mean = mean + rng.random() * post["x101"]
    outcome = mean + rng.normal(size=row_count)
    scaled = standardize_values(outcome)
    for index in range(count // 2 + 1 if kind == "outcome proxies" else 0):
        proxy = standardize_values(rng.uniform(0.5, 2) * scaled + rng.normal(size=row_count))
        post[f"x{101 + index}"] = MEASUREMENT_SCALES[rng.integers(5)](rng, proxy)
    if kind == "follow-up":
        event_time = rng.exponential(rng.uniform(500, 4000) * np.exp(standardize_values(mean) / 2))
        end_time = 1000 * (1 - rng.uniform(0, 1, row_count) * rng.uniform(0.1, 0.9))
        outcome, post["x101"] = 1.0 * (event_time < end_time), np.minimum(event_time, end_time).round()
    elif kind != "mediator":
        forms = [outcome, outcome, 1.0 * (scaled > rng.random()), np.maximum(np.expm1(0.7 * scaled), 0)]
        outcome = [*forms, MEASUREMENT_SCALES[rng.integers(5)](rng, scaled)][rng.integers(5)]
    table = table.reset_index(drop=True).assign(**post)
    return Study(kind, table, pd.Series(treatment, name="t"), pd.Series(outcome, name="y"), post, design == 0)


def simulate_studies(rng):
    kinds = [kind for kind, count in TABLE_COUNTS.items() for _ in range(count)]
    return [simulate_study(rng, draw_covariates(rng), kind) for kind in kinds]


def resimulate_study(rng, study):
    """The study's numeric pre-treatment columns with a new treatment and outcome; None if there are too few."""
    table = study.remove_post_columns().table.select_dtypes("number").head(4000)
    table = table.loc[:, table.std() > 0].fillna(table.median())
    return simulate_study(rng, table) if table.shape[1] >= 3 else None
