"""Runs a page's examples in order, in the current directory: python -m tests.docs.run_page PAGE

Python blocks share one namespace, as a notebook's cells do. In a console block, each line after "$ " is a command.
"""

import os
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

from tests.plugins.commands.authoring.installing import Site

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_command(site, line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "pip":  # only directories are installed, and not into the running environment
        assert arguments[0] == "install"
        site.install(*(word for word in arguments[1:] if Path(word).is_dir()))
    else:
        {"htefs": site.htefs, "pytest": site.pytest, "python": site.python}[program](*arguments)


def run_page(page):
    site, text = Site(Path.cwd()), page.read_text(encoding="utf-8")
    site.packages.mkdir()
    sys.path.insert(0, os.fspath(site.packages))
    notebook = sys.modules["__main__"] = ModuleType("__main__")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_before + code, page, "exec"), vars(notebook))
        else:
            commands = re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE)
            assert commands, f"A console block needs '$ ' before each command:\n{code}"
            for line in commands:
                run_command(site, line)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
