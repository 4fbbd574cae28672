"""Telling someone that a gate failed."""

import json
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

from raypad.errors import RunError
from raypad.results import Run

_MOST_LINES = 20


def announce(run: Run, url: str) -> None:
    """`text` is the field that chat services show. The URL's path is often the secret, so no message has it."""
    failed = [gate for gate in run.gates if not gate.passed]
    lines = [
        f"{' on '.join(filter(None, (gate.model, gate.dataset)))}: {gate.message}" for gate in failed[:_MOST_LINES]
    ]
    text = "\n".join([f"raypad run {run.run} failed {len(failed)} of its gates.", *lines])
    body = {"text": text.translate({38: "&amp;", 60: "&lt;", 62: "&gt;"}), "run": run.run, "status": run.status}
    data = json.dumps(body | {"gates": [gate.model_dump() for gate in failed]}).encode()
    try:
        urllib.request.urlopen(
            urllib.request.Request(url, data, {"Content-Type": "application/json"}), timeout=30
        ).close()
    except (OSError, HTTPException, ValueError) as error:
        cause = f"HTTP {error.code}" if isinstance(error, urllib.error.HTTPError) else type(error).__name__
        raise RunError(f"The webhook at {urlsplit(url).hostname} failed ({cause}). The next run tries again.") from None
