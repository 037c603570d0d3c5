"""Stored files are written whole or not at all, and say which format they are in."""

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PraxisError(f"{folder} is not empty. Name a new folder.")


@contextlib.contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """A path at which to make a folder, which becomes the new `folder` if the block succeeds."""
    require_empty(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder.parent) as scratch:
        yield (made := Path(scratch, "folder"))
        made.replace(folder)


def write_json(path: Path, version: int, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2, allow_nan=False)
    with atomic(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """What `write_json` stored, without the version."""
    try:
        content = json.loads(path.read_bytes())
        found = content.pop("format_version")
        newer = found > version
    except FileNotFoundError:
        raise PraxisError(f"{path} does not exist. Check the folder's name.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PraxisError(
            f"{path} is damaged or was not written by Praxis ({error!r}). Restore it from a copy."
        ) from error
    if newer:
        raise PraxisError(
            f"{path} has format version {found}, and this Praxis reads up to {version}. "
            "Upgrade Praxis to open it."
        )
    return content
