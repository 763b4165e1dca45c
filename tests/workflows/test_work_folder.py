import pytest

from retinakit import RetinakitError
from retinakit.workflows.work_folder import mark_finished, open_work


@pytest.fixture
def checkpoint(tmp_path):
    path = open_work(tmp_path, "one run", overwrite=False) / "checkpoint.pt"
    path.touch()
    (tmp_path / "predictions.csv").touch()
    return path


def test_a_run_killed_while_writing_its_results_goes_on(checkpoint, tmp_path):
    open_work(tmp_path, "one run", overwrite=False)
    assert checkpoint.exists()


def test_a_finished_run_is_repeated_only_when_asked_and_keeps_its_checkpoint(checkpoint, tmp_path):
    mark_finished(checkpoint.parent)
    with pytest.raises(RetinakitError, match="--overwrite"):
        open_work(tmp_path, "one run", overwrite=False)
    open_work(tmp_path, "one run", overwrite=True)
    assert checkpoint.exists()


def test_another_run_never_meets_the_old_checkpoint(checkpoint, tmp_path):
    open_work(tmp_path, "another run", overwrite=True)
    assert not checkpoint.exists() and (tmp_path / "predictions.csv").exists()
