"""Exact evaluation of presentation attack detectors for ID cards.

Public: the names in the `__all__` of modules whose path has no leading underscore. The rest may change.
"""

__version__ = "0.1.0"
