"""Writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from stat import S_ISREG

from waferfold.support.errors import InputError
from waferfold.support.files import PathLike, expanded, reason_for

IMAGE_SUFFIXES = (".svg", ".png", ".pdf")


def check_output(path: PathLike, suffixes: Sequence[str]) -> str:
    """Refuse a format or a place that is sure to fail, before the work. Returns the suffix."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"cannot tell a format from {path}. End it in {', '.join(suffixes)}.")
    _check_writable(path)
    return suffix


def _check_writable(path: PathLike) -> None:
    target = Path(os.path.realpath(expanded(path)))
    try:
        if target.is_dir():
            problem = "it is a folder. Name a file"
        elif not target.parent.is_dir():
            problem = f"there is no folder {Path(path).parent}. Create it first"
        elif target.exists() and not target.is_file():
            problem = "it is not a regular file. Choose another place"
        elif not os.access(target if target.exists() else target.parent, os.W_OK):
            problem = "permission denied. Choose another place"
        else:
            return
    except OSError as error:
        problem = f"{reason_for(error)}. Choose another place"
    raise InputError(f"cannot write {path}: {problem}.")


def write_whole(path: PathLike, content: str | bytes) -> None:
    """Write beside the file and rename, so that a failure leaves the old file as it was."""
    _check_writable(path)
    target = Path(os.path.realpath(expanded(path)))
    try:
        _replace_all({target: content})
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {reason_for(error)}. Choose another place."
        ) from None


def check_folder(path: PathLike) -> None:
    """Refuse an output folder that is sure to fail, before the work is done for it."""
    if path == "":
        raise InputError("the folder's name is empty. Name one, or . for the current folder.")
    folder = expanded(path).absolute()
    missing = _missing_folders(folder)
    nearest = missing[-1].parent if missing else folder
    if not os.path.isdir(nearest):  # noqa: PTH112 (Path.is_dir raises on a long name)
        what = nearest.name if missing else "it"
        raise InputError(f"cannot write in {path}: {what} is a file. Name a folder.")
    if missing:
        _check_writable(missing[-1])


def _missing_folders(folder: Path) -> list[Path]:
    """The folder and those that it lies in, from the innermost, as far as they do not exist."""
    return list(takewhile(lambda each: not os.path.lexists(each), (folder, *folder.parents)))


def texts_in(path: PathLike, names: Iterable[str]) -> dict[str, str]:
    """Return the text of each of the names that the folder has. A link or a folder has none."""
    found = (expanded(path) / name for name in names)
    try:
        return {
            file.name: file.read_text("utf-8", "replace") if S_ISREG(file.lstat().st_mode) else ""
            for file in found
            if os.path.lexists(file)
        }
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {reason_for(error)}.") from None


def write_folder(path: PathLike, files: Mapping[str, str | bytes]) -> None:
    """Write all the files or none, beside whatever else is there. Missing folders are made."""
    check_folder(path)
    folder = expanded(path)
    missing = _missing_folders(folder)
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in files:
                _check_writable(folder / name)
            _replace_all({folder / name: content for name, content in files.items()})
        finally:
            for each in missing:
                with suppress(OSError):  # a folder that has been filled stays
                    each.rmdir()
    except OSError as error:
        raise InputError(
            f"cannot write in {path}: {reason_for(error)}. Choose another place."
        ) from None


def _replace_all(files: Mapping[Path, str | bytes]) -> None:
    """Write each file under a hidden name beside its place, and only then rename them."""
    drafts = {
        target: target.with_name(f".waferfold-{secrets.token_hex(6)}.tmp") for target in files
    }
    try:
        for target, content in files.items():
            drafts[target].write_bytes(content.encode() if isinstance(content, str) else content)
            if target.exists():
                shutil.copymode(target, drafts[target])
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
