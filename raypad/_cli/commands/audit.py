import click

from raypad import audit
from raypad._audit import report_tables
from raypad._cli import runs
from raypad._cli.flags import command
from raypad._reporting import terminal
from raypad._runtime.console import counted
from raypad.audit_results import AuditRun, Finding

_STYLES = {"error": "bold red", "warning": "bold yellow"}
_LINES_SHOWN = 3
_NAMES_SHOWN = 4


def build() -> click.Command:
    return command(audit.AuditConfig, _run, switches=("json",))


def _run(config: audit.AuditConfig, *, json: bool) -> None:
    runs.run_and_print(lambda: audit.audit(config), _show, out=config.out, json=json)


def _show(run: AuditRun) -> None:
    terminal.show_table(report_tables.datasets(run))
    shortcuts = report_tables.shortcuts(run)
    if shortcuts.rows:
        terminal.show_table(shortcuts)
        terminal.show_table(report_tables.evidence(run))
        terminal.line(report_tables.CUE_KEY, "dim")
    for heading, findings in report_tables.by_heading(run).items():
        terminal.line(f"\n{heading}", _STYLES[findings[0].severity])
        for finding in findings:
            _show_finding(finding)
    terminal.line(f"\n{report_tables.verdict(run)} This audit decoded {counted(run.measured, 'image')}.", "bold")


def _show_finding(finding: Finding) -> None:
    terminal.line(f"- {finding.message}")
    lines = _image_lines(finding)
    for line in lines[:_LINES_SHOWN]:
        terminal.line(f"    {line}")
    if len(lines) > _LINES_SHOWN:
        terminal.line(f"    and {len(lines) - _LINES_SHOWN:,} more, which --json lists", "dim")


def _image_lines(finding: Finding) -> list[str]:
    """One for each unreadable image, subject or group of copies."""
    if finding.check == "unreadable":
        return [f"{image.filename} ({image.reason})" for image in finding.details]
    if finding.check == "subject":
        return list({image.group: str(image.subject) for image in finding.details}.values())
    names_by_group: dict[int | None, list[str]] = {}
    for image in finding.details:
        name = f"{image.dataset}: {image.filename}" if len(finding.datasets) > 1 else image.filename
        names_by_group.setdefault(image.group, []).append(name)
    lines = []
    for names in names_by_group.values():
        others = [f"{len(names) - _NAMES_SHOWN:,} more"] if len(names) > _NAMES_SHOWN else []
        lines.append(" = ".join([*names[:_NAMES_SHOWN], *others]))
    return lines
