import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from htefs_core import HtefsError
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.commands import main
from tests.plugins.benchmarks.toys import make_config, make_constant_method
from tests.support import mediated_study, skip_without_extra

PAPER = {"recipe": "paper"}
SHIPPED = sorted((Path(__file__).parents[3] / "docs" / "studies").glob("*.toml"))
# test_downloaded.py checks the configs with a `source`.
NEEDS_FILES = re.compile(r'^(path = "(?!package:)|source = )', re.MULTILINE)


def get_labels(items):
    return [item.label for item in items]


def test_lists_cross_at_every_depth():
    method = {"recipe": "paper", "scorer": ["τ-risk", "cfcv"], "discoverer": {"name": "CMB", "alpha": [0.01, 0.05]}}
    plan = read_study(
        make_config(method, datasets=[{"name": "scm", "variables": [10, 20], "confounded": [True, False]}])
    )
    assert get_labels(plan.datasets)[1] == "scm (variables=10, confounded=false)"
    assert get_labels(plan.methods)[1] == "paper (tau-risk, cmb:alpha=0.05)"
    assert plan.run_count == 4 * 4 * 2
    assert len({method.key for method in plan.methods}) == 4


def test_a_larger_sample_of_a_grid_keeps_the_smaller_one():
    def sample_labels(count):
        dataset = {"name": "scm", "variables": list(range(10, 30)), "mediators": [0, 1, 2], "sample": count}
        return set(get_labels(read_study(make_config(PAPER, datasets=[dataset])).datasets))

    assert len(sample_labels(5)) == 5
    assert sample_labels(5) < sample_labels(9)
    assert len(sample_labels(1000)) == 60


def test_a_list_where_a_list_is_expected_is_no_grid_and_paths_start_at_the_config(tmp_path):
    table, outcome, treatment, _ = mediated_study(200)
    table.assign(t=treatment, y=outcome).to_csv(tmp_path / "data.csv", index=False)
    text = '[[methods]]\n[[datasets]]\nname = "file"\npath = "data.csv"\ntreatment = "t"\noutcome = "y"\n'
    config = tmp_path / "study.toml"
    config.write_text(text + 'post = ["mediator", "noise"]', encoding="utf-8-sig")
    assert len(read_study(config).datasets) == 1
    config.write_text(text + 'post = [["mediator"], ["noise"]]')
    assert len(read_study(config).datasets) == 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (make_config(PAPER, repeat=3), "no key 'repeat'. Did you mean 'repeats'?"),
        (make_config(PAPER, repeats=0), "repeats must be a whole number from 1, but it is 0"),
        (make_config(PAPER, repeats=True), "repeats must be a whole number"),
        (make_config(PAPER, repeats=10**8), "100,000,000 runs, and the limit is"),
        (make_config(PAPER, level=95), "level must be a number between 0 and 1"),
        (make_config(PAPER, time_limit="1h"), "time-limit must be a number of seconds"),
        (
            make_config(PAPER, metrics=["inclusion"]),
            "metrics: There is no metric called 'inclusion'. Did you mean 'inclusion-",
        ),
        (make_config(PAPER, metrics=["mse:power=3"]), "'mse' has no parameter 'power'"),
        (make_config(PAPER, metrics=[3]), "metrics: The metric must be a name"),
        (make_config(PAPER, baseline="papr"), "baseline must be the label of a method, but it is 'papr'. Did you"),
        (make_config(PAPER, scorers=["columns"]), "scorers: 'columns' cannot select a method"),
        (make_config(PAPER, datasets=[{"name": "twins"}]), "'twins' needs the parameter 'source'"),
        (make_config({"estimator": {"class": "econml.dml.LinearDLM"}}), "Cannot import class = 'econml.dml.LinearDLM'"),
        (make_config({"estimator": {"class": "pathlib.Path"}}), "must be a class with one of fit"),
        (make_config({"estimator": {"class": "sklearn.svm.SVR", "c": 1}}), "unexpected keyword argument 'c'"),
        (make_config({"estimator": {"class": "sklearn.svm.SVR"}}), "To use a regression model"),
        (make_config(), "methods must be one or more tables"),
        ({"methods": [PAPER]}, "at least one [[datasets]]"),
        (
            make_config(PAPER, {"recipe": "paper", "scorer": ["cfcv", "tau-rsk"]}),
            "number 2: scorer: There is no scorer called",
        ),
        (make_config({"recipe": "papr"}), "recipe: There is no recipe called 'papr'. Did you mean 'paper'?"),
        (make_config({"recipe": "paper", "scorrer": "cfcv"}), "no key 'scorrer'. Did you mean 'scorer'"),
        (make_config({"recipe": "paper", "scorer": []}), "The list of values for 'scorer' is empty"),
        (make_config({"recipe": "paper", "discoverer": "cmb:alfa=0.1"}), "no parameter 'alfa'. Did you mean 'alpha'?"),
        (make_config({"recipe": "all-columns", "scorer": "cfcv"}), "has no scorer"),
        (make_config(PAPER, PAPER), "2 of the [[methods]] are called 'paper'"),
        (make_config(PAPER, datasets=[{"variables": 10}]), "needs the plugin's name"),
        (
            make_config(PAPER, datasets=[{"name": "scm", "variable": 10}]),
            "no parameter 'variable'. Did you mean 'variables'?",
        ),
        (
            make_config(PAPER, datasets=[{"name": "scm", "variables": [10, -1]}]),
            "variables must be a whole number from 3",
        ),
        (make_config(PAPER, datasets=[{"name": "file", "path": "absent.csv"}]), "path: there is no file"),
        (
            make_config(PAPER, datasets=[{"name": "scm", "rows": [10] * 400, "variables": [9] * 400}]),
            "160,000 combinations",
        ),
    ],
)
def test_an_invalid_config_is_reported(config, message):
    with pytest.raises(HtefsError, match=re.escape(message)):
        read_study(config)


