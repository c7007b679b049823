"""Prints the product's speed ratios and its peak memory: python -m tests.benchmarks.speed [SECTION ...]

Needs `pip install --no-deps pyCausalFS` for the plain version of the paper's method, the extra dask, and Linux. It
takes about ten minutes. The section grf is skipped without Rscript and grf.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from threadpoolctl import threadpool_limits

from htefs_core import HTEFS, Problem, WeightedTarget
from tests.benchmarks import search
from tests.benchmarks.search import seconds

HTEFS_COMMAND = [sys.executable, "-c", "from htefs_plugins.commands import main; main()"]
# Commands run as a user's would, with no limit on their threads.
USERS = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
# A child's peak starts at its parent's size, so a small process stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def study(rows, columns, correlated=False):
    """Three confounders, a modifier and a mediator, among columns that form chains or share 20 hidden factors."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((columns, rows)).T
    if correlated:
        x[:] = 0.6 * x + rng.normal(size=(rows, 20)) @ rng.normal(0, 0.18, (20, columns))
    treatment = 1 * (rng.random(rows) < expit(0.7 * x[:, 0] - 0.6 * x[:, 1] + 0.5 * x[:, 2]))
    x[:, 5] = 0.9 * treatment + 0.6 * x[:, 4] + rng.normal(size=rows)
    for column in range(6, 0 if correlated else columns):
        x[:, column] += 0.7 * np.tanh(x[:, rng.integers(column)]) + 0.4 * x[:, rng.integers(column)]
    outcome = x[:, :3] @ [1, 0.8, -0.6] + treatment * (1 + 0.7 * x[:, 3]) + 0.8 * x[:, 5] + rng.laplace(size=rows)
    return pd.DataFrame(x, copy=False).add_prefix("x"), outcome, treatment


def ours(table, outcome, treatment, recipe="auto"):
    model = HTEFS(recipe).fit(table, outcome, treatment=treatment)
    model.predict_interval(table[:2000])
    return model


def forest(table, outcome, treatment):
    from econml.dml import CausalForestDML

    model = CausalForestDML(discrete_treatment=True, random_state=0, n_jobs=1)
    model.fit(outcome, treatment, X=table).effect_interval(table[:2000])


def plain_paper(table, outcome, treatment):
    """Boosted nuisances, EconML's T-learner for each candidate, then pyCausalFS's CMB outwards from the treatment."""
    from pyCausalFS.LSL.MBs.CMB.CMB import CMB

    problem = Problem.from_arrays(table, treatment, outcome)
    rest = problem.folds(5) > 0
    treatment_residual = (
        treatment - GradientBoostingClassifier().fit(table[rest], treatment[rest]).predict_proba(table)[:, 1]
    )
    left = outcome - GradientBoostingRegressor().fit(table[rest], outcome[rest]).predict(table)
    chosen = search.econml_forward(problem, 1, WeightedTarget(left / treatment_residual, treatment_residual**2))
    data = pd.DataFrame(np.column_stack([treatment, outcome, problem.matrix(chosen)]))
    pending, seen = [0], {0}
    while pending:
        children = set(CMB(data, pending.pop(), 0.05, False)[1]) - seen
        pending, seen = [*pending, *children], seen | children


def once(run, *arguments):
    return seconds(lambda: run(*arguments), repeats=1)


def peers():
    for run in (ours, forest, plain_paper, lambda *data: ours(*data, "paper")):
        run(*study(500, 8))
    for size in ((2000, 10), (8000, 30)):
        data = study(*size)
        auto, paper = (seconds(lambda name=name, data=data: ours(*data, name)) for name in ("auto", "paper"))
        print(f"{size}: auto {auto:.2f} s, {once(forest, *data) / auto:.0f}x a causal forest; ", end="")
        print(f"paper {paper:.3f} s, {once(plain_paper, *data) / paper:.0f}x the plain version")


def growth():
    ours(*study(500, 8))
    usual, longer, wider = (once(ours, *study(*size)) for size in ((8000, 20), (80_000, 20), (8000, 200)))
    print(f"10x the rows: {longer / usual:.1f}x the time; 10x the columns: {wider / usual:.1f}x")


def launch(*command, cores=None, **environment):
    """Wall seconds, and the peak of resident bytes."""
    pinned = ["taskset", "-c", cores] if cores else []
    printed = subprocess.check_output([sys.executable, "-c", METER, *pinned, *command], env=USERS | environment)
    return tuple(map(float, printed.split()))


def best(*command, **options):
    return min(launch(*command, **options)[0] for _ in range(3))


