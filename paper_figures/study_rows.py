"""What the figures of a study share: its rows, and how a measured and a modelled series look."""

from collections.abc import Iterable, Mapping
from typing import Any

from waferfold.api.validate import validate

StudyRow = Mapping[str, Any]

MEASURED: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "none", "ms": 5.5}


def rows_of(*studies: str) -> list[dict[str, Any]]:
    """Each row with its study's name, and with its grid as text and as a count of PEs."""
    rows = []
    for name, study in validate(studies).studies.items():
        for row in study.rows:
            width, height = row["grid"]
            rows.append({"study": name, **row, "grid": f"{width}x{height}", "pes": width * height})
    return rows


def as_data(rows: Iterable[StudyRow], *columns: str) -> list[dict[str, Any]]:
    basis = {"basis": "as each column's name says"}
    return [{key: row[key] for key in columns} | basis for row in rows]


def points(rows: Iterable[StudyRow], x: str, y: str) -> tuple[list[float], list[float]]:
    ordered = sorted((row[x], row[y]) for row in rows)
    return [each for each, _ in ordered], [each for _, each in ordered]
