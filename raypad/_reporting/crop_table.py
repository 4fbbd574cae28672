"""How often each model's card finder failed, by label."""

from collections.abc import Sequence

from raypad._reporting.formatting import label_name
from raypad._reporting.report_table import Field, ReportTable, errors_of
from raypad.results import Proportion, Result


def whole_frames(results: Sequence[Result]) -> ReportTable | None:
    """None if none of these models aligns."""
    rows = []
    for result in results:
        for label, counts in result.images.crops.items():
            doubtful = errors_of(Proportion(errors=counts.doubtful, total=counts.total))
            not_found = errors_of(Proportion(errors=counts.not_found, total=counts.total))
            rows.append([Field(result.model), Field(label_name(label)), doubtful, not_found])
    if not rows:
        return None
    headers = ["Model", "Label", "Doubtful card", "No card found"]
    return ReportTable("Images scored as whole frames (%)", headers, rows, text_columns=2)
