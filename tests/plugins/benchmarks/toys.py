"""Cheap plugins for the tests of studies. Each test registers those it needs, as a script would."""

import errno
import os
import time
from pathlib import Path

import numpy as np

from htefs_core import Sample, register
from tests.support import mediated_study


class Constant:
    def __init__(self, value):
        self.value = value

    def predict(self, features):
        return np.full(len(features), self.value)

    def interval(self, features, alpha):
        return self.predict(features) - 1, self.predict(features) + 1


def draw_toy_sample(seed, *, rows=200):
    table, outcome, treatment, effects = mediated_study(rows, seed)
    return Sample(table, treatment, outcome, effects, post=frozenset({"mediator"}))


def fit_constant(problem, selection, *, value=2.0, seconds=0.0, log=None, failure=None):
    """Append a line to the file `log`, sleep for `seconds`, simulate `failure`, and predict `value`."""
    if log:
        with Path(log).open("a") as file:
            print(problem.seed, value, os.getppid(), os.getpid(), file=file)
    time.sleep(seconds)
    if failure == "raise":
        raise RuntimeError("<b>no luck</b>")
    if failure == "disk":
        raise OSError(errno.ENOSPC, "No space left on device")
    if failure == "exit":
        os._exit(3)
    if failure == "hang":
        sum(range(10**12))  # compiled code that never releases the GIL
    if failure == "print":
        print("{not json}", flush=True)
    return Constant(np.nan if failure == "nan" else value)


def register_toys(version="0"):
    register("dataset", "toy")(draw_toy_sample)
    register("estimator", "constant", version)(fit_constant)


def make_constant_method(**parameters):
    return {"recipe": "all-columns", "estimator": {"name": "constant", **parameters}}


def make_config(*methods, **top):
    return {"repeats": 2, "metrics": ["mse"], "datasets": [{"name": "toy"}], "methods": list(methods), **top}


def read_fit_log(log):
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(0.02)
