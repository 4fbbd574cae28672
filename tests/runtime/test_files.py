import pytest

from raypad._runtime import files
from raypad.errors import RunError


def check_writes(prefix):
    uri = f"{prefix}/a/b"
    files.write(uri, b"first", replace=False)
    files.write(uri, b"second", replace=False)
    assert files.read(uri) == b"first"
    (first,) = files.list_files(prefix).values()
    files.write(uri, b"replaced")
    with pytest.raises(RunError, match="replaced during the run"), files.opened(first) as stream:
        stream.read()
    files.remove(uri)
    with pytest.raises(RunError, match="deleted during the run"), files.opened(first) as stream:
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
    assert files.redacted(text) == shown
