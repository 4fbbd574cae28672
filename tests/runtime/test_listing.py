"""Local folders with parts that cannot be read, or that change while they are listed."""

import os
from contextlib import contextmanager

import pytest

from raypad._runtime import files
from raypad.errors import InputError
from tests.support.data import write_files

NOBODY = 65534


@contextmanager
def unprivileged():
    """Permissions do not hold for root, so root becomes another user for a while."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("mode", "named"), [(0o000, "'locked'"), (0o444, "'locked/b'")])
def test_an_unreadable_folder_is_refused_by_name(tmp_path, monkeypatch, mode, named):
    folder = write_files(tmp_path / "in", {"a": "", "locked/b": ""})
    folder.chmod(0o755)
    monkeypatch.chdir(folder)  # The folders above it are closed to other users.
    (folder / "locked").chmod(mode)
    try:
        with unprivileged(), pytest.raises(InputError, match=rf"read: {named} \(permission denied\)"):
            files.list_input(".")
    finally:
        (folder / "locked").chmod(0o755)


@pytest.mark.parametrize(
    ("target", "reason"), [("gone", "a link to nothing"), ("link", "a loop of links"), ("..", "that it lies in")]
)
def test_a_bad_link_is_refused_in_an_input_and_left_out_of_a_store(tmp_path, target, reason):
    write_files(tmp_path, {"inner/a": ""})
    (tmp_path / "inner" / "link").symlink_to(target)
    with pytest.raises(InputError, match=f"'inner/link' .*{reason}"):
        files.list_input(str(tmp_path))
    assert list(files.list_files(str(tmp_path))) == ["inner/a"]


def test_good_links_are_followed_and_hidden_bad_ones_passed_over(tmp_path):
    write_files(tmp_path, {"elsewhere/a": "", "in/b": ""})
    (tmp_path / "in" / "link").symlink_to("../elsewhere")
    (tmp_path / "in" / ".#lock").symlink_to("gone")
    listing = files.list_input(str(tmp_path / "in"))
    assert (list(listing.files), listing.passed_over) == (["b", "link/a"], [".#lock"])
    assert list(files.list_files(str(tmp_path / "in"), follow=False)) == ["b"]


def test_what_is_removed_during_a_listing_is_no_fault(tmp_path, monkeypatch):
    write_files(tmp_path, {"kept": "", "removed": ""})
    real_stat = os.stat

    def stat_after_removal(path, **options):
        if str(path).endswith("/removed"):
            os.remove(path)
        return real_stat(path, **options)

    monkeypatch.setattr(os, "stat", stat_after_removal)
    assert list(files.list_input(str(tmp_path)).files) == ["kept"]
