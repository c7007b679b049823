"""Small studies of each design, with a known answer."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from htefs_core import HTEFS


class Study(NamedTuple):
    table: pd.DataFrame
    outcome: pd.Series
    treatment: np.ndarray
    truth: float
    design: dict

    def fit(self, table=None, design=None, **options):
        """The columns x0, x1, ... are declared to come first, so that a test is of the design alone."""
        model = HTEFS(**{"pre": ["x*"], **options})
        design = self.design if design is None else design
        return model.fit(self.table if table is None else table, self.outcome, treatment=self.treatment, **design)


def draw_columns(rng, rows, count=2):
    return pd.DataFrame(rng.normal(size=(rows, count))).add_prefix("x")


def draw_bernoulli(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(np.asarray(log_odds))).astype(int)


def make_dropout_study(seed, rows=800):
    rng = np.random.default_rng(seed)
    x, t = draw_columns(rng, rows), rng.integers(2, size=rows)
    y = x.x0 + t * (1 + 1.5 * x.x1) + rng.normal(size=rows)
    return Study(x, y.mask(draw_bernoulli(rng, x.x1 + t * x.x0 - 1) == 1), t, 1, {})


HORIZON = 500


def make_censored_study(seed, rows=600):
    """Frail rows are censored early if they are treated, and late if they are not."""
    rng = np.random.default_rng(seed)
    x = draw_columns(rng, rows)
    t, rate = draw_bernoulli(rng, 0.5 * x.x0), np.exp(0.7 * x.x0.to_numpy()) / 500
    death = rng.exponential(1 / (rate * np.where(t, 0.6, 1)))
    censoring = rng.exponential(900 * np.exp(0.7 * x.x0 * (1 - 2 * t)))
    treated, control = ((1 - np.exp(-hazard * HORIZON)) / hazard for hazard in (0.6 * rate, rate))
    days, died = pd.Series(np.minimum(death, censoring), name="days"), pd.Series(1 * (death <= censoring), name="died")
    return Study(x, days, t, np.mean(treated - control), {"event": died})


def make_offer_study(seed, rows=1000, offer_strength=1.5):
    """Motivated rows take the treatment, some of them with no offer. The offer is random given x0."""
    rng = np.random.default_rng(seed)
    x, motivation = draw_columns(rng, rows), rng.normal(size=rows)
    offer = draw_bernoulli(rng, 0.7 * x.x0)
    t = 1 * (motivation + offer_strength * offer > 1)
    y = x.x0 + 2 * motivation + t + 0.5 * rng.normal(size=rows)
    return Study(x, y, t, 1, {"assigned": pd.Series(offer, name="offer")})


def make_grouped_study(seed, count=200, size=4):
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(count), size)
    level, x = rng.normal(size=count)[shop], draw_columns(rng, len(shop))
    x["x0"] += 0.7 * level
    t = draw_bernoulli(rng, level + 0.5 * x.x0)
    return Study(x, x.x0 + 3 * level + 2 * t + rng.normal(size=len(x)), t, 2, {"groups": pd.Series(shop, name="shop")})


def make_cluster_trial(seed, count=30, size=20):
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(count), size)
    x, t = draw_columns(rng, len(school)), (rng.permutation(count) % 2)[school]
    y = x.x0 + 0.5 * rng.normal(size=count)[school] + 0.5 * t + rng.normal(size=len(x))
    return Study(x.assign(school=school + 1), y, t, 0.5, {})


def make_staggered_panel(seed, firms=80, years=6, drift=0.0):
    """Strong firms start sooner or later, their effect grows, and each firm's shocks last."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    level = rng.normal(size=firms)
    start = np.where(draw_bernoulli(rng, level), rng.integers(min(2, years - 1), years, firms), 99)[firm]
    x, t, effect = draw_columns(rng, len(firm)), 1 * (year >= start), 1 + 0.5 * (year - start)
    shocks = 0.5 * rng.normal(size=(firms, years)).cumsum(axis=1).ravel() + drift * year * (start < 99)
    y = x.x0 + 2 * level[firm] + 0.3 * year**2 + effect * t + shocks
    return Study(x.assign(firm=firm + 1, year=2010 + year), y, t, effect[t == 1].mean(), {})


def make_confounded_study(seed, rows=800):
    """The truth is the effect on the treated."""
    rng = np.random.default_rng(seed)
    x = draw_columns(rng, rows)
    t = draw_bernoulli(rng, x.x0)
    return Study(x, x.x0 + t * (1 + x.x0) + rng.normal(size=rows), t, (1 + x.x0)[t == 1].mean(), {})


