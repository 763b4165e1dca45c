"""The `retinakit` command: one thin module a command, each importing its workflow when run."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from retinakit.errors import RetinakitError

app = typer.Typer(
    help="Screen fundus photographs, train retinal models and evaluate them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for (
    name
) in "screen train predict embed audit cohort evaluate calibrate benchmark serve admin".split():
    if find_spec(f"retinakit.cli.{name}"):
        command = getattr(import_module(f"retinakit.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)


def main() -> None:
    try:
        app()
    except RetinakitError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
