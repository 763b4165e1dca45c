"""The `retinakit` command: one thin module a command, each importing its workflow when run."""

import io
import sys
from typing import Annotated

import typer

from retinakit.cli.admin import admin
from retinakit.cli.audit import audit
from retinakit.cli.benchmark import benchmark
from retinakit.cli.calibrate import calibrate
from retinakit.cli.cohort import cohort
from retinakit.cli.embed import embed
from retinakit.cli.evaluate import evaluate
from retinakit.cli.explain import explain
from retinakit.cli.measure import measure
from retinakit.cli.predict import predict
from retinakit.cli.pretrain import pretrain
from retinakit.cli.screen import screen
from retinakit.cli.serve import serve
from retinakit.cli.train import train
from retinakit.errors import RetinakitError

app = typer.Typer(
    help="Screen fundus photographs, train retinal models and evaluate them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    screen,
    measure,
    train,
    predict,
    embed,
    audit,
    cohort,
    evaluate,
    calibrate,
    benchmark,
    pretrain,
    explain,
    serve,
):
    app.command()(command)
app.add_typer(admin, name="admin")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"retinakit {version('retinakit')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. An error that the user can act on is one message and exit code 2."""
    for stream in (sys.stdout, sys.stderr):
        # Redirected on Windows, they have a code page that lacks most of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (RetinakitError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
