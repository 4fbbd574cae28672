"""Where `Classifier` was first released. Users' copies of a method may still import it from here."""

from raypad.method import Classifier

__all__ = ["Classifier"]
