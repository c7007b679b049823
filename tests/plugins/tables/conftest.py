import pytest

from tests.plugins.tables.support import InPython, OnTheCommandLine


@pytest.fixture(params=["python", "command-line"])
def fit(request, tmp_path):
    """Fits a table or a file with the default recipe, once in each way."""
    return InPython() if request.param == "python" else OnTheCommandLine(tmp_path)
