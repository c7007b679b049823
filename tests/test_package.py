"""What a user gets from `pip install`."""

import ast
import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = [ROOT / "htefs_core", ROOT / "plugins" / "htefs_plugins"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SOURCES = {
    path.relative_to(package.parent).as_posix(): path
    for package in PACKAGES
    for path in package.rglob("*")
    if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The files of a wheel that is built from the sdist, in a directory that compiled code has been cached in."""
    directory = tmp_path_factory.mktemp("dist")
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(directory))
    shutil.unpack_archive(sdist, directory)
    source = Path(sdist.removesuffix(".tar.gz"))
    cache = source / "plugins" / "htefs_plugins" / "shared" / "__pycache__"
    cache.mkdir()
    (cache / "kernel.py311.nbi").touch()
    (wheel,) = WheelBuilder(str(source)).build(directory=str(directory), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_wheel_holds_the_two_packages_and_no_cache(shipped):
    assert shipped == SOURCES.keys()


def test_templates_and_types_ship(shipped):
    assert shipped >= {
        "htefs_core/__init__.pyi",
        "htefs_core/py.typed",
        "htefs_plugins/py.typed",
        "htefs_plugins/reports/templates/report.html",
        "htefs_plugins/reports/templates/page.css",
        "htefs_plugins/commands/authoring/templates/scorer.py.tmpl",
    }


def test_the_dependencies_are_what_the_source_imports():
    modules = {module for path in SOURCES.values() if path.suffix == ".py" for module in imported_modules(path)}
    from_extras = {"causalml", "cdt", "distributed", "duckdb", "openai", "sqlalchemy", "torch"}
    modules -= {*sys.stdlib_module_names, *from_extras, *(package.name for package in PACKAGES)}
    providers = packages_distributions()
    needed = {canonicalize_name(providers[module][0]) for module in modules}
    not_imported = {"causaldata", "statsmodels"}  # one is read as data, and the other only needs a bound
    assert {Requirement(line).name for line in PROJECT["dependencies"]} == needed | not_imported


STATISTICS = {"std", "var", "sem", "cov", "corr", "corrcoef", "quantile", "percentile", "average", "linalg", "inv_cdf"}


def test_the_core_leaves_statistics_to_plugins():
    """The conformance checks measure plugins' answers, so they are exempt."""
    found = set()
    for name, path in SOURCES.items():
        if name.startswith("htefs_core/") and path.suffix == ".py" and "/testing/" not in name:
            used = set(imported_modules(path)) & {"scipy", "statsmodels", "lightgbm", "numba"}
            calls = (node.func for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call))
            used |= {word for call in calls for word in ast.unparse(call).split(".")[1:]} & STATISTICS
            found |= {(name, word) for word in used}
    assert not found
