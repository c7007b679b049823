import pytest

from htefs_core import HtefsError, compare, installed
from htefs_plugins.benchmarks.config import read_study

SOURCE = """
from dataclasses import dataclass

import numpy as np
from htefs_core import register

LOW = np.float64(1)


@dataclass
class Flat:
    value: float

    def predict(self, features):
        return np.full(len(features), self.value)


def compute_high_value():
    return 2 * 5


@register("estimator", "low")
def fit_low(problem, selection):
    return Flat(LOW)


@register("estimator", "high")
def fit_high(problem, selection):
    return Flat(compute_high_value())


@register("metric", "top")
def measure_top(result, test):
    return test.predictions.max()


measure_top.higher_is_better = True
"""
CONFIG = """
plugins = ["mine.py"]
repeats = 1
metrics = ["top"]
[[datasets]]
name = "toy"
[[methods]]
recipe = "all-columns"
estimator = ["low", "high"]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "study.toml").write_text(CONFIG)
    return tmp_path / "study.toml"


def test_a_files_plugins_reach_the_workers_and_last_only_for_the_study(config, tmp_path):
    runs = compare(config, tmp_path / "out", jobs=1).runs
    assert runs[["top", "rank"]].to_numpy().tolist() == [[1, 2], [10, 1]]
    assert "top" not in installed("metric")


@pytest.mark.parametrize(
    ("old", "new", "again"),
    [
        ("float64(1)", "float64(3)", ["low"]),
        ("2 * 5", "2 * 6", ["high"]),
        ("self.value)", "self.value + 1)", ["low", "high"]),
        (".max()", ".min()", []),
        ("    return Flat(LOW)", "    # a remark\n    return Flat(LOW)", []),
        ("def compute_high_value", "def unused(): ...\ndef compute_high_value", []),
    ],
)
def test_an_edit_reruns_what_it_touches(config, tmp_path, fitted_methods, old, new, again):
    compare(config, tmp_path)
    fitted_methods.clear()
    (tmp_path / "mine.py").write_text(SOURCE.replace(old, new))
    compare(config, tmp_path)
    assert fitted_methods == [f"all-columns ({name})" for name in again]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", "mine.py failed at line 2: ZeroDivisionError"),
        ("def (", "mine.py failed: SyntaxError"),
        ("x = 1", "registers no plugin"),
        (SOURCE.replace('"high"', '"low"'), "registers the estimator 'low' twice"),
        (SOURCE.replace('"high"', '"constant"'), "both have the estimator 'constant'"),
        (SOURCE.replace('"top"', '"mse"'), "htefs already has the metric 'mse'"),
    ],
)
def test_an_error_in_the_file_is_reported(config, tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(HtefsError, match=message):
        read_study(config)
    assert "low" not in installed("estimator")
