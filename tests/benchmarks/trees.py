"""Times the trees beside CausalML's causal tree and scikit-learn's regression tree, in CPU seconds.

Run it as `python tests/benchmarks/trees.py`, with the extra `causalml` installed.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from causalml.inference.tree import CausalTreeRegressor
from sklearn.tree import DecisionTreeRegressor

from htefs_core import Problem, Selection, build
from htefs_plugins.shared.trees import HonestRegressionTree

MIN_ARM_ROWS = 25
FIRST_FIT = """
import time
from htefs_core import Problem, Selection, build
sample = build("dataset", "athey-imbens").draw(0)
problem = Problem.from_arrays(sample.features, sample.treatment, sample.outcome, randomized=True)
start = time.process_time()
build("estimator", "causal-tree").fit(problem, Selection.everything(problem))
print(time.process_time() - start)
"""


def timed(fit, *arguments, repeats):
    """The least time of `repeats` calls, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = fit(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def experiment(rows):
    sample = build("dataset", {"name": "athey-imbens", "design": 3, "rows": rows}).draw(0)
    return Problem.from_arrays(sample.features, sample.treatment, sample.outcome, randomized=True)


def ours(problem, repeats, name="causal-tree", **parameters):
    estimator = build("estimator", {"name": name, **parameters})
    seconds, effects = timed(estimator.fit, problem, Selection.everything(problem), repeats=repeats)
    return seconds, len(effects.leaves)


def causalml(problem, repeats, **parameters):
    tree = CausalTreeRegressor(min_samples_leaf=2 * MIN_ARM_ROWS, min_group_samples=MIN_ARM_ROWS, **parameters)
    fit = partial(tree.fit, treatment=problem.treatment.astype(int), y=problem.outcome)
    seconds, _ = timed(fit, problem.features, repeats=repeats)
    return seconds, tree.get_n_leaves()


def show(task, result, peer=None):
    line = f"{task:<52}{result[0]:8.3f} s {result[1]:6} leaves"
    print(line + (f"   peer {peer[0]:8.3f} s {peer[1]:6} leaves {peer[0] / result[0]:6.1f}x" if peer else ""))


def first_fits():
    with tempfile.TemporaryDirectory() as cache:
        for task in ("first fit ever: import and compile", "first fit of a later process: import and load"):
            command, environment = [sys.executable, "-c", FIRST_FIT], os.environ | {"NUMBA_CACHE_DIR": cache}
            print(f"{task:<52}{float(subprocess.check_output(command, env=environment)):8.3f} s")


def main():
    ours(experiment(1000), 1)
    for rows, repeats in ((1000, 10), (100_000, 1)):
        problem = experiment(rows)
        print(f"{rows:,} rows, 20 columns")
        for max_depth in (6, None):
            peer = causalml(problem, repeats, honesty=False, max_depth=max_depth)
            grown = ours(problem, repeats, honest=False, prune=False, max_depth=max_depth)
            show(f"  grow on all rows, max_depth={max_depth}", grown, peer)
        peer = causalml(problem, repeats, honesty=True, ccp_alpha="cv")
        show("  default fit: honest, pruned by 5 folds", ours(problem, repeats), peer)
        show("  ctl", ours(problem, repeats, "ctl"))
        data = problem.features, problem.outcome
        seconds, tree = timed(HonestRegressionTree().fit, *data, repeats=repeats)
        peer_seconds, peer_tree = timed(DecisionTreeRegressor(min_samples_leaf=10).fit, *data, repeats=repeats)
        show(
            "  HonestRegressionTree, beside one unpruned tree",
            (seconds, tree.n_leaves_),
            (peer_seconds, peer_tree.get_n_leaves()),
        )
    print("1,000,000 rows, 20 columns")
    show("  default fit", ours(experiment(1_000_000), 1))
    first_fits()


if __name__ == "__main__":
    main()
