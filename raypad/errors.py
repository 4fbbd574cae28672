"""The errors that raypad raises on purpose. Any other exception is a bug and keeps its traceback."""

from raypad.audit_results import AuditRun
from raypad.matching_results import MatchingRun
from raypad.results import Run

__all__ = ["InputError", "RaypadWarning", "RunError", "TrackingError"]


class InputError(Exception):
    """Bad input. The message names the value, its place and the remedy. Exit code 2."""


class RunError(Exception):
    """The run broke. What was finished is kept, so running again resumes. Exit code 1."""


class TrackingError(RunError):
    """The results were written, and are in `run`, but MLflow or the webhook did not take them."""

    def __init__(self, message: str, run: Run | MatchingRun | AuditRun) -> None:
        super().__init__(message)
        self.run = run


class RaypadWarning(UserWarning):
    """The rates were computed, but may not mean what they seem to. A command would print this beneath them."""
