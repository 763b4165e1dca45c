import pytest

from retinakit import RetinakitError
from retinakit.runs.store import ABSENT, Store


def test_values_outlast_the_connection_and_keep_their_numbers(tmp_path):
    with Store(tmp_path / "cache") as store, Store(tmp_path / "cache") as other:
        store.put([(b"a", b"1"), (b"b", b"2")])
        number = other.number(b"a")
        other.put([(b"a", b"3")])
        other.delete([b"b"])
    with Store(tmp_path / "cache") as store:
        assert (store.get(b"a"), store.at(number)) == (b"3", b"3")
        assert (store.get(b"b"), store.number(b"b")) == (None, ABSENT)


def test_a_damaged_cache_is_named_and_not_deleted(tmp_path):
    (path := tmp_path / "cache").write_text("mine" * 99)
    with pytest.raises(RetinakitError, match="Delete it"), Store(path):
        pass
    assert path.read_text() == "mine" * 99
