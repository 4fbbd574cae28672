"""Telling someone that a gate or a tick failed."""

import html
import json
import urllib.error
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

from raypad._reporting.formatting import gate_subject
from raypad.errors import RunError
from raypad.results import Run

_MOST_LINES = 20
_TIMEOUT_SECONDS = 30


def announce_failed_gates(run: Run, url: str) -> None:
    """A run that passed all its gates is not announced."""
    failed = [gate for gate in run.gates if not gate.passed]
    if not failed:
        return
    lines = [f"raypad run {run.run} failed {len(failed)} of its gates."]
    for gate in failed[:_MOST_LINES]:
        lines.append(f"{gate_subject(gate)}: {gate.message}")
    _post(url, "\n".join(lines), run=run.run, status=run.status, gates=[gate.model_dump() for gate in failed])


def announce_error(error: Exception, url: str) -> None:
    _post(url, f"raypad rescore stopped without results: {error}", run=None, status="error", gates=[])


def _post(url: str, text: str, **fields: object) -> None:
    """`text` is the field that chat services show. The URL's path is often the secret, so no message has it."""
    body = json.dumps({"text": html.escape(text, quote=False), **fields}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS).close()
    except (OSError, HTTPException, ValueError) as error:
        cause = f"HTTP {error.code}" if isinstance(error, urllib.error.HTTPError) else type(error).__name__
        raise RunError(f"The webhook at {urlsplit(url).hostname} failed ({cause}). The next run tries again.") from None
