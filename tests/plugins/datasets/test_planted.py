import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from htefs_core import HtefsError, build, prepare
from htefs_plugins.benchmarks.config import read_study
from htefs_plugins.datasets.planted import SHAPES
from tests.support import mediated_study

CODEBOOK = {
    "treatment": "arm",
    "treated_values": ["low", "high"],
    "outcome": "y",
    "pre": ["confounder", "modifier", "cause"],
    "post": ["mediator"],
    "labels": {"mediator": "At the second visit"},
}


@pytest.fixture
def study_directory(tmp_path):
    table, outcome, treatment, _ = mediated_study(3000)
    arm = np.where(treatment, np.where(table["noise"] > 0, "low", "high"), "none")
    for name, values in (("scale", outcome), ("event", (outcome > 1).astype(int))):
        table.assign(arm=arm, y=values).to_csv(tmp_path / f"{name}.csv.gz", index=False)
        (tmp_path / f"{name}.json").write_text(json.dumps(CODEBOOK))
    return tmp_path


def build_dataset(name, study_directory, table="scale", **parameters):
    files = {"path": study_directory / f"{table}.csv.gz", "codebook": study_directory / f"{table}.json"}
    return build("dataset", {"name": name, **files, **parameters})


@pytest.mark.parametrize("shape", SHAPES)
def test_the_planted_outcome_is_the_real_one_plus_effects_of_the_size_asked_for(study_directory, shape):
    sample = build_dataset("planted", study_directory, shape=shape, spread=5, average=2).draw(1)
    table, outcome, *_ = mediated_study(3000)
    assert list(sample.features) == CODEBOOK["pre"]
    assert np.allclose(sample.outcome - sample.treatment * sample.effects, outcome)
    noise = sm.OLS(outcome, sm.add_constant(table[CODEBOOK["pre"]])).fit().resid.std()
    standard_error = 2 * noise / np.sqrt(3000)
    assert sample.effects.mean() == pytest.approx(2 * standard_error, rel=0.01)
    assert sample.effects.std() == pytest.approx(5 * standard_error * (shape != "constant"), rel=0.01, abs=1e-12)


@pytest.mark.parametrize("table", ["scale", "event"])
def test_confounding_biases_a_raw_difference_and_the_columns_remove_it(study_directory, table):
    planted, raw, adjusted = (
        build_dataset("planted", study_directory, table, confounding=1, shape="step", rows=1000),
        [],
        [],
    )
    for sample in map(planted.draw, range(30)):
        assert table == "scale" or set(sample.outcome) == {0, 1}
        terms = sample.features
        if table == "event":  # its risk is no line
            terms = terms.assign(risk=sm.Logit(sample.outcome, sm.add_constant(terms)).fit(disp=0).predict())
        centred = terms - terms.mean()
        design = np.column_stack([sample.treatment, np.ones(1000), centred, centred.mul(sample.treatment, axis=0)])
        for errors, terms in ((raw, design[:, :2]), (adjusted, design)):
            errors.append((np.linalg.lstsq(terms, sample.outcome)[0][0] - sample.effects.mean()) / sample.outcome.std())
    assert np.mean(raw) > 0.3
    assert abs(np.mean(adjusted)) < 0.04


def test_a_codebook_gives_the_arms_the_timing_and_the_descriptions(study_directory):
    sample = build_dataset("file", study_directory, descriptions={"cause": "At birth"}).draw(0)
    assert list(sample.features) == [*CODEBOOK["pre"], "mediator"]
    assert sample.post == {"mediator"}
    assert sample.treatment.sum() == mediated_study(3000)[2].sum()
    problem = prepare(sample.features.iloc[:500], sample.outcome[:500], pd.Series([0, 1] * 250)).problem
    written = {column.label: column.description for column in problem.columns.values() if column.description}
    assert written == {"mediator": "At the second visit", "cause": "At birth"}


def test_a_directory_is_a_dataset_for_each_study_and_each_is_identified_by_its_own_files(study_directory):
    def get_keys(**dataset):
        plan = read_study({"datasets": [{"path": study_directory, **dataset}], "methods": [{"recipe": "all-columns"}]})
        return {source.label: source.key for source in plan.datasets}

    before = get_keys(name="file")
    (study_directory / "event.json").write_text(json.dumps(CODEBOOK | {"post": []}))
    assert [label for label, key in get_keys(name="file").items() if key != before[label]] == ["event"]
    assert list(get_keys(name="planted", shape=["step", "linear"]))[:2] == ["event (shape=step)", "scale (shape=step)"]
    with pytest.raises(HtefsError, match="Name one of them"):
        build("dataset", {"name": "file", "path": study_directory}).draw(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treated_values": [1]}, "none of the codebook's treated_values"),
        ({"post": ["cause"]}, "'cause' is both in pre and in post"),
        ({"pre": ["confunder"]}, "confounder"),
        ({"labels": []}, "a table of descriptions"),
    ],
)
def test_an_invalid_codebook_is_reported(study_directory, change, message):
    (study_directory / "scale.json").write_text(json.dumps(CODEBOOK | change))
    with pytest.raises(HtefsError, match=message):
        build_dataset("file", study_directory)
