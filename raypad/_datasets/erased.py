"""The digests of erased images, which lie beside a dataset's shards so that those images are not added again.

Each file is named after its contents and never changed, so two erasures at once lose nothing of each other's.
"""

import re
from collections import defaultdict
from collections.abc import Collection

from raypad._datasets.shards import OWN_FILE_PREFIX
from raypad._runtime import files

_START = f"{OWN_FILE_PREFIX}-erased-"
_NAME = re.compile(rf"{_START}(?P<erasure>.+)-[0-9a-f]+\.txt")


def digests_by_erasure(folder: str) -> dict[str, set[str]]:
    """Those that are recorded anywhere under the folder, by the name of the erasure's receipt."""
    digests = defaultdict(set)
    for path, file in files.list_files(folder).items():
        if name := _NAME.fullmatch(path.rpartition("/")[2]):
            digests[name["erasure"]].update(files.read_text(file.uri).split())
    return dict(digests)


def erased_digests(folder: str) -> set[str]:
    return set().union(*digests_by_erasure(folder).values())


def record_digests(folder: str, erasure: str, digests: Collection[str]) -> None:
    lines = "".join(f"{digest}\n" for digest in sorted(digests))
    uri = f"{folder}/{_START}{erasure}-{files.fingerprint(lines)[:12]}.txt"
    if digests and not files.stat(uri):
        files.write(uri, lines.encode(), durable=True)
