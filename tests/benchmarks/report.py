"""How long the report takes, how often it claims differences where there are none, and whether its intervals cover."""

import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.special import expit

from htefs_core import HTEFS, NotApplicable, analyse

SHAPES = {
    "1": lambda x: np.ones(len(x)),
    "1 + x / 6": lambda x: 1 + x[:, 2] / 6,
    "1 + x / 2": lambda x: 1 + x[:, 2] / 2,
    "1, or 2 where x and z are both positive": lambda x: 1.0 + (x[:, 2] > 0) * (x[:, 3] > 0),
}


def fit_study(rows, columns, shape, seed=0):
    """A fitted model of a confounded study, and the true effects."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, columns))
    treatment, effects = rng.random(rows) < expit(table[:, 0]), SHAPES[shape](table)
    baseline = table[:, 0] + table[:, 1] ** 2 / 2 + table[:, 2] + rng.normal(size=rows)
    return HTEFS(pre=range(columns)).fit(table, baseline + treatment * effects, treatment=treatment), effects


def print_cost(rows, columns):
    model = fit_study(rows, columns, "1 + x / 2")[0]
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        model.report(Path(folder) / "report.html")
        seconds = time.process_time() - start
        tracemalloc.start()
        model.report(Path(folder) / "report.html")
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    print(f"{rows:,} rows, {columns:,} columns: {seconds:.1f} CPU seconds, {megabytes:,.0f} MB at most")


def print_verdicts(shape, studies=200):
    rankings, trees, covered = 0, 0, []
    for seed in range(studies):
        model, effects = fit_study(1500, 8, shape, seed)
        with suppress(NotApplicable):
            rankings += analyse(model.result_, "ranking").verdict == "Yes"
        with suppress(NotApplicable):
            tree = analyse(model.result_, "tree").value
            trees += tree.leaves_differ
            covered += [leaf.low <= effects[leaf.branch.rows()].mean() <= leaf.high for leaf in tree.leaves]
    print(
        f"effect {shape}, {studies} studies: the ranking holds in {rankings}, subgroups stand out in {trees}, "
        f"and {np.mean(covered):.0%} of their intervals cover"
    )


if __name__ == "__main__":
    if "verdicts" not in sys.argv:
        for size in ((2000, 10), (5000, 1000), (1_000_000, 12), (10_000_000, 12)):
            print_cost(*size)
    if "costs" not in sys.argv:
        for shape in SHAPES:
            print_verdicts(shape)
