"""Read a table of images: find the columns that name files, and the folder that holds them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from retinakit.errors import RetinakitError
from retinakit.progress import say
from retinakit.tables.locate import IMAGE_SUFFIXES, find_files
from retinakit.tables.reading import read_table, require_columns
from retinakit.tables.source import Source, SourceLike, as_source

_SAMPLE = 40
_MOST_SUBFOLDERS = 30
_NAME_OF_FILES = re.compile(r"(image|img|file)[ _-]?(name|id|path|file)?|path|id_code", re.I)
_SIDE = re.compile(r"[ _-]*(?<![a-z])(left|right|os|od)(?![a-z])[ _-]*", re.I)
_EYES = {"left": "left", "os": "left", "right": "right", "od": "right"}


def read_image_table(
    given: SourceLike, *, required: Sequence[str] = (), optional: Sequence[str] = ()
) -> tuple[pd.DataFrame, Path]:
    """As `read_table`, with one image a row in `image`; and the folder that `locate` starts from.

    Where several columns name images, row 2 becomes the rows 2.1, 2.2 and so on.
    """
    source = as_source(given)
    if source.images and not source.images.is_dir():
        raise RetinakitError(f"--images {source.images} is not a folder.")
    wanted = (*required, *optional)
    table = read_table(source, required=source.image_columns, optional=("image", *wanted))
    named = source.image_columns or (["image"] if "image" in table else [])
    columns, folder = _columns_and_folder(table, source, named)
    if len(columns) > 1:
        table = _one_image_a_row(table, columns, source, wanted)
    elif columns[0] != "image":
        table = table.rename(columns={"image": "input_image"})
        kept = columns[0] in (*wanted, "patient", "group")
        table.insert(0, "image", table[columns[0]] if kept else table.pop(columns[0]))
    require_columns(source.path, list(table.columns), required)
    return table, folder


def _columns_and_folder(
    table: pd.DataFrame, source: Source, named: Sequence[str]
) -> tuple[Sequence[str], Path]:
    # Grades and ages repeat, and must not pass for the files 1.png or 60.png.
    candidates = named or [name for name in table.columns if 2 * table[name].nunique() > len(table)]
    sample = table.iloc[:: len(table) // _SAMPLE + 1]
    cells = {name: set(sample[name]) - {""} for name in candidates}
    folder = source.images or source.path.parent

    def found_in(place: Path, share: float) -> list[str]:
        counts = {name: sum(map(bool, find_files(place, cells[name]))) for name in candidates}
        return [name for name, count in counts.items() if count > share * len(cells[name])]

    found = found_in(folder, 0 if named else 0.5)
    if not found and source.images is None and source.frame is None:
        holding = {place: x for place in _subfolders(folder) if (x := found_in(place, 0.5))}
        if len(holding) == 1:
            [(folder, found)] = holding.items()
            say(f"The images of {source} were found in {folder}.")
    if named:
        return named, folder
    columns = [name for name in candidates if name in found or _have_suffixes(cells[name])]
    columns = columns or [name for name in table.columns if _NAME_OF_FILES.fullmatch(name)]
    if len(columns) == 1:
        return columns, folder
    if columns:
        options = " ".join(f'--image "{name}"' for name in columns)
        advice = f"Several name files: choose one, or take them all with {options}."
    else:
        advice = "Name the one that names files with --image, and their folder with --images."
    names = ", ".join(table.columns) or "none"
    raise RetinakitError(f"{source} has no column named 'image'. Its columns are {names}. {advice}")


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            found = [Path(x) for x in entries if x.is_dir() and not x.name.startswith(".")]
    except OSError:
        return []
    return found if len(found) <= _MOST_SUBFOLDERS else []


def _have_suffixes(cells: set[str]) -> bool:
    return 2 * sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells) > len(cells)


def _one_image_a_row(
    table: pd.DataFrame, columns: Sequence[str], source: Source, wanted: Sequence[str]
) -> pd.DataFrame:
    """A row's images are one patient's. `Left grade` and `Right grade` give a wanted `grade`."""
    if "patient" not in table:
        ids = next((table[name] for name in table.columns if name.casefold() == "id"), None)
        rows = pd.Series([f"{source} row {row}" for row in table.index], table.index, str)
        table = table.assign(patient=rows if ids is None else ids.mask(ids == "", rows))
    others = table.drop(columns=[*columns, "image"], errors="ignore")
    spelling = {name.casefold(): name for name in (*wanted, "label")}
    step, parts = 10 ** -len(str(len(columns))), []
    for place, column in enumerate(columns, 1):
        own: dict[str, pd.Series | str] = {}
        if eye := _eye_in(column):
            for name in (name for name in others.columns if _eye_in(name) == eye):
                shared = spelling.get(_SIDE.sub(" ", name).strip().casefold())
                if shared and shared not in others:
                    own[shared] = others[name]
            own["eye"] = eye
        part = pd.concat([table[column].rename("image"), others], axis=1).assign(**own)
        parts.append(part.set_axis((table.index + place * step).round(6)))
    stacked = pd.concat(parts).sort_index().fillna("")
    return stacked[stacked["image"] != ""]


def _eye_in(name: str) -> str:
    side = _SIDE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return _EYES[side[1].lower()] if side else ""
