import errno
import os
from http import HTTPStatus

import pyarrow as pa
import pytest

from raypad._runtime import files
from raypad.errors import InputError, RunError
from tests.support.relay import Refusal, relayed_s3

CONFLICT = Refusal(HTTPStatus.CONFLICT, "ConditionalRequestConflict")


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def prefix(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)


@pytest.fixture
def relay(bucket):
    with relayed_s3() as started:
        yield started


def written(uri, data=b"first"):
    files.write(str(uri), data)
    return files.stat(str(uri))


def test_the_first_writer_wins(prefix):
    assert files.write(f"{prefix}/a/b", b"first", replace=False)
    assert not files.write(f"{prefix}/a/b", b"second", replace=False)
    assert files.read(f"{prefix}/a/b") == b"first"
    assert list(files.list_files(prefix)) == ["a/b"]


@pytest.mark.parametrize("replacement", [b"a longer text", b"x", b""])
def test_a_replaced_file_stops_a_reader(prefix, replacement):
    file = written(f"{prefix}/a")
    files.write(file.uri, replacement)
    with pytest.raises(RunError, match="replaced during the run"), files.opened(file) as stream:
        stream.read()


def test_a_deleted_file_stops_a_reader(prefix):
    file = written(f"{prefix}/a")
    files.remove(file.uri)
    with pytest.raises(RunError, match="deleted during the run"), files.opened(file) as stream:
        stream.read()


def test_a_large_file_is_read_by_ranges(prefix):
    data = os.urandom(5_000_000)
    with files.opened(written(f"{prefix}/a", data)) as stream:
        assert stream.read(2_000_000) == data[:2_000_000]
        stream.seek(-10, os.SEEK_END)
        assert stream.read(100) == data[-10:]
        assert stream.read(100) == b""
        stream.seek(7)
        assert stream.read() == data[7:]


def test_an_empty_file_can_be_opened(prefix):
    with files.opened(written(f"{prefix}/a", b"")) as stream:
        assert stream.read() == b""


@pytest.mark.parametrize(
    "fault",
    [
        OSError(errno.EIO, "Input/output error"),
        OSError(errno.EMFILE, "Too many open files"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        OSError(errno.ESTALE, "Stale file handle"),
        OSError("Error reading bytes from file. Detail: [errno 5] Input/output error"),
        OSError("ZSTD decompression failed: Allocation error : not enough memory"),
        MemoryError(),
        pa.ArrowMemoryError("malloc of size 16777216 failed"),
    ],
    ids=repr,
)
def test_a_fault_of_the_machine_is_not_damage(tmp_path, fault):
    with pytest.raises(RunError, match="could not read"), files.opened(written(tmp_path / "a")):
        raise fault


def test_a_read_that_the_kernel_fails_is_not_damage(tmp_path):
    file = written(tmp_path / "a")

    def read_from_a_failing_disk():
        # Reading address 0 of a process's own memory gives EIO.
        with files.opened(file) as stream, open("/proc/self/mem", "rb") as unreadable:
            os.dup2(unreadable.fileno(), stream.fileno())
            stream.read(5)

    with pytest.raises(RunError, match="Input/output error"):
        read_from_a_failing_disk()


def test_bytes_that_do_not_parse_are_damage(prefix):
    with pytest.raises(files.DamagedError), files.opened(written(f"{prefix}/a")) as stream:
        pa.ipc.open_file(stream)


def test_a_length_that_no_machine_could_hold_is_damage(tmp_path):
    with pytest.raises(files.DamagedError), files.opened(written(tmp_path / "a")):
        pa.allocate_buffer(1 << 60)


@pytest.mark.parametrize("call", ["scandir", "stat"])
def test_a_failing_disk_stops_a_listing(tmp_path, monkeypatch, call):
    written(tmp_path / "folder" / "a")
    real_call = getattr(os, call)

    def failing_in_the_folder(path, **options):
        if "folder" in str(path):
            raise OSError(errno.EIO, "Input/output error")
        return real_call(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing_in_the_folder)
        with pytest.raises(RunError, match="Storage failed"):
            files.list_files(str(tmp_path))


def test_a_conflicting_write_is_tried_again(bucket, relay):
    refusals = [CONFLICT, CONFLICT]
    relay.intercept = lambda request: refusals.pop() if request.method == "PUT" and refusals else None
    assert files.write(f"{bucket}/a", b"first", replace=False)
    assert refusals == []
    assert files.read(f"{bucket}/a") == b"first"


def test_a_conflict_with_a_writer_that_won_leaves_its_file(bucket, relay):
    written(f"{bucket}/a")
    relay.intercept = lambda request: CONFLICT if request.method == "PUT" else None
    assert not files.write(f"{bucket}/a", b"second", replace=False)
    assert files.read(f"{bucket}/a") == b"first"


def test_conflicts_without_end_stop_the_run(bucket, relay, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")
    relay.intercept = lambda request: CONFLICT if request.method == "PUT" else None
    with pytest.raises(RunError, match="ConditionalRequestConflict"):
        files.write(f"{bucket}/a", b"first", replace=False)
    assert [request.method for request in relay.requests].count("PUT") == 3


def test_storage_without_conditional_writes_is_named(bucket, relay):
    refusal = Refusal(HTTPStatus.NOT_IMPLEMENTED, "NotImplemented")
    relay.intercept = lambda request: refusal if "If-None-Match" in request.headers else None
    with pytest.raises(InputError, match=r"501 Not Implemented to a conditional write.*Give --out"):
        files.write(f"{bucket}/a", b"first", replace=False)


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
