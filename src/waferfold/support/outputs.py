"""Writing files whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from waferfold.support.errors import InputError
from waferfold.support.files import PathLike, expanded, reason_for

IMAGE_SUFFIXES = (".svg", ".png", ".pdf")

# A file is written under a hidden name of this form, and then renamed.
_DRAFT = re.compile(r"\.waferfold-[0-9a-f]{12}\.tmp")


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
    draft = _draft_in(target.parent)
    try:
        try:
            draft.write_bytes(_bytes(content))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            if draft.exists():
                draft.unlink()
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {reason_for(error)}. Choose another place."
        ) from None


def check_folder(path: PathLike) -> None:
    """Refuse an output folder that is sure to fail, before the work is done for it."""
    if path == "":
        raise InputError("the folder's name is empty. Name one, or . for the current folder.")
    folder = expanded(path)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a long name)
        if os.path.lexists(folder):
            raise InputError(f"cannot write in {path}: it is a file. Name a folder.")
        _check_writable(folder)


def write_folder(path: PathLike, files: Mapping[str, str | bytes], force: bool = False) -> None:
    """Write all the files or none. Unless `force`, the folder may hold nothing but these already.

    Other files are never removed. With `force`, nor are old drafts: in a folder that is shared,
    they may belong to another command that is still running.
    """
    check_folder(path)
    folder = expanded(path)
    is_new, drafts = not folder.exists(), {}
    try:
        try:
            folder.mkdir(exist_ok=True)
            if not force:
                _claim_folder(path, files)
            for name, text in files.items():
                _check_writable(folder / name)
                drafts[name] = _draft_in(folder)
                drafts[name].write_bytes(_bytes(text))
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
            if is_new and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
    except OSError as error:
        raise InputError(
            f"cannot write in {path}: {reason_for(error)}. Choose another place."
        ) from None


def _claim_folder(path: PathLike, files: Mapping[str, str | bytes]) -> None:
    """Refuse a folder that holds anything but these files. Remove drafts that a killed run left."""
    found = sorted(expanded(path).iterdir())
    drafts = [each for each in found if _DRAFT.fullmatch(each.name) and each.is_file()]
    for each in found:
        text = files.get(each.name)
        is_same = text is not None and each.is_file() and each.read_bytes() == _bytes(text)
        if not is_same and each not in drafts:
            what = f"other files, such as {each.name}" if text is None else f"another {each.name}"
            raise InputError(
                f"{path} already holds {what}. "
                "Choose an empty folder, or use --force to write over any of the same name."
            )
    for draft in drafts:
        draft.unlink(missing_ok=True)


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _draft_in(folder: Path) -> Path:
    return folder / f".waferfold-{secrets.token_hex(6)}.tmp"
