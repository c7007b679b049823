"""Fits the weights of the timing sources by one penalized logistic regression, iterated with the beliefs."""

from functools import cached_property

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from htefs_core import Selection, build, installed
from htefs_plugins.timing.evidence.beliefs import compute_trial_signals
from htefs_plugins.timing.evidence.fitted import FittedSource
from htefs_plugins.timing.names.cues import CUE_SIGNALS, find_cues
from htefs_plugins.timing.stage import declare_findings
from htefs_plugins.timing.stage.combination import ROUND_COUNT, combine_evidence, compute_table_signals
from htefs_plugins.timing.stage.least_squares import LinearAdjustment
from tests.training.timing.studies import Study

ITERATION_COUNT = 3
# The mean and standard deviation of each weight's prior. A cue is in the vocabulary because it is believed to count.
CUE_PRIOR, SIGNAL_PRIOR = (1.5, 0.4), (0.0, 1.0)


@frozen(eq=False, slots=False)
class Example:
    study: Study
    variant: str
    fold: int
    weight: float

    @cached_property
    def problem(self):
        problem = self.study.build_problem()
        return declare_findings(problem, build("stage", "leaks").run(problem, Selection.everything(problem), None))

    @cached_property
    def columns(self):
        """Each column's label and weight. It counts more if an error would move the estimate, and less among many."""
        linear, nodes = LinearAdjustment.from_problem(self.problem), list(self.problem.columns)
        pre = {*nodes} - self.study.get_post_nodes(self.problem)
        effect, standard_error = linear.estimate_effect(pre)
        shifts = np.array([abs(linear.estimate_effect(pre ^ {node})[0] - effect) / standard_error for node in nodes])
        is_undeclared = ~np.isin(nodes, [*self.problem.pre, *self.problem.post])
        weights = 4 * self.weight * is_undeclared * (1 + 1.5 * np.log1p(shifts)) / np.sqrt(len(nodes))
        return pd.DataFrame({"is_post": ~np.isin(nodes, [*pre]), "weight": weights, "fold": self.fold})


def fit_weights(examples):
    """Return the weights, and the signals and the labelled columns of the last iteration."""
    examples = [one for one in examples if one.problem.columns.keys() - one.problem.pre - one.problem.post]
    columns = pd.concat([example.columns for example in examples], ignore_index=True)
    sources = {name: build("timing", name) for name in installed("timing")}
    sources = {name: one for name, one in sources.items() if isinstance(one, FittedSource) or name == "words"}
    weights = {name: {} for name in sources} | {
        "joint": {"base rate": -1.5},
        "trial": {"base rate": 0.0},
        "words": dict.fromkeys(CUE_SIGNALS, CUE_PRIOR[0]),
    }
    for _ in range(ITERATION_COUNT):
        sources = {name: evolve(source, weights=weights[name]) for name, source in sources.items()}
        evidence = [combine_evidence(example.problem, sources, weights, ROUND_COUNT - 1) for example in examples]
        trial = _fit_trial_weights(examples, evidence)
        tables = [_compute_signals(sources, one.compute_beliefs(trial)) for one in evidence]
        signals = pd.DataFrame({key: np.concatenate([table[key] for table in tables]) for key in tables[0]})
        weights = {"joint": {}, "trial": trial}
        for (source, name), value in fit_coefficients(signals, columns).items():
            weights.setdefault(source, {})[name] = round(value, 2)
    return weights, signals, columns


def fit_coefficients(signals, columns):
    """All but the table's own signals are constrained to be nonnegative."""
    design, sources = signals.to_numpy(), signals.columns.get_level_values(0)
    labels, weights = columns.is_post.to_numpy(float), columns.weight.to_numpy()
    means, scales = np.transpose([CUE_PRIOR if source == "words" else SIGNAL_PRIOR for source in sources])

    def compute_loss(coefficients):
        scores, deviations = design @ coefficients, (coefficients - means) / scales
        loss = weights @ (np.logaddexp(0, scores) - labels * scores) + deviations @ deviations / 2
        return loss, design.T @ (weights * (expit(scores) - labels)) + deviations / scales

    bounds = [(None if source == "joint" else 0, None) for source in sources]
    return pd.Series(minimize(compute_loss, means, jac=True, method="L-BFGS-B", bounds=bounds).x, signals.columns)


def compute_held_out_loss(signals, columns):
    """The weighted log loss, cross-validated by study."""
    total = 0.0
    for fold, rows in columns.groupby("fold"):
        is_training = columns.fold != fold
        scores = signals[~is_training] @ fit_coefficients(signals[is_training], columns[is_training])
        total += rows.weight @ (np.logaddexp(0, scores) - rows.is_post * scores)
    return total / columns.weight.sum()


def _fit_trial_weights(examples, evidence):
    signals = pd.DataFrame([compute_trial_signals(one.problem, one.name_log_odds) for one in evidence])
    labels, weights = zip(*((example.study.is_randomized, example.weight) for example in examples), strict=True)
    model = LogisticRegression(fit_intercept=False).fit(signals, labels, weights)
    return dict(zip(signals, model.coef_[0].round(2).tolist(), strict=True))


def _compute_signals(sources, beliefs):
    problem, cues = beliefs.problem, find_cues(beliefs.problem)
    signals = {
        ("joint", name): [value] * len(problem.columns) for name, value in compute_table_signals(problem).items()
    }
    for name in CUE_SIGNALS:
        signals["words", name] = [
            sum(cue.value for cue in cues[node] if cue.signal == name) for node in problem.columns
        ]
    for source_name, source in sources.items():
        if isinstance(source, FittedSource):
            signals |= {(source_name, name): signal.values for name, signal in source.compute_signals(beliefs).items()}
    return signals
