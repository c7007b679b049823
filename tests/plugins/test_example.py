from pathlib import Path

import pandas as pd
import pytest

from tests.plugins.commands.authoring.installing import Site

EXAMPLE = Path(__file__).resolve().parents[2] / "plugins" / "htefs-example"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    site.install(EXAMPLE)
    return site


def test_it_passes_its_own_tests(site):
    assert "3 passed" in site.pytest(EXAMPLE / "tests")


def test_its_config_compares_it_with_the_built_in_scorers(site):
    site.htefs("compare", EXAMPLE / "scorers.toml", "--out", "results", "--repeats", 1, "--jobs", 1)
    runs = pd.read_csv(site.directory / "results" / "results.csv")
    assert set(runs.scorer) == {"overlap-dr", "tau-risk", "nn-pehe", "plug-in", "cfcv"}
    assert (runs.status == "ok").all() and runs[["mse", "overlap-dr"]].notna().all(axis=None)
    assert "| scorer | overlap-dr | htefs-example 0.1.0 |" in (site.directory / "results" / "tables.md").read_text(
        "utf-8"
    )


def test_its_command_joins_the_command_line(site):
    (site.directory / "table.csv").write_text("age,income\n30,\n40,5\n50,\n")
    assert "count-missing" in site.htefs("--help")
    assert site.htefs("count-missing", "table.csv").split() == ["age", "0", "income", "2"]
