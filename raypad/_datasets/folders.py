"""Images in folders that are named for what they hold. A layout such as `country/label` names each level."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from raypad._datasets.labels import BONA_FIDE, is_bona_fide, map_entry_for, plain_label
from raypad._datasets.listing import ListedImage
from raypad._datasets.packing import RESERVED_COLUMNS
from raypad._runtime import files
from raypad._runtime.console import say, some
from raypad._runtime.text import column_name, folded
from raypad.errors import InputError

_SKIP = "_"
# A layout of one other word is more likely a misspelt public dataset than a column.
_SINGLE_LEVELS = ("label", "country", "subject", "split", "clip", "source", "device", _SKIP)

_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|dev(el)?|test(ing)?|eval(uation)?)([ _-]?(set|data))?[ _-]?\d*")
_CONTAINER = re.compile(
    r"(data([ _-]?set)?|image|img|photo|picture|pic|frame|file|sample|raw|input|download|upload|export|batch|part|fold"
    r"|delivery|archive|new folder|dcim|jpe?g|png)s?[ _-]?\d*"
)
_SPECIES = re.compile(r"print|screen|replay|composite|recapture|copy|paper|pvc|mask|morph|swap")
# A country's code, or a type of document as the public datasets name them.
_COUNTRY_OR_DOCUMENT = re.compile(r"[A-Z]{2,3}|[a-z]{3}_(id|passport|drvlic)\w*")
# One of a country's designs, as in `CHL2` or `ES-2015`.
_NUMBERED_DESIGN = re.compile(r"[A-Z]{2,3}[ _-]?\d+")
_ANY_ATTACK = re.compile(r"attack|fake|spoof|fraud|forge|tamper")

# The folders that an image lies in, from the outermost.
_Path = tuple[str, ...]


def levels_of(layout: str) -> list[str] | None:
    """The column for each level of folders, or None if `layout` is not of that form."""
    levels = [column_name(level) for level in layout.strip("/").split("/")]
    columns = [level for level in levels if level != _SKIP]
    is_lone_word = len(levels) == 1 and levels[0] not in _SINGLE_LEVELS
    is_repeated = len(set(columns)) < len(columns)
    if is_lone_word or is_repeated or any(not column or column in RESERVED_COLUMNS for column in columns):
        return None
    return levels


def from_folders(
    image_files: Mapping[str, files.File],
    levels: Sequence[str] | None,
    uri: str,
    *,
    label: str | None,
    label_map: Mapping[str, str],
) -> list[ListedImage]:
    """`levels` is None to tell them from the names. `label` is for images that lie in no label's folder."""
    paths = {name: tuple(name.split("/")[:-1]) for name in image_files}
    tree = _FolderTree(files.redacted(uri), set(paths.values()), label, label_map)
    if levels is None:
        levels = tree.evident_levels()
    else:
        tree.require_plausible(levels)
    _require_deep_enough(paths, levels, tree.place, has_label=bool(label))
    tree.say_understood(levels)

    images = []
    for name, path in paths.items():
        columns = {level: folder for level, folder in zip(levels, path, strict=False) if level != _SKIP}
        images.append(ListedImage(name, image_files[name], columns))
    return images


def _require_deep_enough(paths: Mapping[str, _Path], levels: Sequence[str], place: str, *, has_label: bool) -> None:
    optional = (_SKIP, "label") if has_label else (_SKIP,)
    depth = max((number for number, level in enumerate(levels, start=1) if level not in optional), default=0)
    if too_shallow := [name for name, path in paths.items() if len(path) < depth]:
        expected = "".join(f"<{level}>/" for level in levels[:depth])
        remedy = "give their label with --label" if levels[depth - 1] == "label" else "give another --layout"
        raise InputError(
            f"In {place}, {some(too_shallow, len(too_shallow))} should lie in {expected} folders. "
            f"Move them, {remedy}, or ingest a manifest."
        )


