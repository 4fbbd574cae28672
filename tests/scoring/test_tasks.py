from collections import Counter

from raypad._scoring.tasks import Backlog, shared_tasks
from raypad._store.plan import plan_dataset
from tests.support.data import grey_rows, write_shard


def test_the_longest_units_are_handed_out_first(tmp_path):
    for rows in (2, 5, 3):
        write_shard(tmp_path / f"{rows}.parquet", grey_rows(rows, prefix=f"{rows}-"))
    units = plan_dataset("d", [str(tmp_path)], {}, None).units
    nothing_scored = Backlog(Counter({unit.id: unit.rows for unit in units}))

    tasks = shared_tasks(units, {"model": nothing_scored})

    assert [job.unit.rows for task in tasks for job in task] == [5, 3, 2]
