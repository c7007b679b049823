"""Times each adapter's fit and predictions against its library's own. Run: python -m tests.benchmarks.adapters"""

import warnings
from copy import deepcopy
from importlib.util import find_spec

from attrs import evolve
from econml import dml, dr, metalearners
from threadpoolctl import threadpool_limits

from htefs_core import Selection, build
from htefs_plugins.shared.base_models import build_regressor
from htefs_plugins.shared.nuisance import nuisance_models
from tests.benchmarks.search import seconds, study

PROBLEM = study(8000, 30)
X, T, Y = PROBLEM.features, PROBLEM.treatment, PROBLEM.outcome


def econml_cases():
    """Each adapter, and the library's estimator with boosted first-stage models."""
    boosted, (outcome, treatment) = build_regressor("boosted", PROBLEM), nuisance_models("boosted", 0)
    residuals = {"model_y": outcome, "model_t": treatment, "discrete_treatment": True, "random_state": 0}
    libraries = {
        "s-learner": metalearners.SLearner(overall_model=boosted),
        "t-learner": metalearners.TLearner(models=build_regressor("linear", PROBLEM)),
        "t-learner:base=boosted": metalearners.TLearner(models=boosted),
        "x-learner": metalearners.XLearner(models=boosted, propensity_model=nuisance_models("linear", 0)[1]),
        "dr-learner": dr.LinearDRLearner(model_regression=outcome, model_propensity=treatment, random_state=0),
        "r-learner": dml.LinearDML(**residuals),
        "causal-forest:trees=20": dml.CausalForestDML(n_estimators=20, n_jobs=1, **residuals),
    }

    def run(model):
        model.fit(Y, T, X=X)
        model.effect(X)

    for spec, library in libraries.items():
        yield spec, spec, library, run
    yield "a LinearDML object", libraries["r-learner"], libraries["r-learner"], run


def causalml_cases():
    from causalml.inference.meta import BaseTRegressor
    from causalml.inference.tree import CausalRandomForestRegressor

    def run(model):
        model.fit(X, treatment=T, y=Y)
        model.predict(X)

    spec, learner = "uplift-forest:trees=10,balance=false", BaseTRegressor(build_regressor("boosted", PROBLEM))
    yield spec, spec, CausalRandomForestRegressor(10, max_depth=5, random_state=0, n_jobs=1), run
    yield "a BaseTRegressor object", learner, learner, run


def compare(name, spec, library, run):
    def adapter():
        build("estimator", spec).fit(evolve(PROBLEM), Selection.everything(PROBLEM)).predict(X)

    # Taking turns spreads any change in the machine's load over both.
    pairs = [(seconds(adapter, 1), seconds(lambda: run(deepcopy(library)), 1)) for _ in range(7)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    print(f"{name:40} {ours:6.3f} s, {ours / theirs:.2f} of the library's")


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for case in (*econml_cases(), *(causalml_cases() if find_spec("causalml") else ())):
            compare(*case)
