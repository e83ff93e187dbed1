import errno
import os

import pytest

from scaling.core.errors import OverwriteError
from scaling.core.filesystem import OutputDirectory, write_atomically


@pytest.fixture
def directory(tmp_path):
    directory = OutputDirectory(tmp_path / "out")
    directory.write("a/recorded.txt", "first")
    return directory


def test_recorded_file_is_overwritten_by_a_later_command(directory):
    OutputDirectory(directory.path).write("a/recorded.txt", "second")
    assert (directory.path / "a/recorded.txt").read_text() == "second"


@pytest.mark.parametrize("name", ["a/recorded.txt", "a/foreign.txt"])
def test_modified_or_foreign_file_is_neither_overwritten_nor_deleted(directory, name, caplog):
    (directory.path / name).write_text("user content")
    with pytest.raises(OverwriteError, match=name):
        directory.write(name, "second")
    directory.write_if_unmodified(name, "second")
    directory.delete_stale_files("a/", [])
    assert (directory.path / name).read_text() == "user content"
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_delete_stale_files_keeps_current_names_and_other_prefixes(directory):
    directory.write("a/current.txt", "")
    directory.write("b/other.txt", "")
    directory.delete_stale_files("a/", ["a/current.txt"])
    assert sorted(path.name for path in directory.path.glob("*/*")) == ["current.txt", "other.txt"]


def test_recorded_input_is_not_overwritten(directory):
    with pytest.raises(OverwriteError):
        OutputDirectory(directory.path, [directory.path / "a/../a/recorded.txt"]).write(
            "a/recorded.txt", "second"
        )


@pytest.mark.parametrize(("link", "target"), [("b", "."), ("b/x", "x"), (".written", "x")])
def test_symbolic_link_cannot_redirect_a_write(tmp_path, link, target):
    (outside := tmp_path / "outside").mkdir()
    (outside / "x").write_text("user content")
    (path := tmp_path / "received" / link).parent.mkdir(parents=True)
    path.symlink_to(outside / target)
    with pytest.raises(OverwriteError):
        OutputDirectory(tmp_path / "received").write("b/x", "content")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("x", "user content")]


def test_edited_journal_cannot_delete_outside_the_directory(directory, tmp_path):
    (tmp_path / "outside.txt").write_text("first")
    journal = directory.path / ".written"
    journal.write_text(journal.read_text().replace("a/recorded.txt", "a/../../outside.txt"))
    OutputDirectory(directory.path).delete_stale_files("a/", [])
    assert (tmp_path / "outside.txt").exists()


def test_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        write_atomically(tmp_path / "relabel.csv", b"rows")
    assert not list(tmp_path.iterdir())
