import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.run_page import BLOCK

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MISSING_EXTRA = re.compile(r"No module named '(causalml|cdt|dask|distributed|torch)'|The .* needs an extra\.")


def run(page, directory):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths, "MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    command = [sys.executable, "-m", "tests.docs.run_page", page]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    done = run(page, tmp_path)
    if done.returncode and (missing := MISSING_EXTRA.search(done.stderr)):
        pytest.skip(f"needs an extra: {missing[0]}")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("last_block", "message"),
    [("```python\nraise KeyError(x)\n```", "KeyError: 7"), ("```console\n$ htefs absent\n```", "No such command")],
)
def test_a_wrong_example_fails(last_block, message, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nx = 7\n```\n\n```sh\nnever run\n```\n\n{last_block}\n")
    done = run(page, tmp_path)
    assert done.returncode != 0 and message in done.stderr
