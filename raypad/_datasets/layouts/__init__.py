"""Public datasets by name. A layout says what a path means; an image that it does not know is passed over."""

from collections.abc import Callable, Mapping

from raypad._datasets.layouts import fantasyid, midv500, midv2020, midv_holo, sidtd
from raypad._datasets.layouts.tree import LayoutImage, Tree
from raypad._datasets.listing import ListedImage, is_image
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad.errors import InputError

# Each with a path of the kind that it expects.
LAYOUTS: dict[str, tuple[Callable[[str, Tree], LayoutImage | None], str]] = {
    "midv500": (midv500.describe, "43_tur_id/images/CA/CA43_01.tif"),
    "midv2019": (midv500.describe, "43_tur_id/images/DG/DG43_01.tif"),
    "midv2020": (midv2020.describe, "images/alb_id/00.jpg"),
    "dlc2021": (midv2020.describe_dlc, "clips/images/alb_id/00.or0001/000001.jpg"),
    "midv-holo": (midv_holo.describe, "images/origins/ID/id01_01_01/img_0001.jpg"),
    "sidtd": (sidtd.describe, "templates/Images/reals/alb_id_00.jpg"),
    "fantasyid": (fantasyid.describe, "test/bonafide/scan/french-001.jpg"),
}


def from_layout(layout: str, listed_files: Mapping[str, files.File], uri: str) -> list[ListedImage]:
    (describe, example), names = LAYOUTS[layout], list(filter(is_image, listed_files))
    # The folder's own name is part of the path, in case the user points at one document's or one split's.
    root = uri.rpartition("/")[2]
    tree = Tree({f"{root}/{name}": file for name, file in listed_files.items()})
    described = dict(zip(names, files.in_threads(lambda name: describe(f"{root}/{name}", tree), names), strict=True))
    if not (entries := [ListedImage(name, listed_files[name], *found) for name, found in described.items() if found]):
        raise InputError(
            f"No image in {files.redacted(uri)} lies where {layout} keeps them, such as {example}. Check the folder."
        )
    if others := [name for name, found in described.items() if not found]:
        say(f"Passing over {counted(len(others), 'image')} outside the layout: {some(others, len(others))}")
    if 0 < (bare := sum(entry.quad is None for entry in entries)) < len(entries):
        say(f"No corners are given for {counted(bare, 'image')}.")
    return entries
