"""What routes take from forms."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated

from fastapi import Depends, Form, Request
from starlette.datastructures import FormData, UploadFile

from retinakit.service.config import Config
from retinakit.service.intake.uploads import Upload


async def _whole_form(request: Request) -> FormData:
    return await request.form()


Text = Annotated[str, Form()]
Ticked = Annotated[bool, Form()]
Day = Annotated[date | None, Form()]
WholeForm = Annotated[FormData, Depends(_whole_form)]


def uploads_of(files: Iterable[tuple[object, str]], config: Config) -> list[Upload]:
    """Check files, each with its eye. An unused input sends a nameless, empty part."""
    return [
        Upload.checked(file.filename or "", file.file, config, eye=eye)
        for file, eye in files
        if isinstance(file, UploadFile) and (file.filename or file.size)
    ]
