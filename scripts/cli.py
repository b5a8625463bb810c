"""The `yielory` command."""

from importlib import import_module
from typing import Any

import click

from yielory.protocol.errors import YieloryError
from yielory.scripts.launch.lifeline import report_error
from yielory.scripts.logs import configure_output
from yielory.scripts.text import printable

COMMANDS = (
    "up",
    "run",
    "exec",
    "watch",
    "status",
    "report",
    "export",
    "audit",
    "repertoire",
    "secret",
    "cia",
    "island",
    "kernels",
    "tune",
    "reproduce",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"yielory.scripts.commands.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (YieloryError, OSError) as error:
            report_error(str(error))
            raise click.ClickException(printable(str(error), keep_lines=True)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="yielory", prog_name="yielory")
def main() -> None:
    """Find the best of several algorithms online, while doing your real work.

    Start with `yielory up`, a ten-second demonstration.
    """
    configure_output()


if __name__ == "__main__":
    main(prog_name="yielory")