def get_standard_error(model):
    return np.ptp(model.ate_interval()) / 3.92


def join_notes(model):
    return " ".join(model.notes_)


def make_delayed_entry_study(seed, row_count=1500):
    """Treated rows enter late, the frail ones later still. Only rows that survive until their entry are sampled."""
    rng = np.random.default_rng(seed)
    x = draw_columns(rng, row_count)
    t, rate = draw_bernoulli(rng, 0.5 * x.x0), np.exp(0.5 * x.x0.to_numpy()) / 600
    entry = t * np.maximum(rng.uniform(-100, 400, row_count) + 40 * x.x0.to_numpy(), 0)
    death, censoring = rng.exponential(1 / (rate * np.where(t, 0.6, 1))), entry + rng.exponential(1500, row_count)
    treated, control = ((1 - np.exp(-hazard * HORIZON)) / hazard for hazard in (0.6 * rate, rate))
    rows = death > entry
    table = x.assign(days=np.minimum(death, censoring), died=death <= censoring, entry=entry)[rows]
    design = {"event": table.died, "entry": table.entry}
    return Study(x[rows], table.days, t[rows], np.mean((treated - control)[rows]), design)


def make_age_scale_study(seed, row_count=1500):
    """The time is age. Nobody enters before 60, each row is followed for 12 years, and the treatment does nothing."""
    rng = np.random.default_rng(seed)
    x, t = draw_columns(rng, row_count), rng.integers(2, size=row_count)
    entry = 60 + 20 * rng.beta(1, 1 + 2 * (1 - t))
    death = entry + rng.exponential(15 * np.exp(-0.5 * x.x0.to_numpy()))
    age = pd.Series(np.minimum(death, entry + 12), name="age")
    return Study(x, age, t, 0, {"event": death <= entry + 12, "entry": entry})


def make_dynamic_panel(seed, compute_effect=lambda elapsed: 1 + 0.5 * elapsed, store_count=200, year_count=8):
    """The truth is each row's effect, and NaN in the untreated rows."""
    rng = np.random.default_rng(seed)
    store, year = np.divmod(np.arange(store_count * year_count), year_count)
    level = rng.normal(size=store_count)
    start = np.where(draw_bernoulli(rng, level), rng.integers(2, year_count, store_count), 99)[store]
    x, t = draw_columns(rng, len(store)), 1 * (year >= start)
    effects = np.where(t, compute_effect(np.maximum(year - start, 0)), np.nan)
    y = x.x0 + 2 * level[store] + 0.3 * year**2 + np.nan_to_num(effects) + rng.normal(size=len(x))
    return Study(x.assign(store=[f"s{index}" for index in store], year=2010 + year), y, t, effects, {})


def make_before_after_study(seed, person_count=300):
    """The treatment column marks the treated group in both periods."""
    rng = np.random.default_rng(seed)
    person, post = np.divmod(np.arange(2 * person_count), 2)
    x, group = draw_columns(rng, len(person)), rng.integers(2, size=person_count)[person]
    y = x.x0 + 2 * group + post + group * post + 2 * rng.normal(size=person_count)[person] + rng.normal(size=len(x))
    return Study(x.assign(person=[f"p{index}" for index in person], post=post), y, group, 1, {})


def make_session_study(seed, user_count=800):
    """A row per session. Users are assigned whole, and most have one session."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(user_count), np.minimum(rng.zipf(2.5, user_count), 15))
    x, t = draw_columns(rng, len(user)), rng.integers(2, size=user_count)[user]
    y = x.x0 + 0.5 * t + rng.normal(size=user_count)[user] + 0.5 * rng.normal(size=len(x))
    return Study(x.assign(user=[f"u{index}" for index in user]), y, t, 0.5, {})


DESIGNS = {
    "dropout": (make_dropout_study, {}),
    "censored": (make_censored_study, {"horizon": HORIZON}),
    "offered": (make_offer_study, {}),
    "weak offer": (partial(make_offer_study, offer_strength=0.15), {}),
    "shops": (make_grouped_study, {}),
    "schools": (make_cluster_trial, {}),
    "staggered": (make_staggered_panel, {}),
    "treated": (make_confounded_study, {"population": "treated"}),
    "delayed entry": (make_delayed_entry_study, {"horizon": HORIZON}),
    "age scale": (make_age_scale_study, {}),
    "before and after": (make_before_after_study, {"after": "post"}),
    "sessions": (make_session_study, {}),
}
