"""Making a run's files so that a bug in one of them costs none of the others, and does not keep the run from MLflow."""

from collections.abc import Callable, Mapping


class Rendering:
    """It keeps the first fault of each file's name."""

    def __init__(self) -> None:
        self.faults: dict[str, Exception] = {}

    def make(self, renderers: Mapping[str, Callable[[], bytes]]) -> dict[str, bytes]:
        """Those that could be made."""
        contents = {}
        for name, render in renderers.items():
            try:
                contents[name] = render()
            except Exception as fault:
                self.faults.setdefault(name, fault)
        return contents

    def raise_first_fault(self) -> None:
        for fault in self.faults.values():
            raise fault
