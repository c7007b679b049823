import re
import runpy
from pathlib import Path

import pytest

import htefs_core
from htefs_core.plugin_api import hookspecs
from htefs_plugins.commands.authoring.catalogue import describe_plugin, find_matching_entries

DOCS = Path(__file__).resolve().parents[2] / "docs"


def read(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_the_reference_is_up_to_date():
    pages = runpy.run_path(DOCS / "reference" / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if read(f"reference/{name}") != text]
    assert not stale, "Run: python docs/reference/generate.py"


@pytest.mark.parametrize("hook", [name for name in vars(hookspecs) if name.startswith("htefs_")])
def test_a_hook_is_documented(hook):
    kind = hook.removeprefix("htefs_")
    assert kind in hookspecs.KINDS and getattr(hookspecs, hook).__doc__
    assert f"| `{hook}` |" in read("reference/hooks.md")
    assert f"| `{kind}` |" in read("tutorials/plugin.md")


@pytest.mark.parametrize("entry", find_matching_entries("htefs")[0], ids=str)
def test_a_plugin_and_its_parameters_are_documented(entry):
    plugin = describe_plugin(entry)
    assert plugin.purpose.endswith("."), plugin.error
    assert [parameter.name for parameter in plugin.parameters if not parameter.meaning] == []
    assert f"### {entry.kind} {entry.name}\n" in read("reference/plugins.md")


def test_every_public_name_is_in_the_reference():
    text = read("reference/api.md") + read("reference/hooks.md")
    assert [name for name in htefs_core.__all__ if not re.search(rf"### {name}\n|`(htefs_core\.)?{name}`", text)] == []


def test_the_index_links_every_page():
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")} - {"index.md"}
    assert set(re.findall(r"\]\((.*?\.md)\)", read("index.md"))) == pages
