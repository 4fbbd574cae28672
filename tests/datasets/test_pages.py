"""Columns of images, read value by value. pyarrow's own reader is the reference."""

import random
import subprocess
import sys
from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import pages, row_groups, shards
from raypad._datasets.pages import decompression
from raypad._runtime import files
from tests.support.data import grey

LAYOUTS = {
    "pyarrow's defaults": {},
    "no dictionary": {"use_dictionary": False},
    "a dictionary that fills up": {"write_batch_size": 8, "dictionary_pagesize_limit": 10_000, "data_page_size": 5_000},
    "pages of version 2": {"data_page_version": "2.0", "write_batch_size": 16, "dictionary_pagesize_limit": 10_000},
    "format 1.0": {"version": "1.0"},
    "checksums": {"write_page_checksum": True},
}


@pytest.fixture
def all_oversized(monkeypatch):
    monkeypatch.setattr(row_groups, "_HELD_GROUP_BYTES", 0)
    monkeypatch.setattr(decompression, "_WHOLE_PAGE_BYTES", 20_000)


def varied_images():
    """Noise, runs and repeats, so that each kind of Snappy's elements and of Parquet's runs occurs."""
    chance = random.Random(0)
    images = [chance.randbytes(chance.randrange(3000)) for _ in range(40)]
    images += [chance.randbytes(150_000), bytes(70_000), b"abc" * 999, grey(3, (200, 90), "JPEG"), b""]
    images += [images[1] + images[2] + images[1]]
    return [None, *images, *[None] * 20, *[images[3]] * 20, *chance.choices([*images[:9], None], k=30)]


def shard_of(path, table, **options):
    pq.write_table(table, path, **options)
    return shards.inspect(path.name, files.stat(str(path)))


def values_by_pages(path):
    metadata = pq.read_metadata(path)
    chunk = metadata.row_group(0).column(0)
    with files.RangeStream(files.stat(str(path))) as stream:
        return list(pages.read_values(stream, chunk, metadata.schema.column(0).max_definition_level))


def rows_by_reader(shard):
    return pa.concat_tables(shards.read_rows(shard, range(len(shard.groups)))).to_pylist()


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "gzip", "brotli"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_are_those_that_were_written(all_oversized, tmp_path, layout, codec):
    images = varied_images()
    pq.write_table(pa.table({"image": images}), tmp_path / "a", compression=codec, **LAYOUTS[layout])
    assert values_by_pages(tmp_path / "a") == images


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_column_that_allows_no_nulls_has_no_levels(tmp_path, version):
    images = [b"one", b"two", b"one"]
    schema = pa.schema([pa.field("image", pa.large_binary(), nullable=False)])
    pq.write_table(pa.table([images], schema=schema), tmp_path / "a", data_page_version=version)
    assert values_by_pages(tmp_path / "a") == images


def tables():
    images = varied_images()
    names = [f"{number}.jpg" for number in range(len(images))]
    structs = [None, *({"bytes": image, "path": name} for image, name in zip(images[1:], names, strict=False))]
    return {
        "plain": pa.table({"filename": names, "image": images, "label": names}),
        "large_binary": pa.table({"image": pa.array(images, pa.large_binary()), "filename": names}),
        "binary_view": pa.table({"image": pa.array(images, pa.binary_view()), "filename": names}),
        "Hugging Face": pa.table({"image": structs, "label": names}),
        "no other column": pa.table({"image": [{"bytes": image} for image in images]}),
    }


@pytest.mark.parametrize("form", tables())
def test_an_oversized_group_gives_the_rows_of_an_ordinary_one(request, monkeypatch, tmp_path, form):
    shard = shard_of(tmp_path / "0.parquet", tables()[form], row_group_size=100)
    expected = rows_by_reader(shard)
    request.getfixturevalue("all_oversized")
    monkeypatch.setattr(row_groups, "suppress", lambda _: nullcontext())  # No falling back on pyarrow.
    assert rows_by_reader(shard) == expected


def test_uncompressed_images_of_an_oversized_group_are_not_copied(all_oversized, tmp_path):
    """Each lies in the fetched bytes right after the one before it and its own length."""
    table = pa.table({"filename": ["a", "b"], "image": [b"1" * 100, b"2" * 100]})
    shard = shard_of(tmp_path / "0.parquet", table, compression="none", use_dictionary=False)
    (rows,) = shards.read_rows(shard, [0])
    first, second = [chunk.buffers()[2].address for chunk in rows["image"].chunks]
    assert second - first == 104
    assert rows.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    "options", [{"compression": "lz4"}, {"use_dictionary": False, "column_encoding": {"image": "DELTA_BYTE_ARRAY"}}]
)
def test_other_encodings_are_left_to_pyarrow(all_oversized, tmp_path, options):
    table = tables()["plain"]
    assert rows_by_reader(shard_of(tmp_path / "0.parquet", table, **options)) == table.to_pylist()


def test_pyarrow_takes_over_at_the_row_that_was_reached(all_oversized, monkeypatch, tmp_path):
    table = tables()["plain"]

    def seventy_values(*_):
        yield from table["image"].to_pylist()[:70]
        raise pages.UnreadablePageError

    monkeypatch.setattr(pages, "read_values", seventy_values)
    assert rows_by_reader(shard_of(tmp_path / "0.parquet", table)) == table.to_pylist()


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_a_damaged_page_is_damage(all_oversized, tmp_path, codec):
    path = tmp_path / "0.parquet"
    pq.write_table(tables()["large_binary"], path, compression=codec)
    data = bytearray(path.read_bytes())
    data[20:6000] = b"\xff" * 5980
    path.write_bytes(data)
    with pytest.raises(files.DamagedError):
        rows_by_reader(shards.inspect(path.name, files.stat(str(path))))


def test_a_length_that_leaves_bytes_over_is_not_trusted(tmp_path):
    path = tmp_path / "a"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"image": [b"an image"]}), path, **options)
    path.write_bytes(path.read_bytes().replace(b"\x08\0\0\0an image", b"\x02\0\0\0an image"))
    with pytest.raises(pages.UnreadablePageError):
        values_by_pages(path)


_MEASURE_READING = """
import pathlib, re, sys, pyarrow
from raypad._datasets import reader, shards

def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

shard = shards.inspect(*shards.list_shards(sys.argv[1]).popitem())
before = peak_bytes()
image_bytes = sum(len(sample.data) for sample in reader.read_samples(shard, [0], shard.columns({})))
print(image_bytes, peak_bytes() - before, pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.slow
def test_a_giant_page_is_read_in_bounded_memory(tmp_path):
    """With pyarrow's defaults, all these images are one dictionary page of 600 MB."""
    noise = random.Random(0).randbytes(10**6)
    images = [number.to_bytes(2) + noise[2:] for number in range(600)]
    pq.write_table(pa.table({"filename": list(map(str, range(600))), "image": images}), tmp_path / "0.parquet")
    measured = subprocess.check_output([sys.executable, "-c", _MEASURE_READING, tmp_path])
    (tmp_path / "0.parquet").unlink()
    image_bytes, growth, arrow_peak = map(int, measured.split())
    assert image_bytes == 600e6
    assert growth < 300e6
    assert arrow_peak < 150e6
