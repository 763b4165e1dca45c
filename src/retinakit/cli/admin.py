import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from retinakit.cli.options import Out, Overwrite
from retinakit.cli.serve import Data

if TYPE_CHECKING:
    from retinakit.service.access.actors import Actor
    from retinakit.service.programme import Programme

admin = typer.Typer(help="Manage the tele-reading service.", no_args_is_help=True)
model = typer.Typer(help="Add, compare and switch screening models.", no_args_is_help=True)
admin.add_typer(model, name="model")

Site = Annotated[str, typer.Option(help="The site's name.", metavar="NAME")]
Login = Annotated[str, typer.Argument(help="The user name.")]
RoleName = Literal["operator", "specialist", "administrator"]
Title = Annotated[str, typer.Option(help="Its AE title.")]


@contextmanager
def _opened(data: Path, *, create: bool = False) -> Iterator[tuple["Programme", "Actor"]]:
    from retinakit.service.access.actors import COMMAND_LINE
    from retinakit.service.programme import Programme

    with Programme(data, create=create) as programme:
        yield programme, COMMAND_LINE


def _new_password() -> str:
    # Never an option, which would stay in the shell's history.
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))


@admin.command()
def user(
    login: Login,
    data: Data,
    role: Annotated[RoleName, typer.Option()],
    site: Site = "",
    full_name: Annotated[str, typer.Option(help="As it stands on signed reports.")] = "",
) -> None:
    """Add a user, and the site if need be. The password is asked for, or read from a pipe."""
    from retinakit.service.access.actors import Role
    from retinakit.service.access.users import add_user

    with _opened(data, create=True) as acting:
        add_user(*acting, login, _new_password(), role=Role(role), site=site, full_name=full_name)
    typer.echo(f"Added {login} as {role}.")


@admin.command()
def change(
    login: Login,
    data: Data,
    role: Annotated[RoleName | None, typer.Option()] = None,
    site: Annotated[str | None, typer.Option(help='"" means every site.', metavar="NAME")] = None,
    full_name: Annotated[str | None, typer.Option(help="As it stands on signed reports.")] = None,
) -> None:
    """Change a user's role, site or full name."""
    from retinakit.service.access.actors import Role
    from retinakit.service.access.users import change_user

    with _opened(data) as acting:
        change_user(
            *acting, login, role=Role(role) if role else None, site=site, full_name=full_name
        )
    typer.echo(f"Changed {login}.")


@admin.command()
def unlock(login: Login, data: Data) -> None:
    """Lift a user's lock-out after failed logins."""
    from retinakit.service.access.users import unlock

    with _opened(data) as acting:
        unlock(*acting, login)
    typer.echo(f"{login} can log in again.")


@admin.command()
def password(login: Login, data: Data) -> None:
    """Set a user's password, end their sessions and lift any lock-out."""
    from retinakit.service.access.users import set_password

    with _opened(data) as acting:
        set_password(*acting, login, _new_password())
    typer.echo(f"Set the password of {login}.")


@admin.command()
def disable(
    login: Login, data: Data, undo: Annotated[bool, typer.Option("--undo")] = False
) -> None:
    """Stop a user from logging in."""
    from retinakit.service.access.users import set_disabled

    with _opened(data) as acting:
        set_disabled(*acting, login, disabled=not undo)
    typer.echo(f"{'Enabled' if undo else 'Disabled'} {login}.")


@admin.command()
def token(
    data: Data, site: Site, label: Annotated[str, typer.Option(help="What will use it.")] = ""
) -> None:
    """Print a new upload token, and create the site if need be."""
    from retinakit.service.access.sites import issue_token

    with _opened(data, create=True) as acting:
        typer.echo(issue_token(*acting, site, label))


@admin.command()
def revoke(
    entry: Annotated[str, typer.Argument(help="An id that `admin sites` shows.")], data: Data
) -> None:
    """Revoke a token, or remove a DICOM caller."""
    from retinakit.service.access.sites import revoke

    with _opened(data) as acting:
        revoke(*acting, entry)
    typer.echo("Revoked.")


@admin.command()
def caller(
    data: Data,
    site: Site,
    title: Title,
    address: Annotated[str, typer.Option(help="Its IP address.")] = "127.0.0.1",
) -> None:
    """Let a camera or a PACS send DICOM for a site, and create the site if need be."""
    from retinakit.service.access.sites import add_caller

    with _opened(data, create=True) as acting:
        add_caller(*acting, site, title, address)
    typer.echo(f"{title} at {address} may send for {site}.")


@admin.command()
def pacs(
    data: Data,
    site: Site,
    host: Annotated[str, typer.Option(help='"" stops deliveries.')],
    title: Title = "",
    port: int = 104,
    tls: Annotated[bool, typer.Option("--tls", help="Connect over TLS.")] = False,
) -> None:
    """Set the PACS that gets a site's results."""
    from retinakit.service.access.sites import set_pacs

    with _opened(data) as acting:
        set_pacs(*acting, site, title=title, host=host, port=port, tls=tls)
    typer.echo(f"Results for {site} go to {f'{title} at {host}:{port}' if host else 'no PACS'}.")


@admin.command()
def site(
    data: Data,
    site: Site,
    name: Annotated[str | None, typer.Option(help="Its new name.")] = None,
    retired: Annotated[
        bool | None, typer.Option("--retire/--reopen", help="A retired site takes no photographs.")
    ] = None,
) -> None:
    """Rename, retire or reopen a site."""
    from retinakit.service.access.sites import change_site

    with _opened(data) as acting:
        change_site(*acting, site, name=name, retired=retired)
    typer.echo(f"Changed {name or site}.")


