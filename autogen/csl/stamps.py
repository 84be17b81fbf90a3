"""The last line of an emitted file, which tells it from one that the user wrote or has edited."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import PurePath

_COMMENTS = {".csl": "// {}", ".py": "# {}", ".md": "<!-- {} -->", ".svg": "<!-- {} -->"}
_SAYS = "waferfold checksum {}: emit replaces only what is unedited"
_SUMS = re.compile(r"waferfold checksum ([0-9a-f ]+):")
# JSON has no comments, so each of these has the plan's checksum beside its own.
_WITH_PLAN = ("README.md", "kernel.csl", "layout.csl", "run.py")


def stamped(files: Mapping[str, str]) -> dict[str, str]:
    """Return the files, each with its checksum on its last line if it can hold a comment."""
    found = {}
    for name, text in files.items():
        own = [name, "plan.json"] if name in _WITH_PLAN and "plan.json" in files else [name]
        found[name] = text + _stamp(name, " ".join(_checksum(each, files[each]) for each in own))
    return found


def unedited(files: Mapping[str, str]) -> set[str]:
    """Return the names of those files that are still just as they were emitted."""
    stamps = [sums for text in files.values() for sums in _SUMS.findall(text)]
    return {
        name
        for name, text in files.items()
        for sums in stamps
        if text.endswith(stamp := _stamp(name, sums))
        and _checksum(name, text.removesuffix(stamp)) in sums.split()
    }


def _stamp(name: str, sums: str) -> str:
    comment = _COMMENTS.get(PurePath(name).suffix)
    return comment.format(_SAYS.format(sums)) + "\n" if comment else ""


def _checksum(name: str, text: str) -> str:
    return hashlib.sha256(f"{name}\n{text}".encode()).hexdigest()[:16]
