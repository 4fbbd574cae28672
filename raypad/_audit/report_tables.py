"""An audit's tables and sentences, for the terminal and the page."""

from collections.abc import Sequence

from raypad._audit.shortcuts import ERROR_FROM_AUC
from raypad._reporting.formatting import label_name
from raypad._reporting.report_table import Field, ReportTable
from raypad._runtime.console import counted
from raypad.audit_results import AuditRun, Cue, Finding

CUE_KEY = "AUC, cross-validated by subject: 0.5 is a guess, and 1 gives the label away. * marks what beats chance."

_HEADERS = {"jpeg_quality": "JPEG quality", "exif": "EXIF"}
_HEADINGS = {
    "shortcut": "shortcut",
    "subject": "shared subjects",
    "unreadable": "unreadable images",
    "small_slice": "too few images",
    "untested": "not tested",
    "exact": "exact duplicates",
    "near": "near duplicates",
    "leak": "shared pictures",
    "labels": "one picture, two labels",
}


def verdict(run: AuditRun) -> str:
    errors = sum(finding.severity == "error" for finding in run.findings)
    return f"{counted(errors, 'error')} and {counted(len(run.findings) - errors, 'warning')}."


def by_heading(run: AuditRun) -> dict[str, list[Finding]]:
    """The findings under one heading have one severity."""
    findings: dict[str, list[Finding]] = {}
    for finding in run.findings:
        topic = _HEADINGS[str(finding.kind) if finding.check == "duplicate" else finding.check]
        findings.setdefault(f"{finding.severity.capitalize()}: {topic}", []).append(finding)
    return findings


def datasets(run: AuditRun) -> ReportTable:
    rows = []
    for dataset in run.datasets:
        counts = (dataset.images, dataset.bona_fide, dataset.attacks, dataset.subjects, dataset.unreadable)
        rows.append([Field(dataset.name), *(Field(f"{count:,}") for count in counts)])
    return ReportTable("Images", ["Dataset", "Images", "Bona fide", "Attacks", "Subjects", "Unreadable"], rows)


def shortcuts(run: AuditRun) -> ReportTable:
    return _cue_table("Shortcuts: how well the file alone predicts the label", run, may_be_evidence=False)


def evidence(run: AuditRun) -> ReportTable:
    return _cue_table("Possibly real evidence of an attack", run, may_be_evidence=True)


def _cue_table(title: str, run: AuditRun, *, may_be_evidence: bool) -> ReportTable:
    cues_by_row: dict[tuple[str, str], list[Cue]] = {}
    for dataset in run.datasets:
        for cue in dataset.cues:
            if cue.may_be_evidence == may_be_evidence:
                cues_by_row.setdefault((dataset.name, cue.species or "all"), []).append(cue)
    names = dict.fromkeys(cue.name for cues in cues_by_row.values() for cue in cues)
    headers = ["Dataset", "Attacks", *(_HEADERS.get(name, name.capitalize()) for name in names)]
    rows = [[*map(Field, row), *map(_auc_field, cues)] for row, cues in cues_by_row.items()]
    return ReportTable(title, headers, rows, text_columns=2)


def _auc_field(cue: Cue) -> Field:
    if not cue.beats_chance:
        return Field(f"{cue.auc:.2f}")
    heat = 0.6 if cue.auc >= ERROR_FROM_AUC else 0.1
    return Field(f"* {cue.auc:.2f}", strong=True, heat=None if cue.may_be_evidence else heat)


def images(finding: Finding) -> ReportTable:
    """Those that a finding is about, without the columns that are empty for all of them."""
    details = finding.details
    columns: dict[str, Sequence[object]] = {
        "Group": [image.group for image in details],
        "Filename": [image.filename for image in details],
        "Dataset": [image.dataset for image in details] if len(finding.datasets) > 1 else [],
        "Split": [image.split for image in details],
        "Label": [image.label and label_name(image.label) for image in details],
        "Subject": [image.subject for image in details],
        "Reason": [image.reason for image in details],
    }
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    rows = [[Field(str(cell or "")) for cell in row] for row in zip(*filled.values(), strict=True)]
    return ReportTable("Images", list(filled), rows, text_columns=len(filled))
