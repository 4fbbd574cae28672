import pytest

from raypad import _storage
from raypad.errors import RunError


def check_writes(prefix):
    uri = f"{prefix}/a/b"
    _storage.write(uri, b"first", replace=False)
    _storage.write(uri, b"second", replace=False)
    assert _storage.read(uri) == b"first"
    (first,) = _storage.list_files(prefix).values()
    _storage.write(uri, b"replaced")
    with pytest.raises(RunError, match="replaced during the run"), _storage.opened(first) as stream:
        stream.read()
    _storage.remove(uri)
    with pytest.raises(RunError, match="deleted during the run"), _storage.opened(first) as stream:
        stream.read()


def test_the_first_writer_wins_and_a_change_stops_a_reader_on_disk(tmp_path):
    check_writes(str(tmp_path))


def test_the_first_writer_wins_and_a_change_stops_a_reader_on_s3(bucket):
    check_writes(bucket)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cr@et@bucket/a", "s3://bucket/a"),
        ("at https://token@host/a?sig=1 failed", "at https://host/a failed"),
        ("s3://bucket/ann@2x.png", "s3://bucket/ann@2x.png"),
    ],
)
def test_credentials_are_taken_out_of_uris(text, shown):
    assert _storage.redacted(text) == shown
