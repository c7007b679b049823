"""Installs distributions into a directory of their own, which only the commands that are run here can see."""

import os
import subprocess
import sys
from pathlib import Path

HTEFS = ("-c", "from htefs_plugins.commands import main; main()")
PIP_OPTIONS = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")


class Site:
    def __init__(self, directory: Path):
        self.directory = directory
        self.packages = directory / "packages"
        paths = filter(None, [str(self.packages), os.environ.get("PYTHONPATH")])
        self.environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": "1"}

    def install(self, *distributions):
        self.python("-m", "pip", "install", *PIP_OPTIONS, "--target", self.packages, *distributions)

    def pytest(self, *directories):
        return self.python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", os.devnull, *directories)

    def htefs(self, *arguments):
        return self.python(*HTEFS, *arguments)

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.directory, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