@dataclass(frozen=True)
class _FolderTree:
    """The folders under `place` that hold images, with the user's `--label` and `--label-map`."""

    place: str
    paths: Collection[_Path]
    label: str | None
    label_map: Mapping[str, str]

    def evident_levels(self) -> list[str]:
        """Only `label` and `country/label` are taken unasked, and only where nothing speaks against them."""
        label_level = self._label_level()
        if label_level not in (0, 1):
            raise self._refusal("it is not evident which folders are labels")
        levels = ["country", "label"] if label_level else ["label"]
        self.require_plausible(levels)
        if doubt := self._doubt_about_guess(levels):
            raise self._refusal(doubt)
        return levels

    def require_plausible(self, levels: Sequence[str]) -> None:
        for column, noun in (("label", "an attack species"), ("country", "a country")):
            if column in levels:
                for folder in self._folders_at(levels.index(column)):
                    if _is_structural(folder) and not self._is_mapped(folder):
                        raise self._refusal(f"the folder {folder!r} would be {noun}")

    def say_understood(self, levels: Sequence[str]) -> None:
        for number, level in enumerate(levels):
            if folders := self._folders_at(number):
                role = "skipped" if level == _SKIP else f"read as {level}"
                say(f"Folders at level {number + 1} are {role}: {some(folders, len(folders), 8)}")
        if deeper := self._folders_at(len(levels)):
            say(f"Deeper folders are not read as anything: {some(deeper, len(deeper))}")

    def _label_level(self) -> int | None:
        """That of a bona fide folder. With none, the innermost, if all paths are as deep."""
        if levels := self._bona_fide_levels():
            return min(levels)
        depths = {len(path) for path in self.paths if path}
        return max(depths, default=1) - 1 if len(depths) <= 1 else None

    def _doubt_about_guess(self, levels: Sequence[str]) -> str | None:
        label_level = len(levels) - 1
        if "country" in levels:
            for folder in self._folders_at(0):
                if not self._may_be_country(folder):
                    return f"the folder {folder!r} would be a country"

        unfamiliar = {folder for folder in self._folders_at(label_level) if not self._is_label(folder)}
        under_unfamiliar = [
            path[label_level:] for path in self.paths if len(path) > label_level and path[label_level] in unfamiliar
        ]
        for species, *inner_folders in sorted(under_unfamiliar):
            if labels := list(filter(self._is_label, inner_folders)):
                return f"the folder {species!r} would be an attack species, but it holds {labels[0]!r}"
        if not unfamiliar or self._bona_fide_levels():
            return None
        if label := self._label_of_all():
            return f"the folder {min(unfamiliar)!r} would be an attack species, rather than {label!r}"
        if len(unfamiliar) > 1 and all(map(_COUNTRY_OR_DOCUMENT.fullmatch, unfamiliar)):
            return f"the folder {min(unfamiliar)!r} would be an attack species, but is named like a country"
        return None

    def _label_of_all(self) -> str | None:
        """What `--label`, or else the name of the folder that was given, says of every image."""
        name = self.place.rpartition("/")[2]
        return self.label or (name if self._is_bona_fide(name) or _SPECIES.fullmatch(folded(name)) else None)

    def _refusal(self, doubt: str) -> InputError:
        example = "".join(f"{folder}/" for folder in max(sorted(self.paths), key=len))
        return InputError(
            f"In {self.place}, {doubt}. Images lie in folders such as {example!r}. {self._remedy()} "
            "--layout names each level of folders, with _ for one to skip. A manifest can describe any tree."
        )

    def _remedy(self) -> str:
        label_level = self._suggested_label_level()
        if label_level is not None:
            return f"If that is what they mean, give --layout {self._suggested_layout(label_level)}."
        if len(self._bona_fide_levels()) > 1:
            return "The labels lie at several depths, so ingest each part by itself, with a --prefix."
        if self._bona_fide_levels():
            return "Move that folder away or, if it is a label, say which with --label-map FOLDER=LABEL."
        return (
            f"If all have one label, give --layout _ --label {self._label_of_all() or 'LABEL'}. "
            "If folders are labels, give a --layout such as label or _/label."
        )

    def _suggested_label_level(self) -> int | None:
        if levels := self._bona_fide_levels():
            candidates = list(levels) if len(levels) == 1 else []
        else:
            depth = min(map(len, self.paths))
            candidates = [level for level in range(depth) if self._are_labels(self._folders_at(level))]
        plausible = [level for level in candidates if not any(map(_is_structural, self._folders_at(level)))]
        return plausible[0] if plausible else None

    def _suggested_layout(self, label_level: int) -> str:
        levels: list[str] = []
        for number in range(label_level):
            folders = self._folders_at(number)
            if "split" not in levels and all(_SPLIT.fullmatch(folded(folder)) for folder in folders):
                levels.append("split")
            elif "country" not in levels and all(map(self._may_be_country, folders)):
                levels.append("country")
            else:
                levels.append(_SKIP)
        return "/".join([*levels, "label"])

    def _folders_at(self, level: int) -> list[str]:
        return sorted({path[level] for path in self.paths if len(path) > level})

    def _bona_fide_levels(self) -> set[int]:
        names = {folder for path in self.paths for folder in path}
        bona_fide = set(filter(self._is_bona_fide, names))
        return {level for path in self.paths for level, folder in enumerate(path) if folder in bona_fide}

    def _is_bona_fide(self, folder: str) -> bool:
        if self._is_mapped(folder):
            return plain_label(folder, self.label_map) == BONA_FIDE
        return is_bona_fide(folder)

    def _is_mapped(self, folder: str) -> bool:
        return map_entry_for(folder, self.label_map) is not None

    def _is_label(self, folder: str) -> bool:
        """Whether the name is plainly a label. A new species may have any other."""
        name = folded(folder)
        is_attack = bool(_SPECIES.search(name) or _ANY_ATTACK.search(name))
        return is_attack or is_bona_fide(name) or self._is_mapped(folder) or name == folded(self.label or "")

    def _are_labels(self, folders: Sequence[str]) -> bool:
        return list(folders) == ["0", "1"] or all(map(self._is_label, folders))

    def _may_be_country(self, folder: str) -> bool:
        words = re.split(r"[\W_]+", folded(folder))
        if any(map(_is_structural, words)) or self._is_label(folder):
            return False
        has_digits = any(character.isdigit() for character in folder)
        return not has_digits or bool(_NUMBERED_DESIGN.fullmatch(folder))


def _is_structural(folder: str) -> bool:
    """Whether the name says how files are arranged, and nothing of what they show."""
    name = folded(folder)
    for words in ([name], re.split(r"[ _-]+", name)):
        if all(_SPLIT.fullmatch(word) or _CONTAINER.fullmatch(word) for word in words):
            return True
    return False
