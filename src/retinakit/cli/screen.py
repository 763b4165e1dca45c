from pathlib import Path
from typing import Annotated

import typer

import retinakit
from retinakit.cli.options import Model, Out, Overwrite

_PROBLEMS_SHOWN = 20


def screen(
    paths: Annotated[list[Path], typer.Argument(help="Photographs, folders or tables.")],
    out: Out,
    model: Model = None,
    pattern: Annotated[
        str | None,
        typer.Option(help='Read ids from paths, as in "{site}/{date}/{patient}_{eye}_{field}".'),
    ] = None,
    fields_per_eye: Annotated[
        int, typer.Option(help="Graded views of each eye needed to clear a patient.")
    ] = 1,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    wording: Annotated[
        Path | None, typer.Option(help="The clinic's own words and deadlines, in TOML.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn fundus photographs into findings and referrals."""
    summary = retinakit.screen(
        paths,
        out=out,
        model=model,
        pattern=pattern,
        fields_per_eye=fields_per_eye,
        report=report,
        wording=wording,
        overwrite=overwrite,
    )
    for image, problem in summary.problems[:_PROBLEMS_SHOWN]:
        typer.echo(f"{image}: {problem}", err=True)
    if (more := len(summary.problems) - _PROBLEMS_SHOWN) > 0:
        typer.echo(f"... and {more} more: see the reason column of results.csv.", err=True)
    typer.echo(f"{summary}\nWritten to {out}. Research software, not a medical device.")
    raise typer.Exit(1 if summary.failed else 0)
