"""A reference study, and adapters that fit a table in Python or on the command line and return the same fields."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from htefs_core import HTEFS, HtefsError, read_table
from htefs_plugins.commands import main
from htefs_plugins.tables.readers.reading import read_pieces
from tests.support import mediated_study

TRUE_AVERAGE = 2


def make_study(rows=2000, seed=0):
    table, outcome, treatment, _ = mediated_study(rows, seed)
    return table.assign(treatment=treatment, outcome=outcome)


def add_region(table):
    """The region changes the effect, so that a row given the wrong one shows."""
    region = np.random.default_rng(1).choice(["north", "south", "east", "west"], len(table))
    gain = pd.Series(region).map({"north": 0, "south": 2, "east": -2, "west": 1}).to_numpy()
    return table.assign(region=region.astype(object), outcome=table.outcome + gain * table.treatment)


def read_chunks(path):
    return (piece() for piece in read_pieces(path, whole_groups=True))


def run_cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


class InPython:
    def __call__(self, data, new=None, weights=None, groups=None, **options):
        table = data if isinstance(data, pd.DataFrame) else read_table(data)
        features = table.drop(columns=[name for name in (weights, groups) if name])
        model = HTEFS(**options).fit(
            features,
            "outcome",
            treatment="treatment",
            sample_weight=weights and table[weights],
            groups=groups and table[groups],
        )
        roles = {label: row for label, row in model.roles_.to_dict("index").items() if "itself" not in row["reason"]}
        return SimpleNamespace(
            ate=model.ate_,
            ate_interval=model.ate_interval(),
            roles=roles,
            features=model.features_,
            control=model.result_.prepared.control,
            population=model.population_,
            notes=model.notes_,
            effects=model.predict(table if new is None else new),
        )


class OnTheCommandLine:
    def __init__(self, directory):
        self.directory, self.suffix = directory, ".csv"

    def __call__(self, data, new=None, **options):
        path = self._write_table(data, "data")
        flags = [f"--{name}={value}" for name, value in options.items()]
        new_path = path if new is None else self._write_table(new, "new")
        run = run_cli("fit", path, "-t", "treatment", "-y", "outcome", "--json", "--predict", new_path, *flags)
        if run.exit_code:
            assert (run.exit_code, run.stdout) == (2, "")
            raise HtefsError(run.stderr)
        result = json.loads(run.stdout)
        return SimpleNamespace(**result, effects=np.array([row["effect"] for row in result["predictions"]]))

    def _write_table(self, data, name):
        if not isinstance(data, pd.DataFrame):
            return data
        path = self.directory / f"{name}{self.suffix}"
        (data.to_csv if self.suffix == ".csv" else data.to_parquet)(path, index=False)
        return path


@cache
def fit_reference_study():
    return InPython()(make_study())


def assert_same(result, expected=None, but=()):
    expected = expected or fit_reference_study()

    def summarize_roles(roles):
        return {label: (row["role"], row["kept"], row["modifier"]) for label, row in roles.items() if label not in but}

    assert summarize_roles(result.roles) == summarize_roles(expected.roles)
    assert result.ate == pytest.approx(expected.ate, rel=1e-7)
    assert list(result.ate_interval) == pytest.approx(list(expected.ate_interval), rel=1e-7)
    np.testing.assert_allclose(result.effects, expected.effects, rtol=1e-6, atol=1e-8)


def assert_excluded(result, column, reason):
    assert not result.roles[column]["kept"]
    assert reason in result.roles[column]["reason"]
    assert_same(result, but=[column])


def assert_near(result, truth=TRUE_AVERAGE, within=0.3):
    assert result.ate == pytest.approx(truth, abs=within)
    assert np.isfinite(result.effects).all()


def compute_interval_width(result):
    return result.ate_interval[1] - result.ate_interval[0]