def start():
    bar = best(sys.executable, "-c", "import econml.dml")
    print(f"import econml.dml: {bar:.2f} s")
    demo = [*HTEFS_COMMAND, "demo", "--out", SCRATCH / "demo"]
    first = launch(*demo, NUMBA_CACHE_DIR=str(SCRATCH / "numba"), MPLCONFIGDIR=str(SCRATCH / "matplotlib"))[0]
    model, rows = SCRATCH / "demo" / "model.htefs", SCRATCH / "demo" / "effects.csv"
    times = {
        "the first demo --out": first,
        "demo --out": best(*demo),
        "predict": best(*HTEFS_COMMAND, "predict", model, rows, "--out", SCRATCH / "scored.csv"),
    }
    for name, taken in times.items():
        print(f"{name}: {taken:.2f} s, {taken / bar:.2f}x that import")


def experiment(rows):
    """An advertising test with 12 columns, two of them from after the treatment, as a Parquet file."""
    path = SCRATCH / f"experiment-{rows}.parquet"
    if not path.exists():
        rng = np.random.default_rng(0)
        table = pd.DataFrame({f"f{j}": rng.standard_normal(rows) for j in range(6)})
        table["orders_before"], table["mobile"] = rng.poisson(2, rows), rng.integers(2, size=rows)
        table["ad"] = 1 * (rng.random(rows) < 0.7)
        lift = table.ad * (0.1 + 0.1 * table.mobile + 0.05 * table.f1)
        table["visits_d7"] = rng.poisson(np.exp(0.3 * table.f0 + lift))
        table["clicks_d7"] = rng.binomial(table.visits_d7, 0.3)
        table["spend"] = table.f0 + 0.2 * table.orders_before + table.visits_d7 + rng.laplace(size=rows)
        table.to_parquet(path)
    return path


def fit_experiment(rows, **options):
    flags = ["-t", "ad", "-y", "spend", "--parquet", "--out", SCRATCH / f"fit-{rows}"]
    return launch(*HTEFS_COMMAND, "fit", experiment(rows), *flags, **options)


def scale():
    sample = pd.read_parquet(experiment(1_000_000))[:50_000]
    bar = once(forest, sample.drop(columns=["ad", "spend"]), sample.spend, sample.ad)
    print(f"A causal forest on 50,000 rows: {bar:.0f} s")
    times = []
    for rows in (1_000_000, 10_000_000):
        (one, _), (two, peak) = fit_experiment(rows, cores="0"), fit_experiment(rows)
        times.append(two)
        print(f"fit --out on {rows:,} x 12: {two:.1f} s, {two / bar:.2f} of the forest's time; ", end="")
        print(f"two cores {one / two:.2f}x one; peak {peak / 1e9:.2f} GB, {peak / (rows * 12 * 8):.1f}x the table")
    print(f"10x the rows: {times[1] / times[0]:.1f}x the time")


def scoring():
    from distributed import LocalCluster

    if not (model := SCRATCH / "fit-1000000" / "model.htefs").exists():
        fit_experiment(1_000_000)
    parquet, text = experiment(10_000_000), SCRATCH / "experiment.csv"
    pyarrow.csv.write_csv(pyarrow.parquet.read_table(experiment(1_000_000)), text)
    copies = {parquet: "p.write_table(p.read_table(a), b)", text: "c.write_csv(c.read_csv(a), b)"}
    for path, copy in copies.items():
        out = SCRATCH / f"scored{path.suffix}"
        script = f"import sys, pyarrow.csv as c, pyarrow.parquet as p; _, a, b = sys.argv; {copy}"
        bar, _ = launch(sys.executable, "-c", script, path, out)
        taken, peak = launch(*HTEFS_COMMAND, "predict", model, path, "--out", out)
        print(
            f"predict {path.name}: {taken:.1f} s, {taken / bar:.1f}x Arrow's reading and writing; {peak / 1e9:.2f} GB"
        )
    times = []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None) as cluster:
            flags = ["--out", SCRATCH / "scored.csv", "--scheduler", cluster.scheduler_address]
            times.append(launch(*HTEFS_COMMAND, "predict", model, parquet, *flags)[0])
    print(f"predict on Dask: {times[1]:.1f} s on two workers, {times[0] / times[1]:.2f}x one")


def grf():
    if not shutil.which("Rscript"):
        return
    script = """library(grf); d <- read.csv(commandArgs(TRUE)); x <- as.matrix(d[, -(1:2)])
    cat(system.time(predict(causal_forest(x, d$y, d$t, num.threads = 1), x[1:2000, ], num.threads = 1,
        estimate.variance = TRUE))[1])"""
    for size in ((2000, 10), (4000, 30)):
        table, outcome, treatment = data = study(*size)
        pd.DataFrame({"y": outcome, "t": treatment, **table}).to_csv(path := SCRATCH / "grf.csv", index=False)
        theirs = float(subprocess.check_output(["Rscript", "-e", script.replace("\n    cat", "; cat"), path]))
        print(f"{size}: auto {theirs / seconds(lambda data=data: ours(*data)):.0f}x grf's causal forest")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (start, peers, grf, growth, scale, scoring)}
    warnings.simplefilter("ignore", FutureWarning)  # EconML's calls to scikit-learn
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        SCRATCH = Path(directory)
        for name in sys.argv[1:] or sections:
            sections[name]()
