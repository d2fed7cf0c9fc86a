"""The cache directory, and atomic writes, which leave either the complete file or the previous one."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import Any

TEMPORARY_PATTERN = f".{'[0-9a-f]' * 8}.partial*"
STALE_SECONDS = 3600  # a temporary file that is unmodified for this long has no writer


def get_cache_directory(*parts: str) -> Path:
    root = os.environ.get("LAYOUTDIFF_CACHE") or Path.home() / ".cache" / "layoutdiff"
    return Path(root, *parts)


def get_unique_path(path: Path) -> Path:
    """`path`, or if it exists, the first of `name-2`, `name-3`, ... that does not."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


def describe_write_error(path: Path, error: OSError) -> str:
    if not error.strerror:  # already formatted by an inner call
        return str(error)
    hint = " (LAYOUTDIFF_CACHE moves the cache)" if path.is_relative_to(get_cache_directory()) else ""
    return f"cannot write {path}: {error.strerror}{hint}"


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError with the same type and errno, and a message that names `path`."""
    try:
        yield
    except OSError as error:
        translated = type(error)(describe_write_error(path, error))
        translated.errno = error.errno
        raise translated from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once it is flushed to disk.

    It is in a directory of its own, which also collects a library's temporary files, such as safetensors'.
    """
    temporary_directory = path.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    temporary_path = temporary_directory / path.name
    try:
        with translate_write_errors(path):
            with suppress(FileExistsError):  # if the parent is a file, the next mkdir has the clearer error
                path.parent.mkdir(parents=True)
            temporary_directory.mkdir()
            _remove_stale_temporary_files(path.parent)
            temporary_path.touch()
            default_mode = temporary_path.stat().st_mode
            yield temporary_path
            temporary_path.chmod(default_mode)  # safetensors creates files with mode 0600
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary_path:
        # A file name that is not UTF-8 decodes to surrogates, which only an escape can represent.
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, document: Any) -> None:
    write_text(path, json.dumps(document, indent=1) + "\n")


def remove_temporary_files(directory: Path) -> None:
    """Delete what killed writers left anywhere under `directory`. The caller must be its only writer."""
    for path in list(directory.rglob(TEMPORARY_PATTERN)):
        _remove_path(path)


@lru_cache(maxsize=1024)  # once per process and directory, because listing it at every write is quadratic
def _remove_stale_temporary_files(directory: Path) -> None:
    for path in directory.glob(TEMPORARY_PATTERN):
        with suppress(OSError):  # its writer has just finished, or it belongs to another user
            last_modified = max(entry.stat().st_mtime for entry in [path, *path.glob("*")])
            if time.time() - last_modified > STALE_SECONDS:
                _remove_path(path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