@admin.command()
def watch(
    folder: Annotated[str, typer.Argument(help='A folder on this machine. "" stops watching.')],
    data: Data,
    site: Site,
    pattern: Annotated[str, typer.Option(help="How its names are read.")] = "{patient}_{eye}",
) -> None:
    """Take a site's photographs from a folder as they appear in it."""
    from retinakit.service.intake.watching import set_folder

    with _opened(data) as acting:
        set_folder(*acting, site, folder, pattern)
    typer.echo(f"{folder or 'No folder'} is watched for {site}.")


@admin.command()
def wording(data: Data, out: Annotated[Path, typer.Option(help="A new TOML file.")]) -> None:
    """Write every word that patients and operators see, to translate and save as wording.toml."""
    with _opened(data) as (programme, _):
        programme.words.write(out)
    typer.echo(f"Written to {out}.")


@admin.command()
def sites(data: Data) -> None:
    """List the sites, with their tokens, DICOM callers and PACS."""
    from retinakit.service.access.sites import all_sites

    with _opened(data) as (programme, _):
        for site in all_sites(programme):
            typer.echo(f"{site.name}{' (retired)' * site.retired}")
            for held in site.tokens:
                typer.echo(
                    f"  token   {held.id}  {held.label}{' (revoked)' * bool(held.revoked_at)}"
                )
            for sender in site.callers:
                typer.echo(f"  caller  {sender.id}  {sender.title} at {sender.address}")
            if site.folder:
                typer.echo(f"  folder  {site.folder}  {site.pattern}  {site.folder_fault}")
            if site.pacs_host:
                where = f"{site.pacs_title} at {site.pacs_host}:{site.pacs_port}"
                typer.echo(f"  PACS    {where}  {site.pacs_fault}")


@admin.command()
def export(data: Data, out: Out, overwrite: Overwrite = False) -> None:
    """Write the signed cases as a dataset for `train --recipe screening`."""
    from retinakit.service.learning.export import export_dataset

    with _opened(data) as acting:
        count = export_dataset(*acting, out, overwrite=overwrite)
    typer.echo(f"{count} images and labels.csv written to {out}.")


@model.command()
def add(folder: Annotated[Path, typer.Argument(help="A model folder.")], data: Data) -> None:
    """Copy a model in as a candidate, and print its id."""
    from retinakit.service.learning.models import add_model

    with _opened(data, create=True) as acting:
        typer.echo(add_model(*acting, folder))


@model.command("list")
def list_models(data: Data) -> None:
    """List the models; the one in use comes first."""
    from retinakit.service.learning.models import all_models

    with _opened(data) as (programme, _):
        for each in all_models(programme):
            typer.echo(f"{each.id:12}  {each.name}{' (in use)' * each.active}")


@model.command()
def compare(model_id: str, data: Data) -> None:
    """Run a candidate and the model in use on the held-out signed cases."""
    from retinakit.service.learning.comparison import compare_models

    with _opened(data) as acting:
        comparison = compare_models(*acting, model_id)
    typer.echo(f"{comparison['cases']} held-out patients. Ungraded photographs count as referred.")
    for side in ("current", "candidate"):
        typer.echo(f"{side.capitalize()}: {comparison[side]['name']}")
        for name, figure in comparison[side]["figures"].items():
            typer.echo(f"  {name}: {figure}")


@model.command()
def switch(model_id: str, data: Data) -> None:
    """Screen with a candidate from now on. Compare it first."""
    from retinakit.service.learning.models import switch_model

    with _opened(data) as acting:
        switch_model(*acting, model_id)
    typer.echo(f"Switched to {model_id}.")


@admin.command()
def erase(
    data: Data,
    site: Site,
    patient: Annotated[str, typer.Option(help="The site's id for the patient.", prompt=True)],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Erase a patient's photographs, results and readings for good."""
    from retinakit.service.cases.erasure import erase_patient, preview_erasure

    with _opened(data) as acting:
        if not yes:
            found, cases = preview_erasure(*acting, site, patient)
            typer.echo(f"{found.identifier} {found.name} {found.birth_date or ''}".strip())
            for case in cases:
                typer.echo(f"  {case.day}  {case.name}  {len(case.all_photographs)} photographs")
            typer.confirm(f"Erase this patient of {site} for good?", abort=True)
        typer.echo(f"Cases erased: {erase_patient(*acting, site, patient)}.")


@admin.command()
def backup(data: Data, out: Annotated[Path, typer.Option(help="A new ZIP file.")]) -> None:
    """Write everything to one file. The service can go on running."""
    from retinakit.service.backup import back_up

    with _opened(data) as acting:
        missing = back_up(*acting, out)
    for photograph in missing:
        typer.echo(f"Photograph {photograph} has no file: it was lost, or just erased.", err=True)
    typer.echo(f"Written to {out}. It holds patients' data and is not encrypted.")
    raise typer.Exit(1 if missing else 0)


@admin.command()
def restore(archive: Annotated[Path, typer.Argument(help="A backup.")], data: Data) -> None:
    """Restore a backup into a new data folder."""
    from retinakit.service.access.actors import COMMAND_LINE
    from retinakit.service.backup import restore

    restore(archive, data, COMMAND_LINE)
    typer.echo(f"Restored to {data}.")
