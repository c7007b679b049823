import json

import pytest
from click.testing import CliRunner

from htefs_core import register
from htefs_core.plugin_api.registry import list_entries
from htefs_plugins.commands import main

pytestmark = pytest.mark.usefixtures("clean_registry")


def plugins(*arguments, status=0):
    result = CliRunner().invoke(main, ["plugins", *arguments])
    assert result.exit_code == status, result.output
    return result.output if status == 2 else result.stdout


def listed(*arguments, status=0):
    return {(one["name"], one["distribution"]): one for one in json.loads(plugins(*arguments, "--json", status=status))}


def test_every_plugin_is_listed_once_and_none_is_broken():
    found = json.loads(plugins("--json"))
    assert sorted((one["kind"], one["name"]) for one in found) == sorted((e.kind, e.name) for e in list_entries())
    assert [one["error"] for one in found if one["status"] == "broken"] == []


def test_a_line_has_kind_name_distribution_version_and_purpose(distribute):
    distribute("their-plugins", "search.keep-all")
    assert "search keep-all their-plugins 1.2 Keeps all." in [" ".join(row.split()) for row in plugins().splitlines()]


def test_a_name_adds_the_parameters_and_the_citation(distribute):
    distribute("their-plugins", "search.keep-all")
    assert " ".join(plugins("KeepAll").split()) == (
        "search keep-all, from their-plugins 1.2 Keeps all. Citation: A title, 2020 "
        "Parameters: shade = 1 A parameter on two lines."
    )
    assert "Stages: hte-fit, structure-fit" in plugins("paper")


def test_a_name_can_be_shared_qualified_or_a_kind():
    assert {one["kind"] for one in json.loads(plugins("none", "--json"))} == {"search", "discoverer", "orienter"}
    assert [one["kind"] for one in json.loads(plugins("search.none", "--json"))] == ["search"]
    assert len(listed("scorer")) == len(list_entries("scorer"))
    assert "Did you mean 'cmb'" in plugins("cmbb", status=2)


def test_what_cannot_be_used_is_listed_with_the_reason(distribute, monkeypatch):
    distribute("quitter", "search.quits", "raise SystemExit('\\x1b[31mgone')")
    distribute("twin", "search.forward")
    distribute("unwanted", "search.unwanted")
    distribute("misfiled", "serach.misfiled")
    distribute("big", "search.big", "class B: extra = ('big', 'absent')\n@hookimpl\ndef htefs_search(): return B")
    monkeypatch.setenv("HTEFS_BLOCK", "unwanted")
    found, text = listed(), plugins()
    assert "SystemExit" in found["quits", "quitter"]["error"]
    assert "twin and htefs both have" in found["forward", "htefs"]["error"]
    assert "Did you mean 'search'" in found["misfiled", "misfiled"]["error"]
    assert [found[key]["status"] for key in [("unwanted", "unwanted"), ("backward", "htefs")]] == ["blocked", "ready"]
    assert 'needs an extra: pip install ".[big]"' in text and "gone" in text and "\x1b" not in text


def keep_few(candidates, score_subsets, *, count):
    return candidates[:count]


def test_the_check_goes_on_past_a_failure_and_ends_with_status_1(distribute):
    distribute("quitter", "search.quits", "raise SystemExit")
    distribute("their-plugins", "search.keep-all")
    register("search", "few")(keep_few)
    checks = {name: one["check"] for (name, _), one in listed("search", "--check", status=1).items()}
    assert [checks[name] for name in ("quits", "keep-all", "few", "forward")] == [
        "failed",
        "passed",
        "skipped",
        "passed",
    ]
    assert plugins("few:count=9", "--check").split()[-1] == "passed"
    assert "failed: The search 'few' fails the easy case check" in plugins("few:count=0", "--check", status=1)
