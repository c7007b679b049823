import json
import shlex

import pandas as pd
import pytest
from click.testing import CliRunner

from htefs_core.plugin_api.hookspecs import KINDS, SLOTS
from htefs_plugins.commands import main
from htefs_plugins.commands.authoring.scaffold import Scaffold
from tests.plugins.commands.authoring.installing import Site
from tests.support import mediated_study


def new_plugin(*arguments):
    return CliRunner().invoke(main, ["new-plugin", *map(str, arguments)])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A generated plugin of every kind, installed under the name new-KIND."""
    site = Site(tmp_path_factory.mktemp("site"))
    for kind in KINDS:
        assert new_plugin(kind, f"new-{kind}", "--out", site.directory / kind).exit_code == 0
    site.install(*(site.directory / kind for kind in KINDS))
    return site


def test_each_distribution_passes_its_own_test(site):
    assert f"{len(KINDS)} passed" in site.pytest(*KINDS)


def test_each_works_by_name_in_python_and_in_the_command_that_is_suggested(site):
    commands = [Scaffold(kind, f"new-{kind}").usage for kind in ("dataset", *SLOTS, "stage", "recipe")]
    real = {"DATA": "table.csv", "T": "t", "Y": "y"}
    simulate, *fits = ([real.get(word, word) for word in shlex.split(command)[1:]] for command in commands)
    script = f"""
import pandas as pd
from htefs_core import HTEFS
from htefs_plugins.commands import main
from htefs_core.plugin_api.hookspecs import SLOTS

main({simulate!r}, standalone_mode=False)
for arguments in {fits!r}:
    main([*arguments, "--json"], standalone_mode=False)
table = pd.read_csv("table.csv")
model = HTEFS("paper", pre=["confounder", "modifier"], post=["mediator"], **{{s: f"New {{s}}" for s in SLOTS}})
print(model.fit(table.drop(columns=["t", "y"]), table.y, treatment=table.t).predict(table).mean())
"""
    output = site.python("-c", script)
    printed = "[" + output[output.index("{") : output.rindex("}") + 1].replace("}\n{", "},{") + "]"
    used = {(plugin["kind"], plugin["name"]) for result in json.loads(printed) for plugin in result["plugins"]}
    assert used >= {(kind, f"new-{kind}") for kind in (*SLOTS, "stage", "recipe")}
    assert float(output.split()[-1]) == pytest.approx(2, abs=0.3)


def test_an_analysis_a_source_of_timing_and_a_design_join_a_fit_unasked(site):
    table, outcome, treatment, _ = mediated_study(600)
    years = 2 + table.pop("cause").abs()
    table = table.drop(columns="mediator").rename(columns={"noise": "q7_visit2"})
    table.assign(t=treatment, y=outcome * years, years_watched=years).to_csv(site.directory / "visits.csv", index=False)
    printed = site.htefs("fit", "visits.csv", "--treatment", "t", "--outcome", "y", "--json")
    for words in ("For how many is the effect above 0?", "its name ends in _visit2", "for which the row was watched"):
        assert words in printed


def test_each_works_in_a_study(site):
    methods = [f'recipe = "paper"\n{kind} = "new-{kind}"' for kind in SLOTS]
    config = "\n[[methods]]\n".join(
        [
            'repeats = 1\nsignificance = "new-significance"\n'
            'metrics = ["mse", "new-scorer", "new-metric"]\n[[datasets]]\nname = "new-dataset"',
            'recipe = ["new-recipe", "new-stage"]',
            *methods,
        ]
    )
    (site.directory / "study.toml").write_text(config)
    site.htefs("compare", "study.toml", "--out", "results", "--jobs", 1)
    runs = pd.read_csv(site.directory / "results" / "results.csv")
    assert runs.status.tolist() == ["ok"] * (2 + len(SLOTS))
    assert runs[["mse", "new-scorer", "new-metric"]].notna().all(axis=None)
    assert "the sign test" in (site.directory / "results" / "report.html").read_text(encoding="utf-8")


def test_a_monitor_is_saved_with_a_model_which_still_scores_where_it_is_not_installed(site):
    table, outcome, treatment, _ = mediated_study(600)
    table.assign(t=treatment, y=outcome).to_csv(site.directory / "fitted.csv", index=False)
    (10 * table).to_csv(site.directory / "far.csv", index=False)
    site.htefs("fit", "fitted.csv", "--treatment", "t", "--outcome", "y", "--out", "watched")
    model, far, out = (str(site.directory / name) for name in ("watched/model.htefs", "far.csv", "scored.csv"))
    assert "rows lie far outside" in site.htefs("predict", model, far, "--out", out)
    run = CliRunner().invoke(main, ["predict", model, far, "--out", out])
    assert "have drifted" in run.stdout
    assert "the monitor 'new-monitor' is left out. There is no monitor" in run.stderr


@pytest.mark.parametrize("name", ['x"; import os', "../up", "a--b", "-a", "", "a\n", "$kind", "naïve", "a.b", "a" * 61])
def test_a_name_that_is_not_plain_is_refused(tmp_path, name):
    result = new_plugin("--out", tmp_path / "new", "--", "scorer", name)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "letters and digits" in result.output


@pytest.mark.parametrize(("name", "plain"), [("2sls", "2sls"), ("My_τ Loss", "my-tau-loss"), ("class", "class")])
def test_an_awkward_name_gives_valid_code(tmp_path, name, plain):
    assert new_plugin("scorer", name, "--out", tmp_path).exit_code == 0
    assert f'"scorer.{plain}"' in (tmp_path / "pyproject.toml").read_text()
    assert len([compile(path.read_text(), path, "exec") for path in tmp_path.rglob("*.py")]) == 2


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("scorer", "TauRisk", "htefs already has the scorer 'tau-risk'"),
        ("metric", "cfcv", "htefs already has the scorer 'cfcv'"),
        ("stage", "paper", "htefs already has the recipe 'paper'"),
        ("scorrer", "mine", "Did you mean 'scorer'"),
    ],
)
def test_a_taken_name_or_an_unknown_kind_is_refused(tmp_path, kind, name, message):
    result = new_plugin(kind, name, "--out", tmp_path)
    assert (result.exit_code, message in result.output) == (2, True)


@pytest.mark.parametrize("existing", ["README.md", "pyproject.toml", "tests"])
def test_nothing_is_written_where_a_file_is_in_the_way(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    result = new_plugin("scorer", "mine", "--out", tmp_path)
    assert result.exit_code == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {existing: "mine"}


def test_the_directory_stays_one_word_in_the_suggested_command(tmp_path):
    directory = tmp_path / "my plugin; ls"
    install = new_plugin("scorer", "mine", "--out", directory).output.splitlines()[1]
    assert install.strip().removeprefix("pip install --editable ")[1:-1] == str(directory)
