"""Giving a dataset's rows the columns that come from its images, where --by or --where asks for one."""

from raypad._pipeline.plan import Plan
from raypad._runtime.cluster import Cluster
from raypad._store.image_columns import MEASURE_OF, image_columns_among, with_image_columns
from raypad._store.image_rows import IndexedRows
from raypad._store.measure_tables import MeasureStore, with_measures


def with_wanted_image_columns(rows: IndexedRows, plan: Plan, cluster: Cluster) -> IndexedRows:
    """What needs the pixels is measured now, unless an audit or an earlier run has. It may raise TableGoneError."""
    label_columns = plan.labels.columns if plan.labels else []
    names = image_columns_among(plan.columns, [*rows.columns, *label_columns])
    if measures := [MEASURE_OF[name] for name in names if name in MEASURE_OF]:
        store = MeasureStore(plan.store)
        measured = store.stored()
        store.complete(measured, rows.units, cluster.readers(plan.options.executor))
        rows = with_measures(rows, measured.tables, measures)
    return with_image_columns(rows, names)