def test_a_seed_depends_on_the_dataset_and_the_repeat_alone():
    def get_seeds(*datasets, method=PAPER, **top):
        return {
            (d.setting.parameters["rows"], d.repeat): d.seed
            for d in read_study(make_config(method, datasets=datasets, **top)).iterate_draws()
        }

    alone = get_seeds({"name": "scm", "rows": 100, "variables": 10})
    among = get_seeds(
        {"name": "toy", "rows": 50}, {"variables": 10, "rows": [99, 100], "name": "SCM"}, method=make_constant_method()
    )
    assert alone.items() <= among.items()
    assert len(set(among.values())) == 6
    assert not set(alone.values()) & set(get_seeds({"name": "scm", "rows": 100, "variables": 10}, seed=1).values())


def test_dry_run_counts_and_writes_nothing(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text(
        'repeats = 20\n[[datasets]]\nname = "scm"\nvariables = [10, 20, 30]\n[[methods]]\nrecipe = "paper"'
    )
    result = CliRunner().invoke(main, ["compare", str(config), "--out", str(tmp_path / "out"), "--dry-run"])
    assert result.stdout.startswith("60 runs: 0 stored, 60 to run.")
    assert list(tmp_path.iterdir()) == [config]


def test_the_command_answers_a_broken_config_with_one_message(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text("repeats = = 2")
    result = CliRunner().invoke(main, ["compare", str(config), "--out", str(tmp_path / "out")])
    assert result.exit_code == 2
    assert "study.toml: This is not TOML" in result.stderr
    assert "line 1" in result.stderr
    assert list(tmp_path.iterdir()) == [config]


@pytest.mark.parametrize(
    "config", [path for path in SHIPPED if not NEEDS_FILES.search(path.read_text())], ids=lambda p: p.stem
)
def test_the_shipped_configs_are_valid(config):
    if "tarnet" in config.read_text():
        skip_without_extra("estimator", "tarnet")
    assert read_study(config).run_count >= 10
