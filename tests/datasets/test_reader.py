"""The image reader: what it gives, how many requests it makes, and what stops it."""

import hashlib
import os
import threading
import weakref
from http import HTTPStatus

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import shards
from raypad._datasets.reader import read_images, read_samples
from raypad._runtime import files
from raypad._store.plan import plan_dataset
from raypad.errors import RunError
from tests.support.data import write_shard
from tests.support.relay import Refusal, relayed_s3


def rows_of(count, image_bytes):
    return [
        {"filename": f"{number}.jpg", "image": os.urandom(image_bytes), "label": "print", "country": "CHL"}
        for number in range(count)
    ]


def first_unit(uri, rows, group_rows, codec="none"):
    write_shard(uri, rows, row_group_size=group_rows, compression=codec, use_dictionary=False)
    return plan_dataset("d", [str(uri)], {}, None).units[0]


def samples_of(unit, **options):
    return read_samples(unit.shard, unit.groups, unit.columns, **options)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def uri(request, tmp_path):
    prefix = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path
    return f"{prefix}/0.parquet"


def test_images_come_in_order_with_their_other_columns_and_digests(tmp_path):
    rows = rows_of(7, 10)
    rows[0]["quad"] = "0 0 4 0 4 3 0 3"
    rows[1]["quad"] = "not corners"
    rows[2]["image"] = None
    unit = first_unit(tmp_path / "0.parquet", rows, group_rows=3)
    batches = list(read_images(unit.shard, unit.groups, unit.columns))
    samples = [sample for batch in batches for sample in batch.samples]
    described = [row for batch in batches for row in batch.described.to_pylist()]

    images = [row["image"] or b"" for row in rows]
    assert [sample.data for sample in samples] == images
    assert [sample.name for sample in samples] == [row["filename"] for row in rows]
    assert [sample.quad for sample in samples[:3]] == [(0, 0, 4, 0, 4, 3, 0, 3), None, None]
    assert list(described[0]) == ["filename", "label", "country", "quad"]
    assert [sample.digest for sample in samples] == [hashlib.sha256(image).hexdigest() for image in images]


def test_the_reader_keeps_no_image_that_it_has_given(tmp_path):
    """Or it would keep its pixels, once they are decoded."""
    samples = samples_of(first_unit(tmp_path / "0.parquet", rows_of(3, 10), group_rows=3))
    first = weakref.ref(next(samples))
    next(samples)
    assert first() is None


