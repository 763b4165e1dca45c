import os
import signal
import subprocess
import sys

import pytest

import retinakit
from retinakit import RetinakitError
from retinakit.runs.job import CRASHED, Work
from retinakit.runs.output import RECORD
from tests.batch_jobs import echo_in, files_in, write_photographs, write_small_model
from tests.conftest import ROOT

WHOLE = ["m a", "m b", "m c", "m d", "m e"]


@pytest.fixture
def echo(tmp_path):
    return echo_in(tmp_path)


def interrupt(echo, **options):
    """After the first three files."""
    (echo.home / "stop-d").touch()
    with pytest.raises(KeyboardInterrupt):
        echo.run(**options)
    (echo.home / "stop-d").unlink()
    echo.logged()


def worked_on(echo):
    return sorted(line for line in echo.logged() if not line.startswith("load"))


def test_only_what_is_left_is_done_and_the_journal_goes(echo, tmp_path):
    for _ in range(4):  # however often, an interruption is not held against a file
        interrupt(echo)
    assert os.listdir(tmp_path / "out") == [".unfinished-table"]
    assert echo.run() == WHOLE
    assert worked_on(echo) == ["3.jpg", "4.jpg"]
    assert sorted(os.listdir(tmp_path / "out")) == [RECORD, "summary", "table"]


def test_another_model_or_pattern_shares_nothing(echo, tmp_path):
    interrupt(echo)
    (tmp_path / "model").write_text("n")
    interrupt(echo, pattern="{patient}")
    assert echo.run() == ["n a", "n b", "n c", "n d", "n e"]


def test_a_file_that_was_only_touched_is_not_done_again(echo, tmp_path):
    interrupt(echo)
    os.utime(tmp_path / "in/0.jpg", (0, 0))
    assert (echo.run(), worked_on(echo)) == (WHOLE, ["3.jpg", "4.jpg"])


def test_files_changed_added_and_removed_get_the_right_rows(echo, tmp_path):
    interrupt(echo)
    before = (changed := tmp_path / "in/1.jpg").stat()
    changed.write_text("B")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tmp_path / "in/0.jpg").unlink()
    (tmp_path / "in/11.jpg").write_text("new")
    assert echo.run() == ["m B", "m new", "m c", "m d", "m e"]
    assert "2.jpg" not in worked_on(echo)


def test_an_error_is_tried_again(echo, tmp_path):
    (tmp_path / "busy-b").touch()
    interrupt(echo)
    (tmp_path / "busy-b").unlink()
    assert echo.run() == WHOLE


def test_an_unplugged_drive_stops_the_run_and_loses_nothing(tmp_path):
    echo = echo_in(tmp_path, ["a", "b", *"x" * 500])
    (tmp_path / "list.csv").write_text("image\n" + "".join(f"in/{n}.jpg\n" for n in range(502)))
    interrupt_at_b = tmp_path / "stop-b"
    interrupt_at_b.touch()
    with pytest.raises(KeyboardInterrupt):
        echo.run(source="list.csv")
    interrupt_at_b.rename(tmp_path / "unplug-b")
    for message in ("are gone", "None of the images"):
        with pytest.raises(RetinakitError, match=message):
            echo.run(source="list.csv")
    (tmp_path / "unplugged").rename(tmp_path / "in")
    (tmp_path / "unplug-b").unlink()
    echo.logged()
    assert echo.run(source="list.csv") == ["m a", "m b", *["m x"] * 500]
    assert "0.jpg" not in worked_on(echo)


def test_a_second_run_is_kept_out(echo):
    def second():
        with pytest.raises(RetinakitError, match="Another run"):
            echo.run(overwrite=True)

    assert echo.run(last=second) == WHOLE


def test_earlier_results_stay_until_the_new_are_ready(echo, tmp_path):
    echo.run()
    earlier = files_in(tmp_path / "out")
    (tmp_path / "model").write_text("n")
    interrupt(echo, overwrite=True)
    with pytest.raises(RetinakitError, match="--overwrite"):
        echo.run()
    assert earlier.items() < files_in(tmp_path / "out").items()
    assert echo.run(overwrite=True)[0] == "n a"


def test_a_file_that_appears_meanwhile_is_not_replaced(echo, tmp_path):
    with pytest.raises(RetinakitError, match="--overwrite"):
        echo.run(last=lambda: (tmp_path / "out/summary").write_text("mine"))
    assert (tmp_path / "out/summary").read_text() == "mine"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:4096] + bytes(len(content) - 4096),
        lambda content: content.replace(b"m b", b"m X"),
    ],
)
def test_a_damaged_journal_costs_only_time(echo, tmp_path, spoil):
    interrupt(echo)
    [journal] = tmp_path.glob("out/.*/journal.sqlite")
    journal.write_bytes(spoil(journal.read_bytes()))
    assert echo.run() == WHOLE


def test_a_file_that_crashes_the_process_gets_an_error_in_the_end(tmp_path):
    echo = echo_in(tmp_path, ["a", "odd", "poison", "b"])
    script = (
        "import os, pathlib, sys; from tests.batch_jobs import Echo\n"
        "for _ in range(3):\n"
        "    if not os.fork(): Echo(pathlib.Path(sys.argv[1])).run(); os._exit(0)\n"
        "    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)"
    )
    ends = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT, text=True)
    assert ends.split() == [str(-signal.SIGKILL)] * 3
    assert echo.run() == ["m a", "could not be processed: ValueError('odd')", CRASHED, "m b"]


@pytest.mark.parametrize(
    "command",
    [
        lambda photos, out: retinakit.screen(photos, out=out, pattern="{patient}_{eye}"),
        lambda photos, out: retinakit.predict(photos.with_name("model"), photos, out=out),
        lambda photos, out: retinakit.embed(photos, out=out, backbone=photos.with_name("model")),
    ],
    ids=["screen", "predict", "embed"],
)
def test_a_resumed_command_writes_the_same_bytes(command, tmp_path, example_photo, monkeypatch):
    photos = write_photographs(tmp_path / "in", example_photo)
    write_small_model(tmp_path / "model")
    command(photos, tmp_path / "unbroken")
    attempt, seen = Work.attempt, []

    def watched(work, task):
        seen.append(task.path.stem)
        if task.path.stem == "2_L" and seen.count("2_L") == 1:
            raise KeyboardInterrupt
        return attempt(work, task)

    monkeypatch.setattr(Work, "attempt", watched)
    with pytest.raises(KeyboardInterrupt):
        command(photos, tmp_path / "out")
    command(photos, tmp_path / "out")
    assert [seen.count(name) for name in ("0_L", "0_R", "1_L", "1_R", "0_broken")] == [1] * 4 + [2]
    assert files_in(tmp_path / "out") == files_in(tmp_path / "unbroken")
