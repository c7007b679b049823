import importlib.util
import logging

import numba
import pytest

from htefs_plugins.shared import compilation

KERNEL = """
from htefs_plugins.shared.compilation import compile_cached

@compile_cached()
def double_value(x):
    return 2 * x
"""


@pytest.fixture
def run_kernel(tmp_path, caplog, monkeypatch):
    """Import and call a compiled function anew, as a new process would, and return the log."""
    (path := tmp_path / "htefs_plugins_kernel.py").write_text(KERNEL)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(logging.getLogger("htefs"), "propagate", True)
    compilation._warn_of_unwritable_cache.cache_clear()

    def import_and_call():
        caplog.clear()
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(importlib.sys.modules, path.stem, module)
        with caplog.at_level("INFO", "htefs"):
            spec.loader.exec_module(module)
            assert module.double_value(21) == 42
        return caplog.text

    return import_and_call


def test_compiles_only_once(run_kernel):
    assert ["Compiling" in run_kernel() for _ in range(2)] == [True, False]


@pytest.mark.parametrize("kept_share", [0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_recompiles_and_repairs_truncated_cache(run_kernel, tmp_path, suffix, kept_share):
    run_kernel()
    (path,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept_share * path.stat().st_size)])
    assert ["Compiling" in run_kernel() for _ in range(2)] == [True, False]


def test_runs_if_cache_file_is_unwritable(run_kernel, tmp_path):
    run_kernel()
    (path,) = tmp_path.glob("__pycache__/*.nbi")
    path.unlink()
    path.mkdir()  # Unlike file permissions, this also stops root.
    assert "Set NUMBA_CACHE_DIR" in run_kernel()


def test_runs_if_no_cache_directory_is_writable(run_kernel, tmp_path, monkeypatch):
    (obstacle := tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(obstacle))
    assert "Set NUMBA_CACHE_DIR" in run_kernel()
