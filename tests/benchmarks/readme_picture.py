"""Makes docs/img/decision.png again, from the report of the analyst's tutorial. It needs Chromium on PATH."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[2] / "docs"
PICTURE, TUTORIAL = DOCS / "img" / "decision.png", (DOCS / "tutorials" / "analyst.md").read_text(encoding="utf-8")

with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
    subprocess.run(
        [sys.executable, "-c", re.findall(r"(?s)```python\n(.*?)```", TUTORIAL)[0]], cwd=directory, check=True
    )
    command = shlex.split(re.findall(r"\$ htefs (.*--cost.*)", TUTORIAL)[0])
    subprocess.run([Path(sys.executable).with_name("htefs"), *command], cwd=directory, check=True)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 800}, device_scale_factor=1.5)
    page.goto((Path(directory) / "results" / "report.html").as_uri())
    page.locator("#policy").screenshot(path=PICTURE, style="section { border: 0; padding: 1rem 1rem 0 }")
Image.open(PICTURE).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
