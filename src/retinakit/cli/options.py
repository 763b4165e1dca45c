"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Out = Annotated[Path, typer.Option(help="Folder for the results.", metavar="DIR")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run's results.")]
ImageColumns = Annotated[
    list[str] | None,
    typer.Option(help="A table's column that names files; repeat for two eyes.", metavar="COL"),
]
ImageFolder = Annotated[
    Path | None, typer.Option(help="The folder that holds a table's images.", metavar="DIR")
]
Scheduler = Annotated[
    str | None, typer.Option(help="Work on the Dask cluster at this address.", metavar="ADDRESS")
]
Model = Annotated[
    Path | None, typer.Option(help="A model folder. Default: the bundled screener.", metavar="DIR")
]


def given(context: typer.Context) -> dict[str, Any]:
    """The command's arguments that have a value, for the Python function of the same name."""
    return {name: value for name, value in context.params.items() if value not in (None, ())}
