"""`htefs new-plugin`: a distribution to start a plugin from."""

import os
import shlex
import subprocess
from pathlib import Path

import click

from htefs_core import hookimpl
from htefs_core.plugin_api.hookspecs import KINDS

from .fit import DIRECTORY, print_text


@click.command("new-plugin", epilog=f"The kinds are: {', '.join(KINDS)}.")
@click.argument("kind")
@click.argument("name")
@click.option("--out", metavar="DIR", type=DIRECTORY, help="The distribution's directory. The default is htefs-NAME.")
def command(kind: str, name: str, out: Path | None) -> None:
    """Write a small working plugin, with its test.

    The result is a distribution that pip can install. KIND is a kind of plugin, such as scorer. NAME is what users will
    ask for, such as my-risk. No file is overwritten.
    """
    from .authoring.scaffold import Scaffold

    scaffold = Scaffold.from_arguments(kind, name)
    directory = out or Path(f"htefs-{scaffold.name}")
    method, *_ = scaffold.write_files(directory)
    steps = [
        _quote_command("pip", "install", "--editable", str(directory.absolute())),
        f"htefs plugins {scaffold.kind}.{scaffold.name} --check",
        scaffold.usage,
    ]
    print_text("\n  ".join([f"Wrote the {scaffold.kind} {scaffold.name!r}. Its method is in {method}. Next:", *steps]))


def _quote_command(*words: str) -> str:
    """A command that can be pasted into this system's shell, whatever the directory is called."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


@hookimpl
def htefs_command() -> click.Command:
    return command
