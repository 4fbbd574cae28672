"""Why an image has no score. A reason is stored as the text `kind: detail`."""

from enum import StrEnum


class FailureKind(StrEnum):
    """The kinds that raypad itself gives. A user's score file may name others."""

    UNDECODABLE = "undecodable"
    TOO_LARGE = "too large"
    NOT_FINITE = "not finite"
    MODEL_ERROR = "model error"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    OUT_OF_MEMORY = "out of memory"
    MISSING = "missing"
    REPEATED = "repeated"
    NO_OUTPUT = "no output"
    BAD_OUTPUT = "bad output"
    TOO_MUCH_OUTPUT = "too much output"
    REFUSED = "refused"
    NOT_SENT = "not sent"
    DID_NOT_START = "did not start"

    def reason(self, detail: str) -> str:
        return f"{self}: {detail}"

    @classmethod
    def of(cls, reason: str | None) -> "FailureKind | None":
        """None where there is no failure, or its kind is not one of raypad's."""
        try:
            return cls((reason or "").partition(":")[0])
        except ValueError:
            return None
