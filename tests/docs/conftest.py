import pytest

from tests.docs.readers_files import write_readers_files
from tests.docs.toy_scale import shrink_everything


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """The files that the manual names. While it is in use, all networks and recipes are tiny."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.socket.connect", lambda *_: pytest.fail("an example went online"))
        shrink_everything(patch, tmp_path_factory.mktemp("bundled"))
        patch.chdir(folder := tmp_path_factory.mktemp("reader"))
        write_readers_files()
        yield folder
