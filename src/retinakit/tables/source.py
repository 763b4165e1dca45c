"""What a caller may give as a table: a path or a DataFrame, and where its images are."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union, cast

from retinakit.files import StrPath

if TYPE_CHECKING:
    import pandas as pd  # slow to import

SourceLike: TypeAlias = Union[StrPath, "pd.DataFrame"]
Sources: TypeAlias = SourceLike | Iterable[SourceLike]


@dataclass(frozen=True, eq=False)
class Source:
    """A file, a folder or a DataFrame, with the options `--image` and `--images`."""

    path: Path
    """For a DataFrame, a name for messages. Its parent is the working folder."""
    frame: "pd.DataFrame | None" = None
    image_columns: tuple[str, ...] = ()
    images: Path | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def as_source(
    given: SourceLike, *, image: str | Iterable[str] | None = None, images: StrPath | None = None
) -> Source:
    """`image` names the columns that name files, and `images` the folder that holds them."""
    if isinstance(given, Source):
        source = given
    elif isinstance(given, str | os.PathLike):
        source = Source(Path(given))
    else:
        source = Source(Path("<DataFrame>"), given)
    if image:
        columns = [image] if isinstance(image, str) else dict.fromkeys(image)
        source = replace(source, image_columns=tuple(columns))
    return source if images is None else replace(source, images=Path(images))


def as_sources(
    given: Sources, *, image: str | Iterable[str] | None = None, images: StrPath | None = None
) -> list[Source]:
    """As `as_source`, for one or several."""
    single = isinstance(given, str | os.PathLike) or hasattr(given, "columns")
    each = cast("Iterable[SourceLike]", [given] if single else given)
    return [as_source(one, image=image, images=images) for one in each]
