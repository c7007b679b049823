"""The `htefs` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

from htefs_core.errors import HtefsError, PluginError
from htefs_core.plugin_api.registry import find_entry, installed

from .process import prepare_process


class UserError(click.ClickException):
    exit_code = 2


class PluginGroup(click.Group):
    """Finds subcommands among the plugins of the kind `command`, and prints an HtefsError without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return installed("command")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in installed("command"):
            return None
        try:
            command = find_entry("command", cmd_name).factory()
            if not isinstance(command, click.Command):
                raise PluginError(f"The command {cmd_name!r} must be a click command, but it is {command!r}.")
        except PluginError as error:
            return _create_failing_command(cmd_name, error)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            prepare_process()
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when the reader, such as `head`, has closed the pipe
        except (HtefsError, OSError) as error:
            raise UserError(str(error)) from error


def _create_failing_command(name: str, error: PluginError) -> click.Command:
    """A plugin that fails to load must not break `htefs --help`."""

    @click.command(name, help=str(error), context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
    def raise_error() -> None:
        raise error

    return raise_error


@click.group(cls=PluginGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="htefs")
def main() -> None:
    """Find which columns to adjust for, and estimate for whom a treatment works."""
