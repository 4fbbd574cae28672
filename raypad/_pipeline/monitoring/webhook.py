"""Telling someone that a gate or a tick failed."""

import html
import json
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

from raypad.errors import RunError
from raypad.results import Run

_MOST_LINES = 20


def announce(run: Run, url: str) -> None:
    failed = [gate for gate in run.gates if not gate.passed]
    lines = [
        f"{' on '.join(filter(None, (gate.model, gate.dataset)))}: {gate.message}" for gate in failed[:_MOST_LINES]
    ]
    text = "\n".join([f"raypad run {run.run} failed {len(failed)} of its gates.", *lines])
    _post(url, text, run=run.run, status=run.status, gates=[gate.model_dump() for gate in failed])


def announce_error(error: Exception, url: str) -> None:
    _post(url, f"raypad rescore stopped without results: {error}", run=None, status="error", gates=[])


def _post(url: str, text: str, **fields: object) -> None:
    """`text` is the field that chat services show. The URL's path is often the secret, so no message has it."""
    data = json.dumps({"text": html.escape(text, quote=False), **fields}).encode()
    try:
        urllib.request.urlopen(
            urllib.request.Request(url, data, {"Content-Type": "application/json"}), timeout=30
        ).close()
    except (OSError, HTTPException, ValueError) as error:
        cause = f"HTTP {error.code}" if isinstance(error, urllib.error.HTTPError) else type(error).__name__
        raise RunError(f"The webhook at {urlsplit(url).hostname} failed ({cause}). The next run tries again.") from None
