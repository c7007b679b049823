import importlib
import subprocess
import sys

import pytest

from htefs_core import PluginError, build
from htefs_core.plugin_api.hookspecs import KINDS
from htefs_core.plugin_api.registry import find_entry, list_entries, resolve_plugin

BROKEN = {
    "import absent_library": "No module named 'absent_library'",
    "raise SystemExit(3)": r"SystemExit\(3\)",
    "def (": "SyntaxError",
    "": "has no htefs_search hook",
    "def htefs_search(): return dict": "marked with @hookimpl",
    "@hookimpl\ndef htefs_search(): return 3": "returns a class or a function",
    "@hookimpl\ndef htefs_search(): raise KeyError('k')": "KeyError",
}


def test_every_kind_has_a_shipped_plugin():
    assert {entry.kind for entry in list_entries() if entry.distribution == "htefs"} == set(KINDS)


def test_a_module_is_imported_only_when_it_is_chosen():
    script = (
        "import sys; from htefs_core.plugin_api.registry import *; list_entries(); build('search', 'none');"
        "print(*sorted(name for name in sys.modules if name.startswith('htefs_plugins.')))"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert imported.split() == ["htefs_plugins.searches", "htefs_plugins.searches.none"]


def test_the_papers_spellings_work():
    asked = {
        "search": "Forward",
        "scorer": "τ-risk",
        "discoverer": "CMB",
        "adjustment": "O-set",
        "estimator": "TLearner",
    }
    found = [find_entry(kind, name).name for kind, name in asked.items()]
    assert found == ["forward", "tau-risk", "cmb", "o-set", "t-learner"]


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        ("scorer", "tau-rsik", "Did you mean 'tau-risk'"),
        ("scorer", "zzz", "The choices are: .*cfcv"),
        ("scorrer", "cfcv", "Did you mean 'scorer'"),
        ("scorrer", object(), "Did you mean 'scorer'"),
        ("discoverer", "cmb:alhpa=0.1", "discoverer 'cmb' has no parameter 'alhpa'. Did you mean 'alpha'"),
        ("discoverer", "cmb:alpha=2", "discoverer 'cmb' cannot be set up: .*alpha"),
        ("search", 3, "must be a name, or an object with `select`"),
        ("search", type("Class", (), {"select": None}), "must be a name, or an object"),
    ],
)
def test_a_mistake_is_explained(kind, spec, message):
    with pytest.raises(PluginError, match=message):
        build(kind, spec)


def test_a_third_partys_plugin_is_built_with_its_parameters(distribute):
    distribute("their-plugins", "search.keep-all")
    entry, plugin = resolve_plugin("search", "KeepAll:shade=2")
    assert (entry.distribution, entry.version, plugin.shade) == ("their-plugins", "1.2", 2)


def test_a_plugin_that_is_installed_later_is_found(tmp_path, distribute):
    distribute("their-plugins", "search.first")
    find_entry("search", "first")
    (tmp_path / "their_plugins-1.2.dist-info" / "entry_points.txt").write_text("[htefs]\nsearch.later = their_plugins")
    assert find_entry("search", "later").distribution == "their-plugins"


def test_an_object_is_used_as_it_is_though_a_plugin_has_its_modules_name(distribute):
    distribute("keep-all", "search.keep-all")
    plugin = importlib.import_module("keep_all").KeepAll()
    assert build("search", plugin) is plugin


@pytest.mark.parametrize(("source", "message"), BROKEN.items())
def test_a_broken_plugin_breaks_only_itself(distribute, source, message):
    distribute("their-plugins", "search.broken", source)
    with pytest.raises(PluginError, match=f"search 'broken' of their-plugins .*{message}"):
        build("search", "broken")
    assert build("search", "none").select([2], None) == [2]


@pytest.mark.parametrize(
    ("factory", "message"), [("dict", "must have `select`"), ("lambda: exit(3)", "cannot be set up: SystemExit")]
)
def test_a_factory_that_gives_no_plugin_is_named(distribute, factory, message):
    distribute("their-plugins", "search.odd", f"@hookimpl\ndef htefs_search(): return lambda: ({factory})()")
    with pytest.raises(PluginError, match=f"search 'odd' {message}"):
        build("search", "odd")


def test_a_missing_extra_gives_the_install_command(distribute):
    source = "class Big:\n    extra = ('big', 'absent_library.part')\n@hookimpl\ndef htefs_search(): return Big"
    distribute("their-plugins", "search.big", source)
    with pytest.raises(PluginError, match=r'directory of their-plugins, run: pip install "\.\[big\]"'):
        build("search", "big")


def test_two_with_one_name_are_an_error_until_one_is_blocked(distribute, monkeypatch):
    distribute("their-plugins", "search.Forward")
    with pytest.raises(PluginError, match="their-plugins and htefs both have a search called 'forward'"):
        find_entry("search", "forward")
    monkeypatch.setenv("HTEFS_BLOCK", "other, Their_Plugins")
    assert find_entry("search", "forward").distribution == "htefs"


def test_a_blocked_plugin_is_refused_without_being_imported(distribute, monkeypatch):
    distribute("their-plugins", "search.keep-all")
    monkeypatch.setenv("HTEFS_BLOCK", "search.keep-all")
    with pytest.raises(PluginError, match="search 'keep-all' of their-plugins is blocked by the variable HTEFS_BLOCK"):
        build("search", "keep-all")
    assert "their_plugins" not in sys.modules
    assert "keep-all" not in [entry.name for entry in list_entries("search")]


def test_plugins_load_after_a_library_has_imported_the_metadata_backport():
    pytest.importorskip("dask", reason='needs an extra: pip install ".[dask]"')  # which brings the backport
    script = "import dask.distributed, htefs_core; print(htefs_core.build('search', 'forward'))"
    assert "Forward" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_wrapper_receives_plugin_name_and_replaces_factory(distribute):
    source = (
        "@hookimpl(wrapper=True)\ndef htefs_search(name):\n    factory = yield\n    return lambda: (name, factory)\n"
    )
    distribute("htefs-wrapper", "wrapper", source, group="htefs.wrappers")
    name, factory = find_entry("search", "none").factory()()
    assert name == "none" and factory.__module__ == "htefs_plugins.searches.none"
