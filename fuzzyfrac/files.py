"""Writing a file so that a crash leaves either the old one or the new."""

import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from .checks import instance_of


def as_path(name: str, value: Any) -> Path:
    instance_of(name, value, str | os.PathLike, "a path")
    if not str(value) or "://" in str(value):
        raise ValueError(f"{name} must be a path on a file system; got {value!r}")
    return Path(value).expanduser().resolve()


def draft_of(path: Path) -> Path:
    """A fresh name in the same folder, from which a rename is atomic."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist")
    return path.with_name(f".{uuid.uuid4().hex}.draft")


def write_atomically(path: Path, text: str) -> None:
    draft = draft_of(path)
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
