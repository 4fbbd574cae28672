"""Writing a store as format 1 did, for cases that `fixtures/format1` does not hold."""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from raypad._models.folder import content_digest, open_model
from raypad._models.protocol import Profile
from raypad._store.fingerprints import Limits, ResolvedModel
from raypad._store.layout import Store, write_record
from raypad._store.plan import plan_dataset


def write_format1_store(store, dataset, model):
    """Each image's score is the `level` in its row. The dataset is local, and each shard is one unit."""
    resolved = ResolvedModel(open_model("m", str(model), content_digest), Profile.reference("cpu"), Limits(30.0, 300.0))
    folder = store / "scores" / resolved.fingerprint
    folder.mkdir(parents=True, exist_ok=True)
    write_record(str(store / "store.json"), {})
    units = plan_dataset("d", [str(dataset)], {}, None).units
    footers = {
        unit.shard.name: [unit.shard.file.size, unit.shard.file.version, unit.shard.groups, unit.shard.types]
        for unit in units
    }
    Store(str(store)).remember("shards", str(dataset), record={"shards": footers})
    for unit in units:
        rows = pq.read_table(unit.shard.file.uri)
        if "image_sha256" not in rows.column_names:
            digests = [hashlib.sha256(image).hexdigest() for image in rows["image"].to_pylist()]
            rows = rows.append_column("image_sha256", pa.array(digests))
        table = rows.drop_columns("image").append_column("score", rows["level"].cast(pa.float64()))
        feather.write_feather(table, folder / f"{unit.fingerprint}.arrow")
