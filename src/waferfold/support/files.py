"""Reading text, however it was saved."""

import codecs
import json
import os
import string
from pathlib import Path

from waferfold.support.errors import InputError, quoted

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 16 * 2**20
_NO_TEXT = codecs.BOM_UTF8 + codecs.BOM_UTF32 + string.whitespace.encode()


def read_text(path: PathLike, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A file's text with Unix line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    try:
        with expanded(path).open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {reason_for(error)}. Check the path.") from None
    if len(raw) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB.")
    if not raw.strip(_NO_TEXT):
        raise InputError(f"{path} is empty. Save it again.")
    # This call takes the first encoding that fits. Libraries that guess misread short files.
    encodings = [json.detect_encoding(raw), "cp1252", "latin-1"]
    text = UnicodeDammit(raw, user_encodings=encodings).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def expanded(path: PathLike) -> Path:
    """The path with `~` filled in. `~draft.json` names no home folder, so it is left as it is."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a file is named by its path, not by {quoted(path)}.")
    if "\0" in os.fspath(path):
        raise InputError(f"{quoted(os.fspath(path))} is not a path: it holds a null character.")
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)


def reason_for(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
