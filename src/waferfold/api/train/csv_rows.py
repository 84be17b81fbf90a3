"""The results of `train` and `compare train` as CSV, made from their JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

from waferfold.perfmodel.cluster.projection import Range
from waferfold.support.tables import table_text


def csv_of(rows: Iterable[Mapping[str, Any]]) -> str:
    """Return rows of JSON as CSV. A range, a split and the memory each get several columns."""
    flat = [dict(cell for key, value in row.items() for cell in _cells(key, value)) for row in rows]
    columns = [*dict.fromkeys(key for row in flat for key in row)]
    return table_text(columns, (dict.fromkeys(columns) | row for row in flat))


def _cells(key: str, value: Any) -> list[tuple[str, Any]]:
    if key.endswith("_range"):
        ends = value or (None, None)
        return [
            (key.replace("range", end), own) for end, own in zip(Range._fields, ends, strict=True)
        ]
    if key in ("split", "memory_parts"):
        named = "{}" if key == "split" else "{}_bytes"
        return [(named.format(name), own) for name, own in (value or {}).items()]
    if key == "other_software":
        return []
    return [(key, "; ".join(value) if isinstance(value, list) else value)]
