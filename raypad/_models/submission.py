"""Describing a folder as teams sent it in 2024: one script, perhaps a conda file, and no `model.yaml`."""

import re

from raypad._models.contents import Contents
from raypad._models.kinds.script import ScriptConfig
from raypad._runtime.console import some
from raypad.errors import InputError

# The second is how the competition's rules spell it.
_ENVIRONMENTS = ("environment.yml", "enviroment.yml", "environment.yaml", "enviroment.yaml")


def infer(contents: Contents, name: str, place: str) -> ScriptConfig:
    def one(kind: str, found: list[str]) -> str | None:
        nearest = [path for path in found if path.count("/") == min(other.count("/") for other in found)]
        if len(nearest) > 1:
            raise InputError(
                f"{place} has several {kind}: {some(nearest, len(nearest), 10)}. Say which in a model.yaml, or "
                f"in a file of your own with --describe {name}=FILE."
            )
        return nearest[0] if nearest else None

    def holding(endings: tuple[str, ...], pattern: bytes) -> list[str]:
        heads = contents.heads([path for path in contents.members if path.endswith(endings)])
        return [path for path, text in heads.items() if re.search(pattern, text, re.MULTILINE)]

    def called(*names: str) -> list[str]:
        return [path for path in contents.members if path.rpartition("/")[2].lower() in names]

    script = one(
        "scripts that could take --evaluation", holding((".py",), rb"--evaluation(?![\w-])") or holding((".py",), b"")
    )
    if script is None:
        raise InputError(f"{place} has neither a model.yaml nor a Python script. Check the path.")
    conda = one("conda files", called(*_ENVIRONMENTS) or holding((".yml", ".yaml"), rb"^dependencies:"))
    environment = conda or one("requirements files", called("requirements.txt"))
    return ScriptConfig(kind="script", command=("python", f"./{script}"), environment=environment)
