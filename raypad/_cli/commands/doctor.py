import sys
from dataclasses import asdict

import click

from raypad import doctor
from raypad._cli.exits import CHECK_FAILED
from raypad._cli.flags import command
from raypad._cli.output import print_json, stdout_to_stderr
from raypad._reporting import terminal

_STYLES = {"ok": "", "failed": "red", "skipped": "dim"}
_STAGES = {"read": "reading", "decode": "decoding", "model": "the model"}


def build() -> click.Command:
    return command(doctor.DoctorConfig, _run, switches=("json",))


def _run(config: doctor.DoctorConfig, *, json: bool) -> None:
    with stdout_to_stderr():
        diagnosis = doctor.doctor(config)
    if json:
        print_json({"kind": "doctor", "passed": diagnosis.passed, **asdict(diagnosis)})
    else:
        for node in diagnosis.nodes:
            _show(node)
        terminal.line("No check failed." if diagnosis.passed else "Some checks failed.", "bold")
    if not diagnosis.passed:
        sys.exit(CHECK_FAILED)


def _show(node: doctor.NodeDiagnosis) -> None:
    terminal.line(f"{node.host} ({node.kind})", "bold")
    for check in node.checks:
        status = "FAILED" if check.status == "failed" else check.status
        terminal.line(f"  {status:8} {check.name:9} {check.detail}", _STYLES[check.status])
    if node.speed:
        rates = {"reading": node.speed.read, "decoding": node.speed.decode, "MobileViTv2": node.speed.model}
        measured = ", ".join(f"{stage} {rate:,.1f}" for stage, rate in rates.items() if rate is not None)
        terminal.line(f"  Images per second for each {node.speed.per}: {measured}")
        terminal.line(f"  The bottleneck is {_STAGES[node.speed.bottleneck]}. {node.speed.advice}")
    terminal.line()
