"""Options from a YAML file, which may be a stranger's: reading one takes bounded time and memory."""

import re
from typing import Any, NamedTuple

import yaml

from raypad.errors import InputError

_MOST_BYTES = 1_000_000
_MOST_LEVELS = 20
_MOST_KEY_CHARACTERS = 1024  # YAML's own limit for a key that is written in the usual way.
_MOST_ALIASED_CHARACTERS = 100_000
_MOST_REASON_CHARACTERS = 400

# An escape such as "\0" can write these, and no path, command or UTF-8 file can hold them.
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


class _Extent(NamedTuple):
    """How large a value is with its aliases written out."""

    characters: int
    levels: int


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text for the field's type to read, so that the country NO is not False.

    An alias costs nothing here, but whoever checks or prints the value pays for each copy. So copies are counted.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._level = 0
        self._aliased_characters = 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        self._level += 1
        _require_shallow(self._level)
        node = super().compose_node(parent, index)
        assert node is not None
        self._level -= 1

        if is_alias:
            self._count_copy(node)
        else:
            self._extents[node] = self._extent_of(node)
        _require_shallow(self._level + self._extents[node].levels)
        return node

    def _count_copy(self, node: yaml.Node) -> None:
        if node not in self._extents:
            raise yaml.YAMLError(f"the value at line {_line(node)} holds an alias of itself. Remove the alias")
        self._aliased_characters += self._extents[node].characters
        if self._aliased_characters > _MOST_ALIASED_CHARACTERS:
            raise yaml.YAMLError(
                f"its aliases (*name) stand for over {_MOST_ALIASED_CHARACTERS:,} characters. Use fewer of them"
            )

    def _extent_of(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(characters=len(node.value) + 1, levels=1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for key_and_value in node.value for child in key_and_value]
        extents = [self._extents[child] for child in children]
        return _Extent(
            characters=1 + sum(extent.characters for extent in extents),
            levels=1 + max((extent.levels for extent in extents), default=0),
        )

    def construct_scalar(self, node: Any) -> str:
        if _NOT_TEXT.search(node.value):
            raise yaml.YAMLError(f"line {_line(node)} has an escape that stands for no text. Remove it")
        return super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or len(key.value) > _MOST_KEY_CHARACTERS:
                raise yaml.YAMLError(f"the key at line {_line(key)} is not a name. Write `name: value`")
            if key.value in keys:
                raise yaml.YAMLError(f"the key {key.value!r} is given twice")
            keys.add(key.value)
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("~", "null")}


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _require_shallow(levels: int) -> None:
    if levels > _MOST_LEVELS:
        raise yaml.YAMLError(f"it is nested more than {_MOST_LEVELS} levels deep. No option needs that")


def read_yaml(text: str, place: str, most_bytes: int = _MOST_BYTES) -> dict[str, Any]:
    """The keys of the file `place`, which may be written with hyphens. One with no value is left out."""
    if len(text.encode()) > most_bytes:
        raise InputError(f"{place} is over {most_bytes:,} bytes, too long for a file of options. Shorten it.")
    try:
        values = yaml.load(text, _TextLoader) or {}
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two are for numbers in escapes.
        reason_on_one_line = " ".join(str(error).split())
        raise InputError(f"{place} is not valid YAML: {reason_on_one_line[:_MOST_REASON_CHARACTERS]}.") from None
    if not isinstance(values, dict):
        raise InputError(f"{place} must hold `key: value` lines.")
    return {key.replace("-", "_"): value for key, value in values.items() if value != ""}
