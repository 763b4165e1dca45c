import errno
import os
from pathlib import Path

import pytest

from retinakit import RetinakitError
from retinakit.runs.output import RECORD, Output

NAMES = ["table.csv", "report.html", "figures"]


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(out, files, *, overwrite=True, inputs=()):
    with Output(out, NAMES, overwrite=overwrite, inputs=inputs).writing() as folder:
        put(folder, files)


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(out).as_posix(): path.read_text() for path in files}


def test_only_the_files_that_are_written_are_replaced(tmp_path):
    mine = {"figures/mine.ai": "mine", "report.html": "mine", "notes.txt": "mine"}
    put(tmp_path, mine | {"table.csv": "old"})
    with pytest.raises(RetinakitError, match="--overwrite"):
        Output(tmp_path, NAMES, overwrite=False)
    run(tmp_path, new := {"table.csv": "new", "figures/roc.svg": "new"})
    assert contents(tmp_path) == mine | new


def test_a_read_only_disk_is_refused_before_the_work(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
        with pytest.raises(RetinakitError, match=r"^Cannot write to .*out: .* is read-only\.$"):
            Output(tmp_path / "out", NAMES, overwrite=False)
    run(tmp_path / "out", {"table.csv": "new"}, overwrite=False)
    assert contents(tmp_path / "out") == {"table.csv": "new"}


def test_an_earlier_runs_files_go_unless_they_were_edited_or_are_read(tmp_path):
    earlier = ["report.html", "figures/a/b.svg", "figures/edited.svg", "figures/read.csv"]
    run(tmp_path, dict.fromkeys(earlier, "old"))
    put(tmp_path, {"figures/edited.svg": "mine"})
    run(tmp_path, {"table.csv": "new"}, inputs=[tmp_path / "figures/read.csv"])
    left = {"table.csv": "new", "figures/edited.svg": "mine", "figures/read.csv": "old"}
    assert contents(tmp_path) == left
    assert not (tmp_path / "figures/a").exists()


@pytest.mark.parametrize("name", ["table.csv", "figures/a.csv"])
def test_an_input_is_never_replaced_whatever_it_is_called(tmp_path, name):
    put(out := tmp_path / "out", {name: "input"})
    (tmp_path / "link").symlink_to(out)
    with pytest.raises(RetinakitError, match="is an input"):
        run(out, {"report.html": "new", name: "new"}, inputs=[None, tmp_path / "link" / name])
    assert contents(out) == {name: "input"}


def test_a_folder_is_never_replaced_by_a_file(tmp_path):
    put(tmp_path, mine := {"table.csv/mine": "mine"})
    with pytest.raises(RetinakitError, match="in the way"):
        run(tmp_path, {"table.csv": "new"})
    assert contents(tmp_path) == mine


def test_a_full_disk_gives_one_line_and_does_not_block_the_repeat(tmp_path):
    output = Output(tmp_path, NAMES, overwrite=False)
    with pytest.raises(RetinakitError, match=r"^Cannot write to .*: No space\.$"):  # noqa: SIM117
        with output.writing() as folder:
            put(folder, {"table.csv": "half"})
            raise OSError(errno.ENOSPC, "No space")
    assert os.listdir(tmp_path) == []


def test_a_file_that_cannot_be_replaced_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    run(tmp_path, earlier := {"table.csv": "old", "report.html": "old"})

    def replace(path, target):
        if path == tmp_path / "table.csv":  # as when Excel has it open
            raise PermissionError(errno.EACCES, "In use")
        os.replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(RetinakitError, match="In use"):
        run(tmp_path, dict.fromkeys(earlier, "new"))
    assert contents(tmp_path) == earlier


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_run_killed_between_two_files_does_not_block_the_repeat(tmp_path):
    def replace(path, target):
        os.replace(path, target)
        if target.name == "report.html":
            os._exit(0)

    files = {"table.csv": "new", "report.html": "new"}
    if not (child := os.fork()):
        Path.replace = replace
        try:
            run(tmp_path, files, overwrite=False)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    run(tmp_path, files, overwrite=False)
    assert contents(tmp_path) == files
