"""Writing a file so that a crash leaves either the old one or the new."""

import errno
import os
import shutil
import uuid
from pathlib import Path

from .checks import brief


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path; got {brief(value)}")
    if not str(value) or "://" in str(value):
        raise ValueError(f"{name} must be a path on a file system; got {value!r}")
    return Path(value).expanduser().resolve()


def draft_in(folder: Path) -> Path:
    """A fresh name, from which a rename on the same file system is atomic."""
    if not folder.is_dir():
        raise FileNotFoundError(f"the folder {folder} does not exist")
    return folder / f".{uuid.uuid4().hex}.draft"


def write_atomically(path: Path, content: str | bytes, drafts: Path | None = None) -> None:
    """On return, the file survives a power cut. Its draft is made beside it, or in `drafts`."""
    draft = draft_in(drafts or path.parent)
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        flush(draft)
        if path.is_file():
            shutil.copymode(path, draft)
        os.replace(draft, path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on the disk."""
    is_folder = path.is_dir()
    if is_folder and (os.name == "nt" or not os.access(path, os.R_OK)):
        return  # Such a folder cannot be opened.
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (is_folder and error.errno == errno.EINVAL):  # Some network disks have no need to.
            raise
    finally:
        os.close(descriptor)
