"""What routes take from forms."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import Depends, Form, Request
from starlette.datastructures import FormData, UploadFile

from retinakit.service.cases.uploads import Upload
from retinakit.service.config import MEGABYTE, Config


async def _whole_form(request: Request) -> FormData:
    return await request.form()


Text = Annotated[str, Form()]
Ticked = Annotated[bool, Form()]
WholeForm = Annotated[FormData, Depends(_whole_form)]


def uploads_of(files: Iterable[tuple[object, str]], config: Config) -> list[Upload]:
    """Each file comes with its eye. A browser sends a nameless, empty part for an unused input."""
    enough_to_refuse = config.max_file_mb * MEGABYTE + 1
    return [
        Upload.checked(file.filename or "", file.file.read(enough_to_refuse), config, eye=eye)
        for file, eye in files
        if isinstance(file, UploadFile) and (file.filename or file.size)
    ]