@pytest.mark.parametrize("image_type", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
@pytest.mark.parametrize("images", [[b"one", None, b"", b"four"], [None, None]])
def test_each_type_of_bytes_is_read(tmp_path, image_type, images):
    table = pa.table({"filename": list(map(str, range(len(images)))), "image": pa.array(images, image_type)})
    pq.write_table(table, tmp_path / "0.parquet")
    (unit,) = plan_dataset("d", [str(tmp_path)], {}, None).units
    assert [sample.data for sample in samples_of(unit)] == [image or b"" for image in images]


@pytest.mark.parametrize("limit", [0, 2, 3, 4, 7, 100])
def test_a_limit_gives_the_first_rows(tmp_path, limit):
    rows = rows_of(7, 10)
    unit = first_unit(tmp_path / "0.parquet", rows, group_rows=3)
    assert [sample.name for sample in samples_of(unit, limit=limit)] == [row["filename"] for row in rows[:limit]]


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_groups_that_are_no_neighbours_are_read_across_blocks(tmp_path, codec):
    rows = rows_of(50, 400_000)
    unit = first_unit(tmp_path / "0.parquet", rows, group_rows=7, codec=codec)
    samples = read_samples(unit.shard, [0, 1, 2, 3, 4, 6], unit.columns)
    assert [sample.data for sample in samples] == [row["image"] for row in rows[:35] + rows[42:49]]


def test_a_full_unit_takes_five_requests_with_three_in_flight(bucket):
    rows = rows_of(200, 400_000)
    unit = first_unit(f"{bucket}/0.parquet", rows, group_rows=40)
    assert unit.rows == 160
    three_in_flight = threading.Barrier(3, timeout=60)

    with relayed_s3() as relay:

        def hold_the_images(request):
            is_footer = len(relay.requests) == 1
            if request.method == "GET" and not is_footer:
                three_in_flight.wait()

        relay.intercept = hold_the_images
        images = [sample.data for sample in samples_of(unit)]
    assert images == [row["image"] for row in rows[:160]]
    assert [request.method for request in relay.requests] == ["GET", "GET", "GET", "GET", "HEAD"]
    assert not three_in_flight.broken


def test_a_small_shard_takes_two_requests(bucket):
    unit = first_unit(f"{bucket}/0.parquet", rows_of(9, 10), group_rows=3)
    with relayed_s3() as relay:
        assert len(list(samples_of(unit))) == 9
    assert [request.method for request in relay.requests] == ["GET", "HEAD"]


@pytest.mark.parametrize("limit", [None, 4])
def test_a_shard_replaced_while_it_is_read_stops_the_run(uri, limit):
    samples = samples_of(first_unit(uri, rows_of(9, 10), group_rows=3), limit=limit)
    next(samples)
    first_unit(uri, rows_of(9, 11), group_rows=3)
    with pytest.raises(files.ChangedError, match="replaced during the run"):
        list(samples)


@pytest.mark.parametrize(("count", "image_bytes"), [(2, 10), (12, 10), (9, 1_000_000)])
def test_a_shard_replaced_since_the_plan_gives_no_image(uri, count, image_bytes):
    unit = first_unit(uri, rows_of(9, 600_000), group_rows=3)
    first_unit(uri, rows_of(count, image_bytes), group_rows=3)
    with pytest.raises(files.ChangedError, match="replaced during the run"):
        next(samples_of(unit))


def test_a_shard_deleted_while_it_is_read_stops_the_run(uri):
    samples = samples_of(first_unit(uri, rows_of(9, 600_000), group_rows=3))
    next(samples)
    files.remove(uri)
    with pytest.raises(RunError, match="deleted during the run"):
        list(samples)


def test_storage_that_fails_amid_a_unit_is_not_damage(bucket, monkeypatch):
    unit = first_unit(f"{bucket}/0.parquet", rows_of(9, 600_000), group_rows=3)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with relayed_s3() as relay:

        def fail_after_the_footer(request):
            if request.method == "GET" and len(relay.requests) > 1:
                return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "InternalError")
            return None

        relay.intercept = fail_after_the_footer
        with pytest.raises(RunError, match="Storage failed"):
            list(samples_of(unit))


def test_an_answer_that_is_cut_short_is_asked_for_again(bucket):
    rows = rows_of(3, 600_000)
    unit = first_unit(f"{bucket}/0.parquet", rows, group_rows=3)
    answers = [Refusal(HTTPStatus.PARTIAL_CONTENT, "a few bytes")]
    with relayed_s3() as relay:
        relay.intercept = lambda _: answers.pop() if answers else None
        assert [sample.data for sample in samples_of(unit)] == [row["image"] for row in rows]
    assert [request.method for request in relay.requests] == ["GET", "GET", "HEAD"]


def test_a_lack_of_memory_for_a_block_is_not_damage(tmp_path, monkeypatch):
    unit = first_unit(tmp_path / "0.parquet", rows_of(9, 10), group_rows=3)

    def no_memory(*_):
        raise MemoryError

    monkeypatch.setattr("raypad._runtime.files.ranges._new_buffer", no_memory)
    with pytest.raises(RunError, match="could not read"):
        list(samples_of(unit))


def test_columns_are_read_without_fetching_the_images(bucket):
    unit = first_unit(f"{bucket}/0.parquet", rows_of(9, 600_000), group_rows=3)
    with relayed_s3() as relay:
        tables = list(shards.read_rows(unit.shard, unit.groups, without="image"))
    assert [table.shape for table in tables] == [(3, 3)] * 3
    ranges = [request.headers["Range"] for request in relay.requests if request.method == "GET"]
    bounds = [text.removeprefix("bytes=").split("-") for text in ranges]
    assert sum(int(last) - int(first) for first, last in bounds) < 600_000
