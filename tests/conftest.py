import os
from pathlib import Path

import pytest

# Tests run in parallel processes, whose thread pools would fight for the cores. This must precede numpy's import.
os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})
pytest.register_assert_rewrite("tests.plugins.tables.support")
pytest_plugins = ["tests.plugin_fixtures"]


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public tables and recorded answers that may lie beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return directory
