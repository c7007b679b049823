"""Times the searches and the scorers. Run it from the repository's root: python -m tests.benchmarks.search"""

import time
from types import SimpleNamespace

import numpy as np
from attrs import evolve
from econml.metalearners import TLearner
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from htefs_core import Problem, Selection, build


def study(rows, columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    treatment = rng.random(rows) < expit(x[:, 0] - 0.5 * x[:, 1])
    outcome = x[:, :5].sum(axis=1) + np.abs(x[:, 5]) + treatment * (1 + x[:, 2] + x[:, 6]) + rng.normal(size=rows)
    return Problem.from_arrays(x, treatment, outcome)


def seconds(run, repeats=3):
    """The least CPU time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def hte_fit(problem, search="forward", scorer="tau-risk"):
    parts = SimpleNamespace(search=build("search", search), scorer=build("scorer", scorer))
    return build("stage", "hte-fit").run(problem, Selection.everything(problem), parts).kept


def econml_forward(problem, count, loss=None):
    """Forward search that refits EconML's T-learner for each candidate, in `count` of five folds."""
    loss, folds = loss or build("scorer", "tau-risk").prepare(problem, list(problem.columns)), problem.folds(5)

    def score(subset):
        features, total = problem.matrix(subset), 0
        for held in (folds == fold for fold in range(count)):
            model = TLearner(models=LinearRegression())
            model.fit(problem.outcome[~held], problem.treatment[~held], X=features[~held])
            total += loss(model.effect(features[held]), held) * held.mean()
        return total

    return build("search", "forward").select(list(problem.columns), lambda subsets: list(map(score, subsets)))


def search_alone():
    problem = study(8000, 30)
    chosen = hte_fit(problem)  # leaves the nuisances in the problem's memo, so neither side pays for them
    assert set(chosen) == set(econml_forward(problem, 5))
    fast = seconds(lambda: hte_fit(problem))
    print(f"Forward search at 8,000 x 30, Gram matrices included: {fast:.3f} s")
    for count, words in ((5, "the same five folds"), (1, "one split")):
        loop = seconds(lambda count=count: econml_forward(problem, count), repeats=1)
        print(f"  {loop / fast:.0f}x the EconML loop on {words} ({loop:.2f} s)")


def whole_stage(rows, columns):
    problem = study(rows, columns)
    usual = seconds(lambda: hte_fit(evolve(problem)))
    print(f"hte-fit at {rows:,} x {columns}: forward with tau-risk {usual:.3f} s")
    others = [("backward", "tau-risk"), *(("forward", name) for name in ("nn-pehe", "plug-in", "cfcv"))]
    for choice in (*others, ("forward", "tau-risk:nuisance=linear")):
        ratio = seconds(lambda choice=choice: hte_fit(evolve(problem), *choice), repeats=2) / usual
        print(f"  {' with '.join(choice)}: {ratio:.1f} of that")


if __name__ == "__main__":
    with threadpool_limits(1):
        search_alone()
        for size in [(2000, 10), (8000, 30), (80_000, 30), (1_000_000, 30), (8000, 200)]:
            whole_stage(*size)
