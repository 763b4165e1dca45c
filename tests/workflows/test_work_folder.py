import pytest

from retinakit import RetinakitError
from retinakit.workflows.work_folder import open_work


@pytest.fixture
def checkpoint(tmp_path):
    path = open_work(tmp_path, "one run", overwrite=False) / "checkpoint.pt"
    path.touch()
    return path


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_same_run_keeps_its_checkpoint(checkpoint, tmp_path, overwrite):
    open_work(tmp_path, "one run", overwrite=overwrite)
    assert checkpoint.exists()


def test_another_run_never_meets_the_old_checkpoint(checkpoint, tmp_path):
    open_work(tmp_path, "another run", overwrite=True)
    assert not checkpoint.exists()


def test_an_input_or_a_users_own_folder_is_never_removed(checkpoint, tmp_path):
    with pytest.raises(RetinakitError, match="in the way"):
        open_work(tmp_path, "another run", overwrite=True, inputs=[checkpoint])
    (tmp_path / "work" / "run.txt").write_text("Notes on my first run")
    with pytest.raises(RetinakitError, match="in the way"):
        open_work(tmp_path, "another run", overwrite=True)
    assert checkpoint.exists()
