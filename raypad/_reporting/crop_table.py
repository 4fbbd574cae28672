"""How often each model's card finder failed, by label."""

from collections.abc import Sequence

from raypad._reporting.formatting import label_name
from raypad._reporting.report_table import Field, ReportTable, shaded
from raypad.results import Result


def whole_frames(results: Sequence[Result]) -> ReportTable | None:
    """None if none of these models aligns."""
    rows = []
    for result in results:
        for label, counts in result.images.crops.items():
            doubtful = _share(counts.doubtful, counts.total)
            not_found = _share(counts.not_found, counts.total)
            rows.append([Field(result.model), Field(label_name(label)), doubtful, not_found])
    if not rows:
        return None
    headers = ["Model", "Label", "Doubtful card", "No card found"]
    return ReportTable("Images scored as whole frames (%)", headers, rows, text_columns=2)


def _share(count: int, total: int) -> Field:
    return shaded(count / total, small_print=f"{count:,} of {total:,}")
