"""Walking a local folder. Unlike `os.walk`, this says what it could not read, and does not go round a loop of links."""

import errno
import os
from dataclasses import dataclass, field
from stat import S_ISDIR, S_ISREG

# Any other error is a fault of storage, and is raised: a failing disk must not make a dataset smaller.
BAD_PATH_ERRNOS = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)

# A folder's device and inode, which are the same by whichever link it is reached.
_Identity = tuple[int, int]


@dataclass
class Walk:
    """By relative name: the plain files, and why each other entry is neither such a file nor a folder that was read."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)


def walk(root: str, *, follow: bool) -> Walk:
    """`follow` enters linked folders. What is removed meanwhile is left out, as if it had never been there."""
    found = Walk()
    pending: list[tuple[str, tuple[_Identity, ...]]] = [("", ())]
    while pending:
        name, ancestors = pending.pop()
        path = os.path.join(root, name) if name else root
        try:
            status = os.stat(path)
            identity = (status.st_dev, status.st_ino)
            if S_ISREG(status.st_mode):
                if name:
                    found.files[name] = status
            elif not S_ISDIR(status.st_mode):
                found.unusable[name] = "neither a file nor a folder"
            elif identity in ancestors and os.path.islink(path):
                found.unusable[name] = "a link to a folder that it lies in"
            elif follow or not name or not os.path.islink(path):
                lineage = (*ancestors, identity)
                with os.scandir(path) as entries:
                    pending += [(os.path.join(name, entry.name), lineage) for entry in entries]
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(path):
                found.unusable[name] = "a link to nothing"
        except OSError as error:
            if error.errno not in BAD_PATH_ERRNOS:
                raise
            found.unusable[name] = "a loop of links" if error.errno == errno.ELOOP else str(error.strerror).lower()
    return found
