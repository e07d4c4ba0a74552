import contextlib

import pytest

from runtime.files import atomic_writer, write_atomically


def test_a_file_is_private_and_no_draft_is_left(tmp_path):
    write_atomically(tmp_path / "secret", b"one")
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]


def test_an_existing_file_stays_whole_if_its_replacement_is_interrupted(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with contextlib.suppress(KeyboardInterrupt), atomic_writer(tmp_path / "file") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


def test_a_link_stays_and_its_target_is_written(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


def test_a_write_that_fails_leaves_no_draft(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "folder", b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
