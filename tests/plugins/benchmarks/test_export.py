import json

import numpy as np
import pytest
from click.testing import CliRunner

from htefs_core import build, read_table
from htefs_plugins.commands import main


def run_simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("a.csv", ["scm", "--rows", "50", "--edge-probability", "0.3", "--confounded", "true"]),
        ("a.tsv.gz", ["scm", "--confounded", "--rows=50", "edge_probability=0.3"]),
        ("a.parquet", ["SCM:rows=50,edge-probability=0.3,confounded=true"]),
    ],
)
def test_the_file_and_its_truth_are_the_sample(tmp_path, name, arguments):
    result = run_simulate(*arguments, "--seed", 3, "--out", tmp_path / name)
    assert result.exit_code == 0, result.output
    sample = build("dataset", {"name": "scm", "rows": 50, "edge_probability": 0.3, "confounded": True}).draw(3)
    table, truth = read_table(tmp_path / name), json.loads((tmp_path / "a.truth.json").read_text())
    np.testing.assert_allclose(table, sample.features.assign(treatment=sample.treatment, outcome=sample.outcome))
    assert truth["version"] == 1
    assert truth["effects"] == sample.effects.tolist()
    assert set(truth["post"]) == sample.post
    assert set(map(tuple, truth["graph"])) == set(sample.graph.edges)


@pytest.mark.parametrize("dataset", ["ihdp", "nhefs", "athey-imbens"])
def test_every_dataset_can_be_written(tmp_path, dataset):
    assert run_simulate(dataset, "--out", tmp_path / "a.csv").exit_code == 0
    truth = json.loads((tmp_path / "a.truth.json").read_text())
    assert {truth["treatment"], truth["outcome"], *truth["post"]} <= set(read_table(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scm", "--variable", "10", "--out", "b.csv"], "Did you mean 'variables'?"),
        (["scm", "10", "--out", "b.csv"], "Cannot read '10'"),
        (["scm", "--rows", "10", "--rows", "20", "--out", "b.csv"], "given twice"),
        (["scm", "--out", "b.xyz"], "Cannot tell the format"),
        (
            ["file", "--path", "a.csv", "--treatment", "t", "--outcome", "y", "--out", "a.csv"],
            "would replace the input",
        ),
    ],
)
def test_an_invalid_argument_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("mine")
    result = run_simulate(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
