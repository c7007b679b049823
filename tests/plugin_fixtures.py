"""Fixtures that add plugins for the length of one test."""

import sys

import pytest

from htefs_core.plugin_api import registry

KEEP_ALL = '''
print("a greeting at import")


class KeepAll:
    """Keeps all.

    Args:
        shade: A parameter
            on two lines.
    """

    citation = "A title, 2020"

    def __init__(self, shade=1):
        self.shade = shade

    def select(self, candidates, score_subsets):
        return candidates


@hookimpl
def htefs_search():
    return KeepAll
'''


@pytest.fixture
def clean_registry(monkeypatch):
    monkeypatch.setattr(registry, "registered", {})


@pytest.fixture
def distribute(tmp_path, monkeypatch):
    """Lays out a distribution with one plugin, as pip would. By default it is a search that keeps all."""
    modules = []

    def add(distribution, entry_point, source=KEEP_ALL, group="htefs"):
        module = distribution.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(f"from htefs_core import hookimpl\n{source}", encoding="utf-8")
        metadata = tmp_path / f"{module}-1.2.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{entry_point} = {module}\n")
        modules.append(module)
        monkeypatch.syspath_prepend(tmp_path)
        registry.clear_caches()

    yield add
    for module in filter(None, (sys.modules.pop(name, None) for name in modules)):
        if registry._manager.is_registered(module):
            registry._manager.unregister(module)
    registry.clear_caches()
