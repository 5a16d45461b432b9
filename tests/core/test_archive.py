import zipfile

import pytest

from rescind_core.archive import read_zipped_folder, zipped
from rescind_core.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*names, only=None):
        (path := tmp_path / "a.zip").write_bytes(zipped(dict.fromkeys(names, b"four")))
        return read_zipped_folder(path, what="set", markers=["mark"], remedy="Do so.", only=only)

    return read


@pytest.mark.parametrize(
    "names",
    [
        ["mark", "in/é"],
        ["./mark", "./in/é", "../mark"],
        ["a/", "a/b/mark", "a/b/in/e\u0301", "a/.DS_Store", "__MACOSX/a/b/mark", "a/b/Thumbs.db"],
        ["a\\", "a\\mark", "a\\in\\", "a\\in\\é"],
    ],
)
def test_the_folder_is_found_however_it_was_zipped(read, names):
    assert read(*names) == {"mark": b"four", "in/é": b"four"}


def test_a_file_outside_the_folder_is_refused_unless_only_some_files_are_asked_for(read):
    with pytest.raises(InputError, match="outside the set's folder"):
        read("a/mark", "other")
    assert list(read("a/mark", "a/more", "other", only=["mark", "other"])) == ["mark"]
    assert read("other") == {}


def test_an_ambiguous_file_is_refused(read):
    with pytest.raises(InputError, match="more than one set: in a/ and in b/"):
        read("b/mark", "a/mark")
    with pytest.raises(InputError, match="a name twice"):
        read("mark", "./mark", only=["mark"])


def test_an_oversized_file_is_refused_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr("rescind_core.archive._LARGEST", 7)
    assert read("mark", "more", only=["mark"]) == {"mark": b"four"}
    monkeypatch.delattr(zipfile.ZipFile, "read")
    with pytest.raises(InputError, match="more than 4 GiB"):
        read("mark", "more")
