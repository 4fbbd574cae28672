"""Options from a YAML file."""

from collections import Counter
from typing import Any

import yaml

from raypad.errors import InputError


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text for the field's type to read, so that the country NO is not False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        key_counts = Counter(str(key.value) for key, _ in node.value)
        for key, count in key_counts.items():
            if count > 1:
                raise yaml.YAMLError(f"the key {key!r} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("~", "null")}


def read_yaml(text: str, place: str) -> dict[str, Any]:
    """The keys of the file `place`, which may be written with hyphens. One with no value is left out."""
    try:
        values = yaml.load(text, _TextLoader) or {}
    except yaml.YAMLError as error:
        reason_on_one_line = " ".join(str(error).split())
        raise InputError(f"{place} is not valid YAML: {reason_on_one_line}") from None
    if not isinstance(values, dict):
        raise InputError(f"{place} must hold `key: value` lines.")
    return {key.replace("-", "_"): value for key, value in values.items() if value != ""}
