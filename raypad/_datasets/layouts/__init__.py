"""Public datasets by name. A layout says what a path means; an image that it does not know is passed over."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from raypad._datasets.layouts import fantasyid, idnet, midv500, midv2020, midv_holo, sidtd
from raypad._datasets.layouts.tree import LayoutImage, Tree
from raypad._datasets.listing import ListedImage, is_image, say_not_images
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad.errors import InputError


class Layout(NamedTuple):
    """`example` is a path of the kind that `describe` knows."""

    describe: Callable[[str, Tree], LayoutImage | None]
    example: str


LAYOUTS = {
    "midv500": Layout(midv500.describe, "43_tur_id/images/CA/CA43_01.tif"),
    "midv2019": Layout(midv500.describe, "43_tur_id/images/DG/DG43_01.tif"),
    "midv2020": Layout(midv2020.describe, "images/alb_id/00.jpg"),
    "dlc2021": Layout(midv2020.describe_dlc, "clips/images/alb_id/00.or0001/000001.jpg"),
    "midv-holo": Layout(midv_holo.describe, "images/origins/ID/id01_01_01/img_0001.jpg"),
    "sidtd": Layout(sidtd.describe, "templates/Images/reals/alb_id_00.jpg"),
    "fantasyid": Layout(fantasyid.describe, "test/bonafide/scan/french-001.jpg"),
    "idnet": Layout(idnet.describe, "ALB/positive/generated.photos_v3_0609594.png"),
}


def from_layout(layout_name: str, listed_files: Mapping[str, files.File], uri: str) -> list[ListedImage]:
    """The images among the files under `uri` that the layout knows."""
    layout = LAYOUTS[layout_name]
    # The folder's own name is part of the path, in case the user points at one document's or one split's.
    root = uri.rpartition("/")[2]
    tree = Tree({f"{root}/{name}": file for name, file in listed_files.items()})
    names = [name for name in listed_files if is_image(name)]
    descriptions = files.in_threads(lambda name: layout.describe(f"{root}/{name}", tree), names)

    images = []
    unknown = []
    for name, description in zip(names, descriptions, strict=True):
        if description:
            images.append(
                ListedImage(name, listed_files[name], description.columns, description.quad, description.former)
            )
        else:
            unknown.append(name)

    if not images:
        raise InputError(
            f"No image in {files.redacted(uri)} lies where {layout_name} keeps them, such as {layout.example}. "
            "Check the folder."
        )
    say_not_images([name for name in listed_files if not is_image(name) and f"{root}/{name}" not in tree.used])
    if unknown:
        say(f"Passing over {counted(len(unknown), 'image')} outside the layout: {some(unknown, len(unknown))}")
    without_corners = sum(image.quad is None for image in images)
    if 0 < without_corners < len(images):
        say(f"No corners are given for {counted(without_corners, 'image')}.")
    return images
